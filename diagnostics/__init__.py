"""Checks of a result, its plots, and the report that holds both."""
