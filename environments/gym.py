"""Converting an `Environment` to a Gymnasium environment, and back."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from jaxtyping import Float

from induct.environments.catalogue import CATALOGUE
from induct.environments.tabular import Environment, Outcome

# The catalogue's name of each environment that is registered as induct/<key>-v0.
IDS = {
    "NChain": "nchain",
    "DoubleLoop": "doubleloop",
    "LavaLake": "lavalake",
    "LavaLake5x7": "lavalake-5x7",
    "Maze": "maze",
    "RiverSwim": "riverswim",
    "DeepSea": "deepsea",
}
# Wrappers under which an environment's table of outcomes still holds.
TRANSPARENT_WRAPPERS = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
# Bounds the list of a space's values, which for a Tuple is the product of its parts' sizes.
MAX_LABELS = 1_000_000
# The resets that estimate a start distribution where none is stated. Each probability then has a
# standard error of at most 0.012.
N_RESETS = 2000


class TabularEnv(gymnasium.Env):
    """An `Environment` with Gymnasium's interface.

    Observations and actions are positions in the environment's `states` and `actions`. The `info` of
    `reset` and `step` holds an `action_mask`, and an action that is not allowed raises `ValueError`.

    Args:
        environment: An `Environment`, or a name in `CATALOGUE`.
        **options: The arguments of that name's function, such as `size`.

    Attributes:
        environment: The `Environment` that is simulated.
        P: As in Gymnasium's toy text tasks, `P[s][a]` lists each outcome as
            `(probability, next_state, reward, terminated)`.
        initial_state_distrib: The probability that an episode starts in each state.
    """

    def __init__(self, environment: Environment | str, **options: Any) -> None:
        env = CATALOGUE[environment](**options) if isinstance(environment, str) else environment
        self.environment = env
        self.observation_space = spaces.Discrete(len(env.states))
        self.action_space = spaces.Discrete(len(env.actions))
        self.initial_state_distrib = env.start
        self.P = {
            s: {a: _outcomes_of_pair(env, s, a) for a in range(len(env.actions))}
            for s in range(len(env.states))
        }
        self._state = self._clock = 0

    def action_mask(self, state: int) -> np.ndarray:
        """Mark the actions that are allowed in a state.

        Args:
            state: The state's position.

        Returns:
            1 for each action that is allowed and 0 for the others, as `Discrete.sample` takes it.
        """
        return np.array([bool(outcomes) for outcomes in self.P[state].values()], np.int8)

    def _draw_index(self, weights: Any) -> int:
        return int(self.np_random.choice(len(weights), p=np.divide(weights, np.sum(weights))))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state, self._clock = self._draw_index(self.environment.start), 0
        return self._state, {"action_mask": self.action_mask(self._state)}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        if not (outcomes := self.P[self._state].get(int(action))):
            raise ValueError(f"Action {action} is not allowed in state {self._state}.")
        drawn = self._draw_index([probability for probability, *_ in outcomes])
        _, self._state, reward, terminated = outcomes[drawn]
        self._clock += 1
        truncated = self._clock == self.environment.time_limit
        info = {"action_mask": self.action_mask(self._state)}
        return self._state, reward, terminated, truncated, info


def _outcomes_of_pair(env: Environment, s: int, a: int) -> list[tuple[Any, ...]]:
    """The entry `P[s][a]` of Gymnasium's table, without the unused slots."""
    columns = (env.probability, env.next_state, env.reward, env.terminated)
    slots = zip(*(column[s, a].tolist() for column in columns), strict=True)
    return [slot for slot in slots if slot[0]]


def register() -> None:
    """Register the environments of `IDS` with Gymnasium, unless they are registered already."""
    for title, name in IDS.items():
        if (identity := f"induct/{title}-v0") not in gymnasium.registry:
            gymnasium.register(identity, f"{__name__}:TabularEnv", kwargs={"environment": name})


def space_labels(space: gymnasium.Space, what: str) -> list[Any]:
    """List every value of a Discrete space, or of a Tuple of them. `what` names it in messages."""
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
    if not all(isinstance(part, spaces.Discrete) for part in parts):
        raise ValueError(f"The {what} space must be Discrete or a Tuple of Discrete, not {space}.")
    if math.prod(int(part.n) for part in parts) > MAX_LABELS:
        raise ValueError(f"The {what} space has over {MAX_LABELS:,} values, which is the limit.")
    ranges = [range(int(part.start), int(part.start + part.n)) for part in parts]
    return list(itertools.product(*ranges) if isinstance(space, spaces.Tuple) else ranges[0])


def name_of(env: gymnasium.Env) -> str:
    """The id of a Gymnasium environment, or the name of its class if it has none."""
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def from_gymnasium(env: gymnasium.Env) -> Environment | None:
    """Read the table of outcomes of a Gymnasium environment.

    The table is the attribute `P` that the toy text tasks have. The time limit, action masks and
    start distribution are kept. If the environment does not state its start distribution, 2,000
    resets estimate it. This resets the environment.

    Args:
        env: An environment whose spaces are Discrete, or Tuples of Discrete.

    Returns:
        The same task as an `Environment`. None if it has no table, has a Tuple space, or has a
            wrapper or an option that may make it depart from its table.

    Raises:
        ValueError: If a space is of another kind, or has over 1,000,000 values.
    """
    states = space_labels(env.observation_space, "observation")
    actions = space_labels(env.action_space, "action")
    core: Any = env.unwrapped
    innermost, time_limit = _unwrap_transparent(env)
    # Taxi's fickle passenger changes destination outside the table.
    if innermost is not core or not hasattr(core, "P") or getattr(core, "fickle_passenger", False):
        return None
    _, info = env.reset(seed=0)
    masked = "action_mask" in info
    has_tuples = isinstance(states[0], tuple) or isinstance(actions[0], tuple)
    if has_tuples or (masked and not hasattr(core, "action_mask")):
        return None

    def allowed(state: int) -> Iterable[int]:
        return np.flatnonzero(core.action_mask(state)).tolist() if masked else range(len(actions))

    outcomes = [
        Outcome(s, a, probability, int(next_state) - states[0], reward, terminated)
        for s, state in enumerate(states)
        for a in allowed(state)
        for probability, next_state, reward, terminated in core.P[state][actions[a]]
    ]
    start = _start_distribution(env, states)
    return Environment.from_outcomes(
        name_of(env), outcomes, states, actions, start=start, time_limit=time_limit
    )


def _unwrap_transparent(env: Any) -> tuple[Any, int | None]:
    """Remove the outer wrappers that keep the table. Return the rest, and the shortest time limit."""
    core = env.unwrapped
    limits = [core.environment.time_limit] if isinstance(core, TabularEnv) else []
    while isinstance(env, TRANSPARENT_WRAPPERS):
        if isinstance(env, wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return env, min(filter(None, limits), default=None)


def _start_distribution(env: gymnasium.Env, states: list[int]) -> Float[np.ndarray, "states"]:
    start = getattr(env.unwrapped, "initial_state_distrib", None)
    if start is None:
        first_states = [int(env.reset()[0]) - states[0] for _ in range(N_RESETS)]
        start = np.bincount(first_states, minlength=len(states)) / N_RESETS
    return np.asarray(start, float)
