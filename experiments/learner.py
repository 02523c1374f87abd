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
from induct.experiments.loop import ORDERED_BATCH
from induct.experiments.schedule import next_replan
from induct.experiments.support_check import SupportCheck
from induct.inference.errors import require_no_divergence
from induct.mdp.space import Policy, Space, uniform_over
from induct.mdp.stats import Transitions, widen
from induct.priors.prior import as_prior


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


def _labels(kind: str, given: int | Iterable[Any]) -> tuple[Labels, list[Any]]:
    listed = (
        list(given)
        if isinstance(given, Iterable)
        else list(range(validation.whole(f"{kind}s", given)))
    )
    if not listed:
        raise ValueError(f"There must be at least one {kind}.")
    return Labels(kind, listed), listed


class Learner:
    """Call `act`, take the action, and tell `observe` what happened.

    Args:
        agent: A name, or an object that follows the agent protocol.
        states: How many there are, or their labels. `actions` likewise.
        episodic: Whether transitions may be marked terminated.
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
        self.states, _ = _labels("state", states)
        self.actions, self._given_actions = _labels("action", actions)
        allowed = np.ones((len(self.states) + episodic, len(self.actions)), bool)
        allowed[len(self.states) :] = False
        space = Space(jnp.asarray(allowed), jnp.asarray(np.ones(len(allowed), bool)))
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
                width=4,
            )
        self._agent, self._task, self._schedule = (
            setup.agent,
            setup.task,
            setup.replan,
        )
        self._support_check = SupportCheck.of(self._task, self.states, self.actions)
        self._declared = np.array(self._task.space.allowed)
        self._allowed = self._declared.copy()
        self._seed, self._random = validation.seed(seed), np.random.default_rng(seed)
        with precision_for(self._prior):
            self._state = _init(self._agent, self._seed, self._task)
        self._policy = uniform_over(self._allowed)
        self._pending: list[tuple[int, int, float, int, int]] = []
        self._successors: dict[tuple[int, int], set[int]] = defaultdict(set)
        self._widest = self._replans = self._due = self.steps = 0

    def act(self, state: Any, mask: Any = None) -> Any:
        """The action to take. `mask` marks, in the order of `actions`, those that are allowed here."""
        s = self.states.position(state)
        if mask is not None:
            if np.shape(mask) != (len(self.actions),):
                raise ValueError(f"mask needs {len(self.actions)} entries, one for each action.")
            self._allowed[s] = np.asarray(mask, bool) & self._declared[s]
        if not self._allowed[s].any():
            raise ValueError(f"No action is allowed in state {state!r}.")
        if self.steps >= self._due:
            self.replan()
        chances = self._policy[s] * self._allowed[s]
        edges = (chances if chances.any() else self._allowed[s]).cumsum()
        return self._given_actions[edges.searchsorted(self._random.random() * edges[-1], "right")]

    def observe(
        self, state: Any, action: Any, reward: float, next_state: Any, terminated: bool = False
    ) -> None:
        """One transition. An episode that was only cut off is not terminated."""
        if terminated and len(self._allowed) == len(self.states):
            raise ValueError(
                "A transition is marked terminated, but the Learner has episodic=False."
            )
        s, a = self.states.position(state), self.actions.position(action)
        after = len(self.states) if terminated else self.states.position(next_state)
        self._support_check.require(s, a, reward, after)
        self._pending.append((s, a, validation.finite("reward", float(reward)), after, 1))
        self._successors[s, a].add(after)
        self._widest = max(self._widest, len(self._successors[s, a]))
        self.steps += 1
        if len(self._pending) == ORDERED_BATCH:
            self._flush()

    def _flush(self) -> None:
        if self._widest > self._task.width:
            self._task = replace(self._task, width=1 << (self._widest - 1).bit_length())
            with precision_for(self._prior):
                self._state = widen(self._state, self._task.width)
        if self._pending:
            columns = np.zeros((5, ORDERED_BATCH))
            columns[:, : len(self._pending)] = np.transpose(self._pending)
            state, action, _, after, count = columns.astype(np.int32)
            batch: Any = (state, action, columns[2], after, count)
            with precision_for(self._prior):
                self._state = _observe(self._agent, self._task, self._state, Transitions(*batch))
            self._pending.clear()

    def replan(self) -> None:
        """Plans now on all that has been observed. `act` does so on the agent's schedule."""
        self._flush()
        space = replace(self._task.space, allowed=jnp.array(self._allowed))
        self._task = replace(self._task, space=space)
        with precision_for(self._prior):
            self._state, policy = _replan(
                self._agent, self._seed, self._replans, self._task, self._state
            )
        require_no_divergence(self._state)
        require_valid_policy(policy, space)
        self._policy = np.asarray(policy, float)
        self._replans += 1
        self._due = next_replan(self.steps + 1, self._schedule)

    @property
    def policy(self) -> pd.DataFrame:
        """The probability of each action (columns) in each state (rows), as last planned."""
        index, columns = pd.Index(self.states, name="state"), pd.Index(self.actions, name="action")
        return pd.DataFrame(self._policy[: len(self.states)], index, columns)
