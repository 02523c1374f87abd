"""The loop of replanning, acting and observing, compiled for several seeds at once.

`schedule.py` cuts a run into segments. In each, the agent replans if it is due to, the simulator
follows its policy, and the agent observes the transitions as one batch. One compiled call runs a
chunk of segments. Between calls, Python checks the agent and adds up the rewards.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from induct.agents.base import Agent, Task, require_valid_policy
from induct.experiments.schedule import SEGMENTS_PER_CHUNK, Chunk, Replan, chunks
from induct.experiments.simulator import Simulator, SimulatorState
from induct.inference.errors import require_no_divergence
from induct.inference.parallel import on_cpu
from induct.inference.progress import Progress, no_progress
from induct.mdp.space import Policy

# Agents that need transitions in order get at most this many at once. Every batch is padded to this
# size, so a larger one means fewer batches but more padding.
MAX_ORDERED_BATCH = 256
# Seeds share a compiled call only while states x actions x states is within a limit. On a CPU,
# sharing pays only where the MDP is tiny. On a GPU, the limit bounds the memory of a call.
CPU_SEEDS_PER_CALL, MAX_SHARED_OUTCOMES_ON_CPU = 8, 512
GPU_SEEDS_PER_CALL, MAX_SHARED_OUTCOMES_ON_GPU = 32, 2**19


class RunState(NamedTuple):
    """What a run carries from one segment to the next. In a call, every leaf has seeds first."""

    agent_key: PRNGKeyArray
    simulator_key: PRNGKeyArray
    agent_state: Any
    policy: Policy
    position: SimulatorState


class SegmentResult(NamedTuple):
    """What happened in a segment. For a chunk, every leaf has segments first and then seeds.

    Attributes:
        reward: The sum of the rewards.
        gap: The sum of the optimality gaps of the pairs taken.
        position: The simulator's state at the end.
        policy: The policy that was followed, if policies are kept.
    """

    reward: Float[Array, "..."]
    gap: Float[Array, "..."]
    position: SimulatorState
    policy: Float[Array, "... states actions"] | None


class History(NamedTuple):
    """Runs at their recorded steps. A checkpoint stores one seed's arrays in this order.

    Attributes:
        reward: The cumulative reward.
        gap: The cumulative optimality gap.
        state: The current state.
        clock: The steps taken in the current episode.
        episodes: The episodes finished.
        policy: The policy at each recorded step if policies are kept, or else the last one.
    """

    reward: Float[np.ndarray, "seeds records"]
    gap: Float[np.ndarray, "seeds records"]
    state: Int[np.ndarray, "seeds records"]
    clock: Int[np.ndarray, "seeds records"]
    episodes: Int[np.ndarray, "seeds records"]
    policy: Float[np.ndarray, "seeds *records states actions"]


def seeds_per_call(task: Task) -> int:
    """How many seeds share one compiled call.

    This must not depend on how many seeds are wanted. Rounding may differ between batch sizes, and a
    seed has to give the same run whatever runs beside it.
    """
    n_outcomes = task.space.n_pairs * task.space.n_states
    if on_cpu():
        return CPU_SEEDS_PER_CALL if n_outcomes <= MAX_SHARED_OUTCOMES_ON_CPU else 1
    return GPU_SEEDS_PER_CALL if n_outcomes <= MAX_SHARED_OUTCOMES_ON_GPU else 1


def interact(
    agent: Agent,
    task: Task,
    simulator: Simulator,
    gaps: Float[ArrayLike, "outcomes"],
    seeds: Sequence[int],
    records: Int[np.ndarray, "records"],
    replan: Replan,
    keep_policies: bool = False,
    on_progress: Progress = no_progress,
) -> History:
    """Run an agent once for each seed, side by side.

    Args:
        agent: The agent, as a pytree.
        task: What the agent is told.
        simulator: The environment.
        gaps: For each of the simulator's outcomes, the optimality gap of its pair.
        seeds: The seeds, normally at most `seeds_per_call(task)` of them.
        records: The steps to record, in order. The last ends the run.
        replan: The agent's schedule.
        keep_policies: Whether to record the policy at each of those steps, and not only the last.
        on_progress: Is told the number of steps done, over all seeds, after each compiled call.

    Raises:
        InferenceError: If the agent's sampler diverges, or its policy is no distribution.
    """
    capacity = _batch_capacity(agent, simulator, replan)
    # Seeds are repeated to fill the call, and the repeats are dropped at the end.
    n_runs = max(seeds_per_call(task), len(seeds))
    runs = _init_runs(agent, task, simulator, np.resize(np.array(seeds, np.uint32), n_runs))
    gaps = jnp.asarray(gaps)
    totals = np.zeros((2, n_runs))  # Of the rewards and of the gaps.
    recorded = []
    for chunk in chunks(records, replan, capacity):
        runs, results = _run_chunk(
            agent, task, simulator, gaps, runs, chunk, capacity, keep_policies
        )
        require_no_divergence(runs.agent_state)
        require_valid_policy(runs.policy, task.space)
        without_padding = itemgetter(slice(chunk.size))
        reward, gap, position, policy = jax.tree.map(without_padding, jax.device_get(results))
        # Totals are kept on the host, in float64. In float32 they would lose small rewards.
        cumulative = totals[:, None] + np.cumsum([reward, gap], axis=1, dtype=float)
        totals = cumulative[:, -1]
        is_recorded = np.isin(without_padding(chunk.start + chunk.length), records)
        if is_recorded.any():
            fields = (*cumulative, *position, policy)  # In the order of `History`.
            recorded.append([field[is_recorded] for field in fields if field is not None])
        on_progress(int(chunk.length.sum()) * len(seeds))
    by_seed = [np.concatenate(field).swapaxes(0, 1) for field in zip(*recorded, strict=True)]
    if not keep_policies:
        by_seed.append(np.asarray(runs.policy))
    return History(*(field[: len(seeds)] for field in by_seed))


def _batch_capacity(agent: Agent, simulator: Simulator, replan: Replan) -> int | None:
    """The size of the agent's batches of ordered transitions, or None for a count of each outcome."""
    if isinstance(replan, int) and replan <= min(simulator.reward.size, MAX_ORDERED_BATCH):
        # A whole segment is then no larger than a batch of either other kind.
        return replan
    return None if getattr(agent, "ignores_order", False) else MAX_ORDERED_BATCH


def _map_seeds(function: Callable[..., Any], per_seed: Any) -> Any:
    """`vmap` over seeds. One seed skips it, because under `vmap` a `cond` runs both branches."""
    if len(jax.tree.leaves(per_seed)[0]) > 1:
        return jax.vmap(function)(per_seed)
    return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], per_seed)))


@jax.jit
def _init_runs(
    agent: Agent, task: Task, simulator: Simulator, seeds: Int[Array, "seeds"]
) -> RunState:
    def init_run(seed: Array) -> RunState:
        init_key, reset_key, agent_key, simulator_key = jax.random.split(jax.random.key(seed), 4)
        return RunState(
            agent_key=agent_key,
            simulator_key=simulator_key,
            agent_state=agent.init(init_key, task),
            policy=task.space.uniform_policy(),
            position=simulator.reset(reset_key),
        )

    return _map_seeds(init_run, seeds)


@partial(jax.jit, static_argnames=("capacity", "keep_policies"))
def _run_chunk(
    agent: Agent,
    task: Task,
    simulator: Simulator,
    gaps: Float[Array, "outcomes"],
    runs: RunState,
    chunk: Chunk,
    capacity: int | None,
    keep_policies: bool,
) -> tuple[RunState, SegmentResult]:
    """Take every seed through the chunk's segments, and return the result of each segment."""

    def replan(time: Array, run: RunState) -> RunState:
        state, policy = agent.replan(jax.random.fold_in(run.agent_key, time), task, run.agent_state)
        return run._replace(agent_state=state, policy=policy.astype(run.policy.dtype))

    def observe(arguments: tuple[Any, Array, Array]) -> Any:
        agent_state, outcome, count = arguments
        return agent.observe(task, agent_state, simulator.transitions(outcome, count))

    def run_segment(
        i: Array, carry: tuple[RunState, SegmentResult]
    ) -> tuple[RunState, SegmentResult]:
        runs, results = carry
        time, length = jnp.asarray(chunk.start)[i], jnp.asarray(chunk.length)[i]
        replan_is_due = jnp.asarray(chunk.replans)[i]
        replan_all = partial(_map_seeds, partial(replan, time))
        runs = lax.cond(replan_is_due, replan_all, lambda runs: runs, runs)

        edges = _map_seeds(simulator.edges, runs.policy)
        position, outcome, count = simulator.walk(
            runs.simulator_key, edges, runs.position, time, length, capacity
        )
        agent_state = _map_seeds(observe, (runs.agent_state, outcome, count))

        result = SegmentResult(
            reward=(count * simulator.reward[outcome]).sum(-1),
            gap=(count * gaps[outcome]).sum(-1),
            position=position,
            policy=runs.policy if keep_policies else None,
        )
        results = jax.tree.map(lambda stacked, new: stacked.at[i].set(new), results, result)
        return runs._replace(agent_state=agent_state, position=position), results

    zeros = jnp.zeros((SEGMENTS_PER_CHUNK, len(runs.policy)), jnp.int32)
    policies = jnp.zeros((SEGMENTS_PER_CHUNK, *runs.policy.shape)) if keep_policies else None
    empty = SegmentResult(
        reward=zeros.astype(float),
        gap=zeros.astype(float),
        position=SimulatorState(state=zeros, clock=zeros, episodes=zeros),
        policy=policies,
    )
    return lax.fori_loop(0, chunk.size, run_segment, (runs, empty))
