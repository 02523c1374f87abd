"""Plots of posteriors, plans and runs. Each returns a matplotlib figure."""
