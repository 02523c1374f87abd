"""An agent driven step by step, from the user's own loop."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from induct.agents.base import Agent, Task, require_valid_policy
from induct.data import validation
from induct.data.labels import Labels
from induct.experiments.agent_setup import precision_for, set_up_agent
from induct.experiments.loop import MAX_ORDERED_BATCH
from induct.experiments.schedule import next_replan
from induct.experiments.support_check import SupportCheck
from induct.inference.errors import require_no_divergence
from induct.mdp.space import Policy, Space, uniform_over
from induct.mdp.stats import Transitions, widen
from induct.priors.prior import as_prior

# The agent's statistics start with room for this many next states of each pair. They double when a
# pair needs more, which costs a compilation each time.
INITIAL_WIDTH = 4


@jax.jit
def _init(agent: Agent, seed: Array, task: Task) -> Any:
    return agent.init(jax.random.split(jax.random.key(seed))[0], task)


@jax.jit
def _observe(agent: Agent, task: Task, state: Any, batch: Transitions) -> Any:
    return agent.observe(task, state, batch)


@jax.jit
def _replan(agent: Agent, seed: Array, count: Array, task: Task, state: Any) -> tuple[Any, Policy]:
    key = jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], count)
    return agent.replan(key, task, state)


def _as_list(kind: str, given: int | Iterable[Any]) -> list[Any]:
    """The user's labels of states or actions, where a count n stands for 0 to n - 1."""
    if not isinstance(given, Iterable):
        return list(range(validation.whole(f"{kind}s", given)))
    if not (labels := list(given)):
        raise ValueError(f"There must be at least one {kind}.")
    return labels


def _full_space(n_states: int, n_actions: int, episodic: bool) -> Space:
    """A space that allows every action. If episodic, it has one more state, which allows none."""
    allowed = np.ones((n_states + episodic, n_actions), bool)
    allowed[n_states:] = False
    return Space(jnp.asarray(allowed), jnp.asarray(np.ones(len(allowed), bool)))


class Learner:
    """An agent that you drive from your own loop, one step at a time.

    Call `act`, take the action, and tell `observe` what happened. The agent replans on its schedule.
    Where the environment has a table of outcomes, `run` is faster, since it compiles the whole loop.

    ```python
    learner = Learner("psrl", states=16, actions=4)
    action = learner.act(state)
    learner.observe(state, action, reward, next_state, terminated)
    ```

    Args:
        agent: A name such as "bbi" or "psrl", or an object that follows the `Agent` protocol.
        states: The states' labels, or a count n for the labels 0 to n - 1.
        actions: The actions' labels, or their count.
        prior: Anything that `fit` takes as a prior. By default the paper's for "bbi-paper" and
            "iibac-paper", and the default prior for the others.
        discount: The discount that the agent plans with. It must be at least 0 and below 1.
        replan: "triangular" to replan at steps k(k + 1) / 2, or an interval in steps. By default
            the agent's own schedule.
        episodic: Whether transitions may be marked terminated. If so, the agent has one more state,
            which stands for the end of an episode.
        seed: The same seed and the same observations give the same actions.

    Attributes:
        states: The states' labels.
        actions: The actions' labels.
        steps: The number of transitions observed.

    Raises:
        TypeError: If `agent` does not follow the protocol.
        ValueError: If a setting is wrong, or the prior does not fit the labels.
    """

    def __init__(
        self,
        agent: Agent | str,
        states: int | Iterable[Any],
        actions: int | Iterable[Any],
        *,
        prior: Any = None,
        discount: float = 0.99,
        replan: str | int | None = None,
        episodic: bool = True,
        seed: int = 0,
    ) -> None:
        self.states = Labels("state", _as_list("state", states))
        # `act` returns the user's own objects, which `Labels` may have converted.
        self._given_actions = _as_list("action", actions)
        self.actions = Labels("action", self._given_actions)
        self.steps = 0
        space = _full_space(len(self.states), len(self.actions), episodic)
        self._prior = prior and as_prior(prior)
        with precision_for(self._prior):
            setup = set_up_agent(
                agent,
                self.states,
                self.actions,
                space,
                prior=prior,
                discount=discount,
                replan=replan,
                width=INITIAL_WIDTH,
            )
        self._agent, self._task, self._schedule = setup.agent, setup.task, setup.replan
        self._support_check = SupportCheck.of(self._task, self.states, self.actions)
        # What the prior allows, and what is left of that under each state's latest mask.
        self._allowed_by_prior = np.array(self._task.space.allowed)
        self._allowed = self._allowed_by_prior.copy()
        seed = validation.seed(seed)
        # `jit` would take a Python integer as int32, which holds only half of the seeds.
        self._seed, self._rng = np.uint32(seed), np.random.default_rng(seed)
        with precision_for(self._prior):
            self._agent_state = _init(self._agent, self._seed, self._task)
        self._policy = uniform_over(self._allowed)
        # Transitions wait here, so that the compiled `observe` is called once for many.
        self._pending: list[tuple[int, int, float, int, int]] = []
        self._successors: dict[tuple[int, int], set[int]] = defaultdict(set)
        self._max_successors = 0
        self._n_replans = 0
        self._next_replan = 0

    def act(self, state: Any, mask: Any = None) -> Any:
        """Draw an action from the current policy, replanning first if that is due.

        Args:
            state: The label of the current state.
            mask: Whether each action is allowed here, in the order of `actions`. It is remembered
                for this state, and later plans respect it.

        Returns:
            The label of the action to take.

        Raises:
            ValueError: If the state is unknown, the mask has the wrong length, or no action is allowed.
        """
        s = self.states.position(state)
        if mask is not None:
            if np.shape(mask) != (len(self.actions),):
                raise ValueError(f"mask needs {len(self.actions)} entries, one for each action.")
            self._allowed[s] = np.asarray(mask, bool) & self._allowed_by_prior[s]
        if not self._allowed[s].any():
            raise ValueError(f"No action is allowed in state {state!r}.")
        if self.steps >= self._next_replan:
            self.replan()
        weights = self._policy[s] * self._allowed[s]
        if not weights.any():
            # A mask that came after the last plan has ruled out all that the plan would take.
            weights = self._allowed[s]
        cumulative = weights.cumsum()
        drawn = cumulative.searchsorted(self._rng.random() * cumulative[-1], "right")
        return self._given_actions[drawn]

    def observe(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False
    ) -> None:
        """Record one transition. It affects the policy from the next replan on.

        Args:
            state: The state in which the action was taken.
            action: The action taken, which need not be the one that `act` gave.
            reward: The reward received.
            next_state: The state that followed. It is ignored if `terminated` is true.
            terminated: Whether the episode ended here. One that was only cut off, as by a time
                limit, is not terminated.

        Raises:
            ValueError: If a label is unknown, the reward is not finite, the prior rules out the
                transition, or it is terminated and the learner is not `episodic`.
        """
        has_end_state = len(self._allowed) > len(self.states)
        if terminated and not has_end_state:
            raise ValueError(
                "A transition is marked terminated, but the Learner has episodic=False."
            )
        s, a = self.states.position(state), self.actions.position(action)
        s_next = len(self.states) if terminated else self.states.position(next_state)
        self._support_check.require(s, a, reward, s_next)
        self._pending.append((s, a, validation.finite("reward", float(reward)), s_next, 1))
        self._successors[s, a].add(s_next)
        self._max_successors = max(self._max_successors, len(self._successors[s, a]))
        self.steps += 1
        if len(self._pending) == MAX_ORDERED_BATCH:
            self._flush()

    def _flush(self) -> None:
        """Give the agent the pending transitions, first widening its statistics if they need it."""
        if self._max_successors > self._task.width:
            next_power_of_two = 1 << (self._max_successors - 1).bit_length()
            self._task = replace(self._task, width=next_power_of_two)
            with precision_for(self._prior):
                self._agent_state = widen(self._agent_state, self._task.width)
        if self._pending:
            # NumPy arrays, which `jit` takes as they are. A count of 0 is padding.
            columns: Any = np.zeros((5, MAX_ORDERED_BATCH))
            columns[:, : len(self._pending)] = np.transpose(self._pending)
            state, action, _, next_state, count = columns.astype(np.int32)
            reward = columns[2]
            batch = Transitions(state, action, reward, next_state, count)
            with precision_for(self._prior):
                self._agent_state = _observe(self._agent, self._task, self._agent_state, batch)
            self._pending.clear()

    def replan(self) -> None:
        """Plan at once from all that has been observed. `act` calls this on the agent's schedule.

        Raises:
            InferenceError: If the agent's sampler diverges, or its policy is no distribution.
        """
        self._flush()
        space = replace(self._task.space, allowed=jnp.array(self._allowed))
        self._task = replace(self._task, space=space)
        with precision_for(self._prior):
            self._agent_state, policy = _replan(
                self._agent, self._seed, self._n_replans, self._task, self._agent_state
            )
        require_no_divergence(self._agent_state)
        require_valid_policy(policy, space)
        self._policy = np.asarray(policy, float)
        self._n_replans += 1
        self._next_replan = next_replan(self.steps + 1, self._schedule)

    @property
    def policy(self) -> pd.DataFrame:
        """The probability of each action (columns) in each state (rows), as last planned.

        It is uniform before the first plan.
        """
        index, columns = pd.Index(self.states, name="state"), pd.Index(self.actions, name="action")
        return pd.DataFrame(self._policy[: len(self.states)], index, columns)
