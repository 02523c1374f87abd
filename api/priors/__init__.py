"""Priors as declarations: the same in Python and in TOML, and NumPyro models underneath."""

from induct.priors.prior import Prior, default, from_toml, paper
from induct.priors.rewards import NormalGamma
from induct.priors.transitions import Dirichlet

__all__ = ["Dirichlet", "NormalGamma", "Prior", "default", "from_toml", "paper"]
