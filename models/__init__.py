"""The vocabulary: MDPs, sufficient statistics, solvers and the NumPyro models."""
