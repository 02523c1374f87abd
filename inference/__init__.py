"""Posterior draws of MDPs, and the paper's methods, which turn them into value distributions."""
