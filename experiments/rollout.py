"""Simulating a fixed policy in an environment, and turning its steps into a `Log`."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from induct.data.labels import Labels
from induct.data.log import Log
from induct.environments.tabular import Environment
from induct.experiments.simulator import Simulator, SimulatorState

# Steps are simulated in blocks of one size, so that any number of them needs one compilation. A
# larger block means fewer calls, but more steps wasted after the last wanted episode.
MIN_BLOCK_STEPS = 2**16


@jax.jit
def _reset(seed: Array, simulator: Simulator) -> SimulatorState:
    return simulator.reset(jax.random.split(jax.random.key(seed))[0])


@partial(jax.jit, static_argnames="capacity")
def _walk(
    seed: Array,
    simulator: Simulator,
    policy: Array,
    position: SimulatorState,
    time: Array,
    length: Array,
    capacity: int,
) -> tuple[SimulatorState, Array]:
    """`Simulator.walk` for one run. Returns its new position and its outcomes in order."""
    key = jax.random.split(jax.random.key(seed))[1]
    one_run = jax.tree.map(lambda x: x[None], (key, simulator.edges(policy), position))
    keys, edges, positions = one_run
    positions, outcomes, _ = simulator.walk(keys, edges, positions, time, length, capacity)
    return jax.tree.map(lambda x: x[0], (positions, outcomes))


def roll_out(
    env: Environment,
    policy: Float[np.ndarray, "states actions"],
    steps: int,
    episodes: int | None,
    seed: int,
) -> tuple[Int[np.ndarray, "steps"], Bool[np.ndarray, "steps"]]:
    """Follow a policy for `steps` steps, or until `episodes` have ended if that is sooner.

    Returns:
        Each step's outcome, as an index into the environment's flattened arrays, and whether the
            time limit cut the episode off after that step.
    """
    simulator = Simulator.of(env)
    capacity = max(MIN_BLOCK_STEPS, simulator.reward.size)
    # `jit` would take a Python integer as int32, which holds only half of the seeds.
    unsigned_seed = np.uint32(seed)
    position, blocks = _reset(unsigned_seed, simulator), []
    for time in range(0, steps, capacity):
        length = min(capacity, steps - time)
        position, block = _walk(
            unsigned_seed, simulator, policy, position, np.int32(time), np.int32(length), capacity
        )
        blocks.append(np.asarray(block)[:length])
        if episodes is not None and int(position.episodes) >= episodes:
            break
    outcome = np.concatenate(blocks)
    terminated = env.terminated.ravel()[outcome]
    truncated = _truncations(terminated, env.time_limit)
    ends = np.flatnonzero(terminated | truncated)
    n_kept = ends[episodes - 1] + 1 if episodes is not None and len(ends) >= episodes else steps
    return outcome[:n_kept], truncated[:n_kept]


def _truncations(
    terminated: Bool[np.ndarray, "steps"], time_limit: int | None
) -> Bool[np.ndarray, "steps"]:
    """Mark the steps at which time ran out: every `time_limit` steps since the last termination."""
    if not time_limit:
        return np.zeros_like(terminated)
    step = np.arange(1, len(terminated) + 1)
    last_termination = np.maximum.accumulate(np.where(terminated, step, 0))
    return ~terminated & ((step - last_termination) % time_limit == 0)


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
