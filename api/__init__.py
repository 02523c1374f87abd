"""Bayesian reinforcement learning on discrete MDPs, by Inferential Induction.

This file runs on every import of a subpackage, and for `induct --help`, so its exports are lazy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from induct import agents as agents
    from induct import environments as environments
    from induct import priors as priors
    from induct.adequacy import check_markov as check_markov
    from induct.adequacy import check_predictive as check_predictive
    from induct.adequacy import compare_priors as compare_priors
    from induct.agents.objectives import CVaR as CVaR
    from induct.agents.objectives import Mean as Mean
    from induct.agents.objectives import Optimism as Optimism
    from induct.agents.objectives import Quantile as Quantile
    from induct.belief import Belief as Belief
    from induct.belief import fit as fit
    from induct.calibration import check_calibration as check_calibration
    from induct.calibration import check_method as check_method
    from induct.diagnostics.findings import Finding as Finding
    from induct.diagnostics.findings import Verdict as Verdict
    from induct.diagnostics.health import check_weights as check_weights
    from induct.diagnostics.maps import plot_grid as plot_grid
    from induct.diagnostics.plots import plot_best_action as plot_best_action
    from induct.diagnostics.plots import plot_learning as plot_learning
    from induct.diagnostics.plots import plot_q as plot_q
    from induct.diagnostics.plots import plot_stages as plot_stages
    from induct.diagnostics.plots import plot_states as plot_states
    from induct.diagnostics.plots import plot_value as plot_value
    from induct.diagnostics.results import probability_best as probability_best
    from induct.evaluation import compare as compare
    from induct.evaluation import evaluate as evaluate
    from induct.files import load as load
    from induct.files import save as save
    from induct.inference.errors import InferenceError as InferenceError
    from induct.influence import check_power_scaling as check_power_scaling
    from induct.influence import check_prior_share as check_prior_share
    from induct.influence import check_sensitivity as check_sensitivity
    from induct.influence import plot_tightening as plot_tightening
    from induct.influence import uncertainty_sources as uncertainty_sources
    from induct.learner import Learner as Learner
    from induct.log import Log as Log
    from induct.planning import Plan as Plan
    from induct.planning import plan as plan
    from induct.reading import read_log as read_log
    from induct.reporting import diagnose as diagnose
    from induct.reporting import report as report
    from induct.running import run as run
    from induct.simulation import simulate as simulate
    from induct.worlds import environment as environment

__version__ = "0.1.0"

_SUBPACKAGES = ("agents", "diagnostics", "environments", "priors")
_EXPORTS = {
    "adequacy": ("check_markov", "check_predictive", "compare_priors"),
    "agents.objectives": ("CVaR", "Mean", "Optimism", "Quantile"),
    "belief": ("Belief", "fit"),
    "calibration": ("check_calibration", "check_method"),
    "diagnostics.findings": ("Finding", "Verdict"),
    "diagnostics.health": ("check_weights",),
    "diagnostics.maps": ("plot_grid",),
    "diagnostics.plots": (
        "plot_best_action",
        "plot_learning",
        "plot_q",
        "plot_stages",
        "plot_states",
        "plot_value",
    ),
    "diagnostics.results": ("probability_best",),
    "evaluation": ("compare", "evaluate"),
    "files": ("load", "save"),
    "inference.errors": ("InferenceError",),
    "influence": (
        "check_power_scaling",
        "check_prior_share",
        "check_sensitivity",
        "plot_tightening",
        "uncertainty_sources",
    ),
    "learner": ("Learner",),
    "log": ("Log",),
    "planning": ("Plan", "plan"),
    "reading": ("read_log",),
    "reporting": ("diagnose", "report"),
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
