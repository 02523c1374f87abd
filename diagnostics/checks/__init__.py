"""One file for each check. Each has a function that returns a `Finding`."""
