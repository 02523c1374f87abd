"""Posterior MDP draws, and the paper's methods that turn them into value distributions."""
