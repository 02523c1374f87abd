"""What the posterior says of a planned policy, state by state."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from induct.agents.offline.base import PlanningProblem
from induct.inference.backward import backward_pass, follow
from induct.inference.chains import map_chain
from induct.inference.methods.method1 import CoupledInduction
from induct.inference.progress import Progress
from induct.inference.query import Query
from induct.inference.stages import mean_over_draws, occupancies_by_step
from induct.mdp.core import MDP, RowPolicy, greedy
from induct.mdp.kernels import RowValues, Values
from induct.mdp.solvers import policy_value
from induct.mdp.space import Space


class Advice(NamedTuple):
    """All of it is from the whole log, with the plan followed after the step in question.

    Attributes:
        probability_best: The chance that each choice has its state's highest Q.
        expected_gain: Each state's advantage of the plan over the logging policy, times how often the
            logging policy is there. By the performance difference lemma these sum to the gain.
        probability_gain: The chance that the advantage is positive.
    """

    probability_best: Float[np.ndarray, "#steps states actions"]
    expected_gain: Float[np.ndarray, "#steps states"]
    probability_gain: Float[np.ndarray, "#steps states"]


def advise(problem: PlanningProblem, planned: Query, draws: int, on_progress: Progress) -> Advice:
    """Judge the planned policy against the problem's logging policy, in this many posterior draws."""
    rows, arguments = planned.rows, (planned, problem.query, problem.choices)
    wins, gains, means = np.zeros(()), np.zeros(()), []
    for is_best, advantage in map_chain(
        problem.seed, 0, problem.posterior, rows, draws, _compare, arguments, on_progress
    ):
        wins, gains = wins + is_best.sum(-1), gains + (advantage > 0).sum(-1)
        means.append(advantage.mean(-1, dtype=np.float32))
    visits = jax.jit(occupancies_by_step, static_argnums=2)(
        problem.backup_model.mdp, problem.query, mean_over_draws
    )
    return Advice(
        probability_best=np.moveaxis(rows.to_pairs_numpy(wins.T / draws, 0), -1, 0),
        # The median of the batches' means, since at discount 1 a rare draw has a huge value.
        expected_gain=np.asarray(visits) * np.median(means, 0),
        probability_gain=gains / draws,
    )


def _compare(
    key: PRNGKeyArray, mdp: MDP, planned: Query, logged: Query, choices: Space
) -> tuple[Bool[Array, "#steps rows draws"], Float[Array, "#steps states draws"]]:
    """In each MDP, the choice with the highest Q, and the plan's advantage over the logging policy."""
    policy = planned.policy[..., None]

    def judge(q: RowValues, policy: RowPolicy) -> tuple[Bool[Array, "rows draws"], Values]:
        is_best = jax.vmap(partial(greedy, mdp.rows, choices), in_axes=1, out_axes=1)(q) > 0
        return is_best, mdp.average(policy - logged.policy[0][:, None], q)

    if planned.horizon is None:
        q = mdp.q_values(policy_value(mdp, policy[0], planned.discount), planned.discount)
        return jax.tree.map(lambda x: x[None], judge(q, policy[0]))
    induction = CoupledInduction(mdp, planned.discount)
    return backward_pass(
        key, induction, planned.horizon, follow(policy), lambda stage: judge(stage.q, stage.policy)
    )[1]
