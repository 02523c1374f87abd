"""A prior fitted to a log, and the translation of questions about it from labels to arrays and back."""
