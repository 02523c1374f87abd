"""Numerical tools that know nothing of MDPs: variates, segment sums and linear algebra."""
