"""Posterior samplers for the NumPyro models in `induct.models`. `base` has their protocols."""
