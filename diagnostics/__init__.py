"""ArviZ export, checks, plots and the report."""
