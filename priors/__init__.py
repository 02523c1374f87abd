"""Priors as declarations: the same in Python and in TOML, and NumPyro models underneath."""

from induct.priors.links import AlphaLink, ModelLink, ResidualLink
from induct.priors.prior import Prior, default, from_toml, paper
from induct.priors.rewards import BetaBernoulli, HierarchicalRewards, KnownRewards, NormalGamma
from induct.priors.structure import Structure
from induct.priors.transitions import Dirichlet, Hierarchical, KnownTransitions, Shared
from induct.priors.values import EmpiricalValues, GaussianValues, GPValues, StageValues

__all__ = [
    "AlphaLink",
    "BetaBernoulli",
    "Dirichlet",
    "EmpiricalValues",
    "GPValues",
    "GaussianValues",
    "Hierarchical",
    "HierarchicalRewards",
    "KnownRewards",
    "KnownTransitions",
    "ModelLink",
    "NormalGamma",
    "Prior",
    "ResidualLink",
    "Shared",
    "StageValues",
    "Structure",
    "default",
    "from_toml",
    "paper",
]
