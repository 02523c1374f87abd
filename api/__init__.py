"""Bayesian reinforcement learning on discrete MDPs, by Inferential Induction.

This file runs on every import of a subpackage, and for `induct --help`, so its exports are lazy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from induct import agents as agents
    from induct import environments as environments
    from induct import priors as priors
    from induct.agents.objectives import CVaR as CVaR
    from induct.agents.objectives import Mean as Mean
    from induct.agents.objectives import Optimism as Optimism
    from induct.agents.objectives import Quantile as Quantile
    from induct.belief import Belief as Belief
    from induct.belief import fit as fit
    from induct.evaluation import compare as compare
    from induct.evaluation import evaluate as evaluate
    from induct.files import load as load
    from induct.files import save as save
    from induct.inference.errors import InferenceError as InferenceError
    from induct.learner import Learner as Learner
    from induct.log import Log as Log
    from induct.planning import Plan as Plan
    from induct.planning import plan as plan
    from induct.reading import read_log as read_log
    from induct.running import run as run
    from induct.simulation import simulate as simulate
    from induct.worlds import environment as environment

__version__ = "0.1.0"

_SUBPACKAGES = ("agents", "diagnostics", "environments", "priors")
_EXPORTS = {
    "agents.objectives": ("CVaR", "Mean", "Optimism", "Quantile"),
    "belief": ("Belief", "fit"),
    "evaluation": ("compare", "evaluate"),
    "files": ("load", "save"),
    "inference.errors": ("InferenceError",),
    "learner": ("Learner",),
    "log": ("Log",),
    "planning": ("Plan", "plan"),
    "reading": ("read_log",),
    "running": ("run",),
    "simulation": ("simulate",),
    "worlds": ("environment",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = [*_SUBPACKAGES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"induct.{name}")
    if name in _HOMES:
        return getattr(import_module(f"induct.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'induct' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
