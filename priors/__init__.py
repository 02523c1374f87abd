"""Priors, declared in the user's own labels, in Python or in TOML.

A `Prior` has one declaration for each of its parts:

| Part | Declarations |
|---|---|
| `transitions` | `Hierarchical` (the default), `Dirichlet`, `Shared`, `KnownTransitions` |
| `rewards` | `HierarchicalRewards` (the default), `NormalGamma`, `BetaBernoulli`, `KnownRewards` |
| `structure` | `Structure` |
| `value` | `GaussianValues`, `GPValues`, `EmpiricalValues`, `StageValues` |
| `link` | `AlphaLink` (the default), `ResidualLink`, `ModelLink` |

Any part but `structure` may be a NumPyro model instead. To add a declaration, see `Declaration` in
`priors/declaration.py`.
"""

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
