"""A fixed policy's transitions in an environment."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from induct.environments.tabular import Environment
from induct.experiments.stepping import Position, Simulator

BLOCK = 2**16


@jax.jit
def _reset(seed: Array, world: Simulator) -> Position:
    return world.reset(jax.random.split(jax.random.key(seed))[0])


@partial(jax.jit, static_argnames="capacity")
def _walk(
    seed: Array, world: Simulator, policy: Array, at: Position, time: Array, n: Array, capacity: int
) -> tuple[Position, Array]:
    key = jax.random.split(jax.random.key(seed))[1]
    keys, edges, at = jax.tree.map(lambda x: x[None], (key, world.edges(policy), at))
    return jax.tree.map(lambda x: x[0], world.walk(keys, edges, at, time, n, capacity)[:2])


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
    world = Simulator.of(env)
    capacity = max(BLOCK, world.reward.size)
    at, blocks = _reset(seed, world), []
    for time in range(0, steps, capacity):
        n = min(capacity, steps - time)
        at, block = _walk(seed, world, policy, at, np.int32(time), np.int32(n), capacity)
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
