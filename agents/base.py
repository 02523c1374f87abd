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

# How far a state's action probabilities may sum from 1. It leaves room for rounding in float32.
POLICY_SUM_TOLERANCE = 1e-3


@pytree
class Task:
    """What an agent is told about its problem. `induct.run` and `induct.Learner` build it.

    States and actions are numbered from 0. The end of an episode is a terminal state, which has no
    allowed action. Under `jit` the sizes are plain integers, and the other numbers are traced.

    Attributes:
        space: The sizes `n_states` and `n_actions`, and `allowed`, a boolean array of shape
            (states, actions). An environment may mask more actions as the run goes on.
        discount: γ, which is below 1.
        prior: The prior on MDPs, for the agents that keep a posterior.
        width: The number of successors of each pair that a new `SufficientStats` should have room
            for. The caller widens any `SufficientStats` in the agent's state when it needs more.
        value_model: The value prior and the link, for the agents that plan from Method 2 or 3.
    """

    space: Space
    discount: Float[ArrayLike, ""]
    prior: MDPPrior
    width: int = static(default=1)
    value_model: ValueModel | None = None


class Agent(Protocol):
    """An online learner: any object with the methods `init`, `observe` and `replan`.

    The caller runs `init` once. It then alternates: `replan` gives a policy, the caller follows it
    for some steps, and `observe` is given those steps. So an agent never picks single actions.

    The three methods are pure JAX functions, which are compiled and may be mapped over seeds. All
    that the agent learns goes in its state: a pytree of arrays whose structure, shapes and dtypes
    stay as `init` made them.

    Two attributes are optional:

    - `ignores_order = True` says that the order of the steps does not matter. A batch may then hold
      each distinct transition once, with its count, which is faster.
    - `replan_every = n` makes a replan every n steps the agent's default schedule, in place of the
      paper's steps k(k + 1) / 2.
    """

    def init(self, key: PRNGKeyArray, task: Task) -> Any:
        """Make the state of an agent that has seen nothing.

        Args:
            key: A random key.
            task: The sizes, the discount and the prior.

        Returns:
            The first state.
        """
        ...

    def observe(self, task: Task, state: Any, batch: Transitions) -> Any:
        """Learn from some steps. It may be called several times between replans.

        Args:
            task: The sizes, the discount and the prior.
            state: The agent's state.
            batch: The arrays `state`, `action`, `reward`, `next_state` and `count`, of one length.
                An item with a count of 0 is padding, and must change nothing. A step that ends an
                episode has a terminal state as its `next_state`.

        Returns:
            The new state.
        """
        ...

    def replan(self, key: PRNGKeyArray, task: Task, state: Any) -> tuple[Any, Policy]:
        """Choose the policy to follow until the next replan.

        Args:
            key: A new random key.
            task: The sizes, the discount and the prior.
            state: The agent's state.

        Returns:
            The new state, and π(a | s) as an array of shape (states, actions). In every state that
                is not terminal, it must sum to 1 over the allowed actions.
        """
        ...


class ModelBasedState(NamedTuple):
    """The state of a `ModelBased` agent.

    Attributes:
        stats: The sufficient statistics of all steps so far.
        latent: The state of the prior's MCMC sampler.
        memory: What `plan` returned for its next call.
    """

    stats: SufficientStats
    latent: Any
    memory: Any


class ModelBased:
    """A base class for agents that plan from the posterior over MDPs. A subclass writes `plan`.

    This class is the rest of the `Agent` protocol. It counts the transitions, and before each plan
    it moves the prior's sampler by one MCMC sweep.

    An agent may carry something from one plan to the next, such as values to start its iteration
    from, or a policy's parameters. That is its *memory*: `first_memory` makes it, and `plan` takes
    the old one and returns the new. An agent that needs none passes on the default, None.

    This agent is greedy for the immediate reward in one posterior draw:

    ```python
    from induct.agents.base import ModelBased, greedy_policy


    class ThompsonBandit(ModelBased):
        def plan(self, key, task, posterior, memory):
            mdp = posterior.draw(key, 1)
            reward = mdp.reward[:, 0].reshape(task.space.allowed.shape)
            return memory, greedy_policy(task.space, reward)


    runs = induct.run("nchain", ThompsonBandit(), steps=1000)
    ```
    """

    ignores_order = True

    def first_memory(self, task: Task) -> Any:
        """Make the memory that the first call of `plan` gets.

        Args:
            task: The sizes, the discount and the prior.

        Returns:
            Any pytree of arrays. By default None.
        """
        return None

    def plan(
        self, key: PRNGKeyArray, task: Task, posterior: MDPPosterior, memory: Any
    ) -> tuple[Any, Policy]:
        """Choose the policy to follow until the next replan. It must be a pure JAX function.

        Args:
            key: A new random key.
            task: The sizes, the discount and the prior.
            posterior: The posterior given all steps so far. `posterior.stats` holds their counts,
                and `posterior.draw(key, n)` gives n MDPs as one `MDP`. Its `reward` and its
                `q_values(values, discount)` have shape (states * actions, n), for `values` of
                shape (states, n).
            memory: What the previous call returned, or `first_memory(task)`.

        Returns:
            The new memory, with the same structure, shapes and dtypes as the old, and the policy,
                as `Agent.replan` returns it.
        """
        raise NotImplementedError

    def init(self, key: PRNGKeyArray, task: Task) -> ModelBasedState:
        stats = SufficientStats.empty(task.space, task.width)
        latent = task.prior.init(key, task.space, stats)
        return ModelBasedState(stats, latent, self.first_memory(task))

    def observe(self, task: Task, state: ModelBasedState, batch: Transitions) -> ModelBasedState:
        return state._replace(stats=state.stats.add(task.space, batch))

    def replan(
        self, key: PRNGKeyArray, task: Task, state: ModelBasedState
    ) -> tuple[ModelBasedState, Policy]:
        sweep_key, plan_key = jax.random.split(key)
        posterior = MDPPosterior(task.prior, task.space, state.stats, state.latent).swept(sweep_key)
        memory, policy = self.plan(plan_key, task, posterior, state.memory)
        return ModelBasedState(state.stats, posterior.latent, memory), policy


def greedy_policy(space: Space, q: Float[Array, "states actions"]) -> Policy:
    """The policy that takes the allowed action with the highest `q`, or the first of those that tie."""
    return greedy(Rows.all(space), space, q.ravel()).reshape(q.shape)


def require_valid_policy(policy: Float[Array, "... states actions"], space: Space) -> None:
    """Raise `InferenceError` unless the policy sums to 1 in every state that is not terminal."""
    probabilities, allowed = np.asarray(policy), np.asarray(space.allowed)
    total = np.where(allowed & (probabilities >= 0), probabilities, 0).sum(-1)
    sums_to_one = abs(total - 1) < POLICY_SUM_TOLERANCE
    if not sums_to_one[..., allowed.any(1)].all():
        raise InferenceError(
            "The agent's policy does not sum to 1 over the allowed actions of every state. "
            "Its `replan` returns something else, or its numbers have overflowed."
        )


def as_pytree(agent: Agent) -> Agent:
    """The agent in a form that can be an argument of `jit`: itself if it is a pytree, or wrapped."""
    is_leaf = jax.tree_util.all_leaves([agent])
    return _StaticAgent(agent) if is_leaf else agent


@jax.tree_util.register_static
class _StaticAgent:
    """Carries a plain object through `jit`, as a constant of the compiled program."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def __reduce__(self) -> tuple[type, tuple[Agent]]:
        # Default unpickling would call `__getattr__` before `agent` is set, and recurse for ever.
        return _StaticAgent, (self.agent,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.agent, name)
