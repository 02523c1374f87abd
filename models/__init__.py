"""NumPyro models of MDPs and of their values. Their samplers are in `induct.inference`."""
