"""`fit`: from a log and a prior to a belief."""

from typing import Any

from induct.beliefs.belief import Belief
from induct.data.log import Log
from induct.data.reading import read_log
from induct.data.tables import Source
from induct.priors.prior import as_prior


def fit(log: Log | Source, prior: Any = None, *, terminal: Any = None) -> Belief:
    """Condition a prior over MDPs on a log of decisions.

    This counts the log's transitions and checks them against the prior. Sampling happens later, in
    `evaluate` and `plan`.

    Args:
        log: A `Log` from `read_log`, or anything that `read_log` reads.
        prior: A `Prior` or one part of one, "paper", the path of a TOML file, or a NumPyro model.
            By default, the hierarchical prior.
        terminal: Where episodes end, if the log has no flags to tell: a state or a list of them,
            "never-left" for every state that the log enters and never leaves, or "none".

    Returns:
        The posterior over MDPs, β(μ | D) in the paper.

    Raises:
        ValueError: If the log contradicts the prior, or it is unclear where episodes end.
    """
    return Belief.of(read_log(log), as_prior(prior).with_terminal(terminal))
