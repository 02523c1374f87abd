"""Agents by name, and the task that each is given."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from induct import checks
from induct.agents.base import Agent, Task
from induct.agents.catalogue import AGENTS
from induct.experiments.schedule import Replan
from induct.experiments.sweep import Entrant
from induct.labels import Labels
from induct.models.prior import ProductPrior
from induct.models.rewards import KnownRewards
from induct.models.space import Space
from induct.priors.declaration import Frame
from induct.priors.linked import build_linked
from induct.priors.prior import Prior, as_prior


def prior_for(agent: Agent | str, prior: Any) -> Prior:
    """The agents as printed default to the paper's prior."""
    printed = isinstance(agent, str) and agent.endswith("-paper")
    return as_prior("paper" if prior is None and printed else prior)


def _schedule(agent: Agent, replan: Any) -> Replan:
    if replan is None:
        replan = getattr(agent, "replan_every", None) or "triangular"
    return (
        "triangular" if replan == "triangular" else checks.whole("replan (or 'triangular')", replan)
    )


def make_entrant(
    agent: Agent | str,
    states: Labels,
    actions: Labels,
    space: Space,
    *,
    prior: Any,
    discount: float,
    replan: Any,
    width: int,
    known_rewards: Float[np.ndarray, "states actions"] | None = None,
) -> Entrant:
    """`space` may have one state more than there are labels: the terminal one."""
    declared = prior_for(agent, prior)
    if isinstance(agent, str):
        agent = AGENTS[checks.one_of("agent", agent, AGENTS)]
    for method in ("init", "observe", "replan"):
        if isinstance(agent, type) or not callable(getattr(agent, method, None)):
            raise TypeError(
                f"An agent is a name, or an instance with a method {method!r}, not {agent!r}."
            )
    if checks.discount(discount) == 1:
        raise ValueError("An agent needs a discount below 1: a drawn MDP may never end.")
    end = len(states) if space.n_states > len(states) else None
    frame = Frame(states, actions, space, end, None)
    built = declared.build(frame)
    if known_rewards is not None:
        if not isinstance(built, ProductPrior):
            raise ValueError(
                "known_rewards cannot replace a part of a prior that is one NumPyro model."
            )
        padded = np.pad(known_rewards, ((0, space.n_states - len(states)), (0, 0)))
        built = replace(built, rewards=KnownRewards(jnp.asarray(padded[..., None])))
    task = Task(
        space, float(discount), built, width, build_linked(declared.value, declared.link, frame)
    )
    return Entrant(agent, task, _schedule(agent, replan))
