"""The protocol that every agent follows, and the part that model-based agents share."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.inference.errors import InferenceError
from induct.inference.posterior import MDPPosterior
from induct.inference.samplers.base import MDPPrior
from induct.mdp.core import greedy
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.space import Policy, Space
from induct.mdp.stats import SufficientStats, Transitions
from induct.models.linked import ValueModel


@pytree
class Task:
    """What an agent is told.

    Attributes:
        prior: For the agents that keep a belief over MDPs.
        width: Slots a pair for a `SufficientStats`. The caller widens tables in the agent's state as needed.
        value_model: The value prior and the link, for the agents that plan from Method 2 or 3.
    """

    space: Space
    discount: Float[ArrayLike, ""]
    prior: MDPPrior
    width: int = static(default=1)
    value_model: ValueModel | None = None


class Agent(Protocol):
    """Three pure JAX functions over a state, which is any pytree of arrays.

    Two attributes are optional. `ignores_order = True` lets batches come pooled, each distinct
    transition once with its count, which is faster. `replan_every = n` makes a replan every n steps
    the agent's default, in place of the paper's steps k(k + 1) / 2.
    """

    def init(self, key: PRNGKeyArray, task: Task) -> Any: ...

    def observe(self, task: Task, state: Any, batch: Transitions) -> Any: ...

    def replan(self, key: PRNGKeyArray, task: Task, state: Any) -> tuple[Any, Policy]:
        """The policy to follow until the next replan. It must take allowed actions only."""
        ...


def greedy_policy(space: Space, q: Float[Array, "states actions"]) -> Policy:
    return greedy(Rows.all(space), space, q.ravel()).reshape(q.shape)


class Knowledge(NamedTuple):
    """The statistics, the state of the prior's sampler, and what the planner keeps for itself."""

    stats: SufficientStats
    latent: Any
    memory: Any


class ModelBased:
    """An agent that plans from the posterior over MDPs. A subclass supplies `plan`."""

    ignores_order = True

    def first_memory(self, task: Task) -> Any:
        return None

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: Any
    ) -> tuple[Any, Policy]:
        raise NotImplementedError

    def init(self, key: PRNGKeyArray, task: Task) -> Knowledge:
        stats = SufficientStats.empty(task.space, task.width)
        return Knowledge(stats, task.prior.init(key, task.space, stats), self.first_memory(task))

    def observe(self, task: Task, state: Knowledge, batch: Transitions) -> Knowledge:
        return state._replace(stats=state.stats.add(task.space, batch))

    def replan(self, key: PRNGKeyArray, task: Task, state: Knowledge) -> tuple[Knowledge, Policy]:
        sweep_key, plan_key = jax.random.split(key)
        posterior = MDPPosterior(task.prior, task.space, state.stats, state.latent).swept(sweep_key)
        memory, policy = self.plan(plan_key, task, posterior, state.memory)
        return Knowledge(state.stats, posterior.latent, memory), policy


@jax.tree_util.register_static
class _Opaque:
    """Carries through `jit` an agent that is a plain object."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __reduce__(self) -> tuple[type, tuple[Agent]]:
        return _Opaque, (self.agent,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.agent, name)


def require_valid_policy(policy: Float[Array, "... states actions"], space: Space) -> None:
    chances, allowed = np.asarray(policy), np.asarray(space.allowed)
    total = np.where(allowed & (chances >= 0), chances, 0).sum(-1)
    if not (abs(total - 1) < 1e-3)[..., allowed.any(1)].all():
        raise InferenceError(
            "The agent's policy does not sum to 1 over the allowed actions of every state. "
            "Its `replan` returns something else, or its numbers have overflowed."
        )


def as_pytree(agent: Agent) -> Agent:
    is_leaf = jax.tree_util.all_leaves([agent])
    return _Opaque(agent) if is_leaf else agent
