"""Preparing an agent to run: looking up its name, building its prior, and choosing its schedule."""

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
from induct.priors.structure import Structure


@dataclass(frozen=True)
class AgentSetup:
    """An agent that is ready to run.

    Attributes:
        agent: The agent, as a pytree that can pass through `jit`.
        task: What it is told, including its built prior.
        replan: When it replans.
    """

    agent: Agent
    task: Task
    replan: Replan


def prior_for(agent: Agent | str, prior: Any) -> Prior:
    """The prior that was given, or else the one that goes with the agent's name."""
    if prior is None and isinstance(agent, str):
        prior = AGENTS[validation.one_of("agent", agent, AGENTS)].prior
    return as_prior(prior)


def precision_for(prior: Any) -> AbstractContextManager:
    """Set JAX's precision for agents under this prior: float64 if it has a user's NumPyro model.

    Agents otherwise keep the caller's precision, which is float32 by default. `evaluate` runs a user's
    model in float64, and JAX fails on a NumPy array that compiled programs captured in both.
    """
    return jax.enable_x64(as_prior(prior).has_user_code or in_float64())


def _as_agent(agent: Agent | str) -> Agent:
    """Look up an agent by name, or check that an object follows the protocol."""
    if isinstance(agent, str):
        agent = AGENTS[validation.one_of("agent", agent, AGENTS)].agent
    for method in ("init", "observe", "replan"):
        if isinstance(agent, type) or not callable(getattr(agent, method, None)):
            raise TypeError(
                f"An agent is a name, or an instance with a method {method!r}, not {agent!r}."
            )
    return agent


def _schedule(agent: Agent, replan: Any) -> Replan:
    """The schedule that was given, or else the agent's own, or else the paper's."""
    if replan is None:
        replan = getattr(agent, "replan_every", None) or "triangular"
    if replan == "triangular":
        return "triangular"
    return validation.whole("replan (or 'triangular')", replan)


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
    """Check an agent's settings, and build its task.

    Args:
        agent: A name or an agent.
        states: The states' labels.
        actions: The actions' labels.
        space: The allowed actions. It may have one state more than the labels, the terminal one.
        prior: Anything that `as_prior` takes. None gives the prior that goes with the agent's name.
        discount: Below 1.
        replan: "triangular", an interval in steps, or None for the agent's own schedule.
        width: The number of distinct next states of one pair that the agent's statistics can hold.
        known_rewards: The expected rewards, to use in place of the prior on rewards.

    Raises:
        TypeError: If `agent` does not follow the protocol.
        ValueError: If a setting is wrong, or the prior does not fit the labels.
    """
    declared = prior_for(agent, prior)
    agent = _as_agent(agent)
    if validation.discount(discount) == 1:
        raise ValueError("An agent needs a discount below 1: a drawn MDP may never end.")
    if declared.structure.allowed is not None:
        space = _restrict_actions(space, declared.structure, states, actions)
    if known_rewards is not None:
        declared = declared.with_known_rewards(known_rewards)
    end = len(states) if space.n_states > len(states) else None
    context = BuildContext(states, actions, space, end=end, log=None)
    task = Task(
        space=space,
        discount=float(discount),
        prior=declared.build(context),
        width=width,
        value_model=declared.build_value_model(context),
    )
    return AgentSetup(as_pytree(agent), task, _schedule(agent, replan))


def _restrict_actions(space: Space, structure: Structure, states: Labels, actions: Labels) -> Space:
    """Keep only the actions that both the environment and the declared structure allow."""
    allowed = np.array(space.allowed)
    had_action = np.asarray(allowed.any(1))
    terminal = ~had_action[: len(states)]
    allowed[: len(states)] &= structure.allowed_actions(states, actions, terminal)
    if (stuck := had_action & ~allowed.any(1)).any():
        state = states[int(stuck.argmax())]
        raise ValueError(
            f"structure.allowed leaves no action of the environment in state {state!r}."
        )
    return replace(space, allowed=jnp.asarray(allowed))


def set_up_in_environment(
    env: Environment, agent: Agent | str, known_rewards: bool, **options: Any
) -> AgentSetup:
    """Set up an agent for a tabular environment, and check that its prior allows every outcome.

    Args:
        env: The environment.
        agent: A name or an agent.
        known_rewards: Whether the agent is told the expected reward of each pair.
        **options: `prior`, `discount` and `replan`, as for `set_up_agent`.
    """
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
    allowed = np.asarray(setup.task.space.allowed)[: len(states), :, None]
    possible = np.nonzero((env.probability > 0) & allowed)
    state, action, _ = possible
    next_state = np.where(env.terminated[possible], len(states), env.next_state[possible])
    outcomes = np.column_stack([state, action, env.reward[possible], next_state])
    SupportCheck.of(setup.task, states, actions).require_all(outcomes)
    return setup


def describe_agent(agent: Agent | str, prior: Any, replan: Any) -> dict[str, Any]:
    """Describe an agent, its schedule and its prior as JSON, in the same words in every process."""
    instance = _as_agent(agent)
    # The default repr holds an address, which differs in every process.
    has_default_repr = type(instance).__repr__ is object.__repr__
    return {
        "agent": type(instance).__qualname__ if has_default_repr else repr(instance),
        "replan": _schedule(instance, replan),
        "prior": repr(prior_for(agent, prior)),
    }
