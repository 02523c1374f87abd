"""Gymnasium in both directions."""

import itertools
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from induct.environments.catalogue import CATALOGUE
from induct.environments.tabular import Environment, Outcome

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
TRANSPARENT = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
MAX_LABELS = 1_000_000
RESETS = 2000


class TabularEnv(gymnasium.Env):
    """One of our environments, with states and actions by position, and a `P` table."""

    def __init__(self, environment: Environment | str, **options: Any) -> None:
        env = CATALOGUE[environment](**options) if isinstance(environment, str) else environment
        self.environment = env
        self.observation_space = spaces.Discrete(len(env.states))
        self.action_space = spaces.Discrete(len(env.actions))
        self.initial_state_distrib = env.start
        columns = (env.probability, env.next_state, env.reward, env.terminated)
        self.P = {
            s: {
                a: [
                    slot
                    for slot in zip(*(column[s, a].tolist() for column in columns), strict=True)
                    if slot[0]
                ]
                for a in range(len(env.actions))
            }
            for s in range(len(env.states))
        }
        self._state = self._clock = 0

    def action_mask(self, state: int) -> np.ndarray:
        return np.array([bool(outcomes) for outcomes in self.P[state].values()], np.int8)

    def _pick(self, chances: Any) -> int:
        return int(self.np_random.choice(len(chances), p=np.divide(chances, np.sum(chances))))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state, self._clock = self._pick(self.environment.start), 0
        return self._state, {"action_mask": self.action_mask(self._state)}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        if not (outcomes := self.P[self._state].get(int(action))):
            raise ValueError(f"Action {action} is not allowed in state {self._state}.")
        _, self._state, reward, terminated = outcomes[
            self._pick([outcome[0] for outcome in outcomes])
        ]
        self._clock += 1
        truncated = self._clock == self.environment.time_limit
        return (
            self._state,
            reward,
            terminated,
            truncated,
            {"action_mask": self.action_mask(self._state)},
        )


def register() -> None:
    for title, name in IDS.items():
        if (identity := f"induct/{title}-v0") not in gymnasium.registry:
            gymnasium.register(identity, f"{__name__}:TabularEnv", kwargs={"environment": name})


def space_labels(space: gymnasium.Space, what: str) -> list[Any]:
    """Every value of a Discrete space, or of a Tuple of them."""
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
    if not all(isinstance(part, spaces.Discrete) for part in parts):
        raise ValueError(f"The {what} space must be Discrete or a Tuple of Discrete, not {space}.")
    if math.prod(int(part.n) for part in parts) > MAX_LABELS:
        raise ValueError(f"The {what} space has over {MAX_LABELS:,} values, which is the limit.")
    ranges = [range(int(part.start), int(part.start + part.n)) for part in parts]
    return list(itertools.product(*ranges) if isinstance(space, spaces.Tuple) else ranges[0])


def name_of(env: gymnasium.Env) -> str:
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def from_gymnasium(env: gymnasium.Env) -> Environment | None:
    """The environment's table of outcomes, or None if it has none that tells all."""
    states, actions = (
        space_labels(env.observation_space, "observation"),
        space_labels(env.action_space, "action"),
    )
    core: Any = env.unwrapped
    layer: Any = env
    limits = [core.environment.time_limit] if isinstance(core, TabularEnv) else []
    while isinstance(layer, TRANSPARENT):
        limits += [layer._max_episode_steps] if isinstance(layer, wrappers.TimeLimit) else []
        layer = layer.env
    # Taxi's fickle passenger changes destination outside the table.
    if layer is not core or not hasattr(core, "P") or getattr(core, "fickle_passenger", False):
        return None
    masked = "action_mask" in env.reset(seed=0)[1]
    if (
        isinstance(states[0], tuple)
        or isinstance(actions[0], tuple)
        or (masked and not hasattr(core, "action_mask"))
    ):
        return None
    outcomes = [
        Outcome(s, a, chance, int(after) - states[0], reward, ends)
        for s, state in enumerate(states)
        for a in (
            np.flatnonzero(core.action_mask(state)).tolist() if masked else range(len(actions))
        )
        for chance, after, reward, ends in core.P[state][actions[a]]
    ]
    start = getattr(core, "initial_state_distrib", None)
    if start is None:
        firsts = [int(env.reset()[0]) - states[0] for _ in range(RESETS)]
        start = np.bincount(firsts, minlength=len(states)) / RESETS
    limit = min(filter(None, limits), default=None)
    return Environment.from_outcomes(
        name_of(env), outcomes, states, actions, start=np.asarray(start, float), time_limit=limit
    )
