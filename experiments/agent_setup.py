"""Agents by name, and the task that each is given."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from induct.agents.base import Agent, Task, as_pytree
from induct.agents.catalogue import AGENTS
from induct.data import validation
from induct.data.labels import Labels
from induct.environments.tabular import Environment
from induct.experiments.schedule import Replan
from induct.experiments.support_check import SupportCheck
from induct.inference.parallel import in_float64
from induct.mdp.space import Space
from induct.priors.context import BuildContext
from induct.priors.prior import Prior, as_prior


@dataclass(frozen=True)
class AgentSetup:
    agent: Agent
    task: Task
    replan: Replan


def prior_for(agent: Agent | str, prior: Any) -> Prior:
    """The prior that was given, or else the one that goes with the agent's name."""
    if prior is None and isinstance(agent, str):
        prior = AGENTS[validation.one_of("agent", agent, AGENTS)].prior
    return as_prior(prior)


def precision_for(prior: Any) -> AbstractContextManager:
    """Agents run in float32, except on a user's own model, which `evaluate` runs in float64.

    JAX fails on a NumPy array that compiled programs have captured in both precisions.
    """
    return jax.enable_x64(as_prior(prior).has_user_code or in_float64())


def _resolved(agent: Agent | str) -> Agent:
    if isinstance(agent, str):
        agent = AGENTS[validation.one_of("agent", agent, AGENTS)].agent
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
        "triangular"
        if replan == "triangular"
        else validation.whole("replan (or 'triangular')", replan)
    )


def set_up_agent(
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
) -> AgentSetup:
    """`space` may have one state more than there are labels: the terminal one."""
    declared = prior_for(agent, prior)
    agent = _resolved(agent)
    if validation.discount(discount) == 1:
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
        declared = declared.with_known_rewards(known_rewards)
    context = BuildContext(states, actions, space, end, None)
    built = declared.build(context)
    task = Task(space, float(discount), built, width, declared.build_value_model(context))
    return AgentSetup(as_pytree(agent), task, _schedule(agent, replan))


def set_up_in_environment(
    env: Environment, agent: Agent | str, known_rewards: bool, **options: Any
) -> AgentSetup:
    states, actions = Labels("state", env.states), Labels("action", env.actions)
    setup = set_up_agent(
        agent,
        states,
        actions,
        env.agent_space(),
        width=env.probability.shape[-1],
        known_rewards=env.expected_reward if known_rewards else None,
        **options,
    )
    usable = np.asarray(setup.task.space.allowed)[: len(states), :, None]
    s, a, _ = at = np.nonzero((env.probability > 0) & usable)
    after = np.where(env.terminated[at], len(states), env.next_state[at])
    SupportCheck.of(setup.task, states, actions).require_all(
        np.column_stack([s, a, env.reward[at], after])
    )
    return setup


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
