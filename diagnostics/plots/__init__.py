"""Plots of posteriors, plans and runs.

Each returns a matplotlib figure, which shows as the value of a notebook cell. None touches pyplot
or a global setting.
"""
