"""A fixed policy's transitions in an environment."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from induct.data.labels import Labels
from induct.data.log import Log
from induct.environments.tabular import Environment
from induct.experiments.simulator import Simulator, SimulatorState

BLOCK = 2**16


@jax.jit
def _reset(seed: Array, simulator: Simulator) -> SimulatorState:
    return simulator.reset(jax.random.split(jax.random.key(seed))[0])


@partial(jax.jit, static_argnames="capacity")
def _walk(
    seed: Array,
    simulator: Simulator,
    policy: Array,
    at: SimulatorState,
    time: Array,
    n: Array,
    capacity: int,
) -> tuple[SimulatorState, Array]:
    key = jax.random.split(jax.random.key(seed))[1]
    keys, edges, at = jax.tree.map(lambda x: x[None], (key, simulator.edges(policy), at))
    return jax.tree.map(lambda x: x[0], simulator.walk(keys, edges, at, time, n, capacity)[:2])


def roll_out(
    env: Environment,
    policy: Float[np.ndarray, "states actions"],
    steps: int,
    episodes: int | None,
    seed: int,
) -> tuple[Int[np.ndarray, "steps"], Bool[np.ndarray, "steps"]]:
    """The index of each step's outcome in the environment's arrays, and whether time ran out.

    It stops after `steps`, or sooner once `episodes` have ended.
    """
    simulator = Simulator.of(env)
    capacity = max(BLOCK, simulator.reward.size)
    at, blocks = _reset(seed, simulator), []
    for time in range(0, steps, capacity):
        n = min(capacity, steps - time)
        at, block = _walk(seed, simulator, policy, at, np.int32(time), np.int32(n), capacity)
        blocks.append(np.asarray(block)[:n])
        if episodes is not None and int(at.episodes) >= episodes:
            break
    outcome = np.concatenate(blocks)
    terminated = env.terminated.ravel()[outcome]
    step = np.arange(1, len(outcome) + 1)
    clock = step - np.maximum.accumulate(np.where(terminated, step, 0))
    truncated = ~terminated & (clock % (env.time_limit or steps + 1) == 0)
    ends = np.flatnonzero(terminated | truncated)
    kept = ends[episodes - 1] + 1 if episodes is not None and len(ends) >= episodes else steps
    return outcome[:kept], truncated[:kept]


def log_of_outcomes(
    env: Environment, outcome: Int[np.ndarray, "steps"], truncated: Bool[np.ndarray, "steps"]
) -> Log:
    """The result of `roll_out` as a log, with only the labels that occur in it."""
    state, action, _ = np.unravel_index(outcome, env.probability.shape)
    next_state, terminated = env.next_state.ravel()[outcome], env.terminated.ravel()[outcome]
    is_last = terminated | truncated
    log = Log(
        Labels("state", env.states),
        Labels("action", env.actions),
        state=state,
        action=action,
        reward=env.reward.ravel()[outcome],
        next_state=next_state,
        episode=np.cumsum(is_last) - is_last,
        terminated=terminated,
        # The log's last episode is cut off too, unless it happened to end.
        truncated=np.append(truncated[:-1], not terminated[-1]),
        line=np.arange(len(outcome)),
    )

    def occurring(labels: Labels, *codes: np.ndarray) -> Labels:
        present = np.flatnonzero(np.bincount(np.concatenate(codes)))
        return Labels.sorted(labels.kind, (labels[position] for position in present))

    return log.relabelled(occurring(log.states, state, next_state), occurring(log.actions, action))
