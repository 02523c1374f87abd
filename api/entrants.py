"""Agents by name, and the task that each is given."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from induct import checks
from induct.agents.base import Agent, Task, as_pytree
from induct.agents.catalogue import AGENTS
from induct.environments.tabular import Environment
from induct.experiments.schedule import Replan
from induct.experiments.sweep import Entrant
from induct.foresight import Foresight
from induct.inference.parallel import in_float64
from induct.labels import Labels
from induct.models.space import Space
from induct.priors.declaration import Declaration, Frame
from induct.priors.linked import build_linked
from induct.priors.prior import Prior, as_prior
from induct.priors.rewards import KnownRewards


def prior_for(agent: Agent | str, prior: Any) -> Prior:
    """The agents as printed default to the paper's prior."""
    printed = isinstance(agent, str) and agent.endswith("-paper")
    return as_prior("paper" if prior is None and printed else prior)


def precision_for(prior: Any) -> AbstractContextManager:
    """Agents run in float32, except on a user's own model, which `evaluate` runs in float64.

    JAX fails on a NumPy array that compiled programs have captured in both precisions.
    """
    declared = as_prior(prior)
    own_code = any(not isinstance(part, Declaration) for part in declared.parts().values())
    return jax.enable_x64(own_code or in_float64())


def _resolved(agent: Agent | str) -> Agent:
    if isinstance(agent, str):
        agent = AGENTS[checks.one_of("agent", agent, AGENTS)]
    for method in ("init", "observe", "replan"):
        if isinstance(agent, type) or not callable(getattr(agent, method, None)):
            raise TypeError(
                f"An agent is a name, or an instance with a method {method!r}, not {agent!r}."
            )
    return agent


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
    agent = _resolved(agent)
    if checks.discount(discount) == 1:
        raise ValueError("An agent needs a discount below 1: a drawn MDP may never end.")
    end = len(states) if space.n_states > len(states) else None
    if declared.structure.allowed is not None:
        allowed = np.array(space.allowed)
        allowed[: len(states)] &= declared.structure.allowed_actions(
            states, actions, allowed[: len(states)].sum(1) == 0
        )
        for s in np.flatnonzero(np.asarray(space.allowed).any(1) & ~allowed.any(1))[:1].tolist():
            raise ValueError(
                f"structure.allowed leaves no action of the environment in state {states[s]!r}."
            )
        space = replace(space, allowed=jnp.asarray(allowed))
    if known_rewards is not None:
        declared = declared.replace(rewards=KnownRewards(known_rewards))
    frame = Frame(states, actions, space, end, None)
    built = declared.build(frame)
    task = Task(
        space, float(discount), built, width, build_linked(declared.value, declared.link, frame)
    )
    return Entrant(as_pytree(agent), task, _schedule(agent, replan))


def entrant_in(
    env: Environment, agent: Agent | str, known_rewards: bool, **options: Any
) -> Entrant:
    states, actions = Labels("state", env.states), Labels("action", env.actions)
    entrant = make_entrant(
        agent,
        states,
        actions,
        env.agent_space(),
        width=env.probability.shape[-1],
        known_rewards=env.expected_reward if known_rewards else None,
        **options,
    )
    usable = np.asarray(entrant.task.space.allowed)[: len(states), :, None]
    s, a, _ = at = np.nonzero((env.probability > 0) & usable)
    after = np.where(env.terminated[at], len(states), env.next_state[at])
    Foresight.of(entrant.task, states, actions).require_all(
        np.column_stack([s, a, env.reward[at], after])
    )
    return entrant


def describe_agent(agent: Agent | str, prior: Any, replan: Any) -> dict[str, Any]:
    resolved = _resolved(agent)
    # The default repr holds an address, which differs in every process.
    shown = (
        type(resolved).__qualname__
        if type(resolved).__repr__ is object.__repr__
        else repr(resolved)
    )
    return {
        "agent": shown,
        "replan": _schedule(resolved, replan),
        "prior": repr(prior_for(agent, prior)),
    }
