"""Acting, observing and replanning, compiled together for a group of seeds."""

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
from induct.experiments.schedule import STRETCHES, Chunk, Replan, chunks
from induct.experiments.simulator import Simulator, SimulatorState
from induct.inference.errors import require_no_divergence
from induct.inference.parallel import on_cpu
from induct.inference.progress import Progress, no_progress
from induct.mdp.space import Policy

# Agents that need the order of transitions get them in batches of at most this many.
ORDERED_BATCH = 256


class Run(NamedTuple):
    agent_key: PRNGKeyArray
    simulator_key: PRNGKeyArray
    agent_state: Any
    policy: Policy
    position: SimulatorState


class Tally(NamedTuple):
    """A stretch's reward and summed optimality gaps, where it ended and, if wanted, its policy."""

    reward: Float[Array, "..."]
    gap: Float[Array, "..."]
    position: SimulatorState
    policy: Float[Array, "... states actions"] | None


class History(NamedTuple):
    """Running totals at the recorded steps, with seeds first, and the policies or the last policy."""

    reward: Float[np.ndarray, "seeds records"]
    gap: Float[np.ndarray, "seeds records"]
    state: Int[np.ndarray, "seeds records"]
    clock: Int[np.ndarray, "seeds records"]
    episodes: Int[np.ndarray, "seeds records"]
    policy: Float[np.ndarray, "seeds *records states actions"]


def lanes(task: Task) -> int:
    """How many seeds share a compiled call. On a CPU, sharing pays only where the MDP is small.

    It does not depend on how many seeds are wanted: a seed must meet the same arithmetic always.
    """
    entries = task.space.n_pairs * task.space.n_states
    if on_cpu():
        return 8 if entries <= 512 else 1
    return 32 if entries <= 2**19 else 1


def _over_lanes(function: Callable[..., Any], runs: Any) -> Any:
    """`vmap`, except that one lane keeps its branches as branches."""
    if len(jax.tree.leaves(runs)[0]) > 1:
        return jax.vmap(function)(runs)
    return jax.tree.map(lambda x: x[None], function(jax.tree.map(lambda x: x[0], runs)))


@jax.jit
def _begin(agent: Agent, task: Task, simulator: Simulator, seeds: Int[Array, "lanes"]) -> Run:
    def begin(seed: Array) -> Run:
        init_key, reset_key, agent_key, simulator_key = jax.random.split(jax.random.key(seed), 4)
        state, policy = agent.init(init_key, task), task.space.uniform_policy()
        return Run(agent_key, simulator_key, state, policy, simulator.reset(reset_key))

    return _over_lanes(begin, seeds)


@partial(jax.jit, static_argnames=("capacity", "keep_policies"))
def _advance(
    agent: Agent,
    task: Task,
    simulator: Simulator,
    gaps: Float[Array, "outcomes"],
    runs: Run,
    chunk: Chunk,
    capacity: int | None,
    keep_policies: bool,
) -> tuple[Run, Tally]:
    def replan(time: Array, run: Run) -> Run:
        state, policy = agent.replan(jax.random.fold_in(run.agent_key, time), task, run.agent_state)
        return run._replace(agent_state=state, policy=policy.astype(run.policy.dtype))

    def stretch(i: Array, carry: tuple[Run, Tally]) -> tuple[Run, Tally]:
        runs, tallies = carry
        time, length = jnp.asarray(chunk.start)[i], jnp.asarray(chunk.length)[i]
        due = jnp.asarray(chunk.replans)[i]
        runs = lax.cond(due, partial(_over_lanes, partial(replan, time)), lambda runs: runs, runs)
        edges = _over_lanes(simulator.edges, runs.policy)
        position, outcome, count = simulator.walk(
            runs.simulator_key, edges, runs.position, time, length, capacity
        )
        state = _over_lanes(
            lambda lane: agent.observe(task, lane[0], simulator.transitions(*lane[1:])),
            (runs.agent_state, outcome, count),
        )
        reward, gap = ((count * each[outcome]).sum(-1) for each in (simulator.reward, gaps))
        tally = Tally(reward, gap, position, runs.policy if keep_policies else None)
        tallies = jax.tree.map(lambda whole, new: whole.at[i].set(new), tallies, tally)
        return runs._replace(agent_state=state, position=position), tallies

    whole = jnp.zeros((STRETCHES, len(runs.policy)), jnp.int32)
    policies = jnp.zeros((STRETCHES, *runs.policy.shape)) if keep_policies else None
    blank = Tally(
        whole.astype(float), whole.astype(float), SimulatorState(whole, whole, whole), policies
    )
    return lax.fori_loop(0, chunk.size, stretch, (runs, blank))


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
    """Runs the seeds side by side, to the last recorded step."""
    capacity: int | None = None
    if not getattr(agent, "ignores_order", False):
        capacity = ORDERED_BATCH
    if isinstance(replan, int) and replan <= min(simulator.reward.size, ORDERED_BATCH):
        capacity = replan
    width = max(lanes(task), len(seeds))
    runs = _begin(agent, task, simulator, np.resize(np.array(seeds, np.uint32), width))
    totals, gaps = np.zeros((2, width)), jnp.asarray(gaps)
    recorded = []
    for chunk in chunks(records, replan, capacity):
        runs, tallies = _advance(agent, task, simulator, gaps, runs, chunk, capacity, keep_policies)
        require_no_divergence(runs.agent_state)
        require_valid_policy(runs.policy, task.space)
        reward, gap, position, policy = jax.tree.map(
            itemgetter(slice(chunk.size)), jax.device_get(tallies)
        )
        # Totals are kept on the host: float32 would lose small rewards.
        running = totals[:, None] + np.cumsum([reward, gap], 1, float)
        totals = running[:, -1]
        wanted = np.isin((chunk.start + chunk.length)[: chunk.size], records)
        if wanted.any():
            recorded.append(
                [column[wanted] for column in (*running, *position, policy) if column is not None]
            )
        on_progress(int(chunk.length.sum()) * len(seeds))
    columns = [np.concatenate(column).swapaxes(0, 1) for column in zip(*recorded, strict=True)]
    if not keep_policies:
        columns.append(np.asarray(runs.policy))
    return History(*(column[: len(seeds)] for column in columns))
