"""`fit`: from a log and a prior to a belief."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from induct.beliefs.belief import Belief, require_belief
from induct.data.log import Log
from induct.data.reading import read_log
from induct.environments.tabular import Environment
from induct.priors.prior import as_prior


def fit(log: Any, prior: Any = None, *, terminal: Any = None, **options: Any) -> Belief:
    """Condition a prior over MDPs on a log of decisions.

    This counts the log's transitions and checks them against the prior. Sampling happens later, in
    `evaluate` and `plan`.

    Args:
        log: A `Log` from `read_log`, or anything that `read_log` reads. An `Environment`, or a table
            with probabilities, is a known model and gives a belief with no doubt.
        prior: A `Prior` or one part of one, "paper", the path of a TOML file, or a NumPyro model.
            By default, the hierarchical prior.
        terminal: Where episodes end, if the log has no flags to tell: a state or a list of them,
            "never-left" for every state that the log enters and never leaves, or "none".
        **options: The options and roles of `read_log`.

    Returns:
        The posterior over MDPs, β(μ | D) in the paper.

    Raises:
        ValueError: If the log contradicts the prior, or can be read in two ways.
    """
    prior = as_prior(prior).with_terminal(terminal)
    if isinstance(log, Environment):
        if prior.structure.start is None:
            start = {state: p for state, p in zip(log.states, log.start.tolist(), strict=True) if p}
            prior = prior.replace(structure=replace(prior.structure, start=start))
        log = log.to_log()
    return Belief.of(read_log(log, **options), prior)


def as_belief(source: Any) -> Belief:
    """The first argument of `evaluate`, `compare` or `plan`: a belief, or a known model to fit."""
    if isinstance(source, Belief):
        return source
    if not isinstance(source, Environment):
        is_table = isinstance(source, Log | str | os.PathLike | Mapping) or hasattr(
            source, "columns"
        )
        if not is_table or not (log := read_log(source)).is_model:
            return require_belief(source)
        source = log
    return fit(source)
