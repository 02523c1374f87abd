"""Priors as declarations: the same in Python and in TOML, and NumPyro models underneath."""

from induct.priors.prior import Prior, default, from_toml, paper
from induct.priors.rewards import BetaBernoulli, HierarchicalRewards, KnownRewards, NormalGamma
from induct.priors.structure import Structure
from induct.priors.transitions import Dirichlet, Hierarchical, KnownTransitions, Shared

__all__ = [
    "BetaBernoulli",
    "Dirichlet",
    "Hierarchical",
    "HierarchicalRewards",
    "KnownRewards",
    "KnownTransitions",
    "NormalGamma",
    "Prior",
    "Shared",
    "Structure",
    "default",
    "from_toml",
    "paper",
]
