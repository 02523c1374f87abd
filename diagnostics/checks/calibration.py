"""Simulation-based calibration: are a method's intervals right on MDPs drawn from the prior?"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure
from numpyro import handlers
from scipy import stats

from induct.beliefs.belief import Belief, require_log
from induct.data import validation
from induct.data.log import Log
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.replicates import draw_successors, one_by_one
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import draws_of
from induct.inference.methods.method1 import start_value_in
from induct.inference.progress import progress_bar
from induct.inference.query import Query
from induct.inference.samplers.base import MDPPrior
from induct.inference.tracing import HANDLER_LOCK
from induct.mdp.space import Space, TransitionArray
from induct.mdp.steps import Steps
from induct.models.likelihoods import RewardLikelihood
from induct.priors.context import BuildContext
from induct.priors.prior import Prior

# The chance, at most, that a calibrated method fails the check. Its two tests get half each.
FALSE_ALARM_RATE = 0.01
# Each simulation draws a dense MDP, so this bounds the number of outcomes (s, a, s').
MAX_CALIBRATION_OUTCOMES = 2**18
# The central intervals whose coverage the table gives.
INTERVALS = (0.5, 0.8, 0.9, 0.95)
HISTOGRAM_BINS = 10

Ranks = Float[np.ndarray, "simulations"]


def check_calibration(
    posterior: Any,
    belief: Belief,
    *,
    simulations: int = 100,
    draws: int = 128,
    progress: bool = True,
) -> Finding:
    """Check by simulation that a result's method gives calibrated intervals under its prior.

    Each simulation draws an MDP from the prior, redraws the next states and rewards of the logged
    (state, action) pairs in it, and runs the method on that log. It then ranks the MDP's true start
    value among the method's draws. If the method samples the posterior, the ranks are uniform. This
    is simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

    It warns if Kolmogorov-Smirnov tests reject uniformity at level 0.01: one test of the ranks,
    which shows a bias, and one of their distance from the middle, which shows a wrong spread.

    The logging policy and the first states are held at their frequencies. The MDPs come from the
    prior on MDPs, so Methods 2 and 3 are judged under a prior that is not their own. The draws are
    not debiased, since this tests whether they are the posterior.

    Args:
        posterior: The result of `evaluate` or `compare`.
        belief: The belief that it came from.
        simulations: The number of MDPs, at least 10. The method runs once for each.
        draws: The number of posterior draws in each simulation.
        progress: Whether to show a progress bar in a terminal or a notebook.

    Returns:
        A finding whose table has the share of simulations in which each central interval held the
            true value. Its `data` is a DataTree with the ranks, as fractions, in the group `prior_sbc`.

    Raises:
        ValueError: If the result is a plan or is not of this belief, or if the MDP has over 262,144
            outcomes (s, a, s').
    """
    context = ResultContext.of(posterior, belief)
    context.require_evaluated()
    require_log(belief)
    simulations = validation.whole("simulations", simulations, 10, 100_000)
    if (outcomes := belief.n_states**2 * len(belief.actions)) > MAX_CALIBRATION_OUTCOMES:
        raise ValueError(
            f"Calibration draws whole MDPs, and these have {outcomes:,} outcomes (s, a, s'), over the "
            f"limit of {MAX_CALIBRATION_OUTCOMES:,}. Calibrate the same prior and method on a smaller problem."
        )
    ranks = _simulate_ranks(context, simulations, draws, progress)
    return _finding(ranks, context.tree.attrs["method"])


def _simulate_ranks(context: ResultContext, simulations: int, draws: int, progress: bool) -> Ranks:
    """The rank of the true start value among the method's draws, in each simulation."""
    spec, attrs = context.spec(draws, padded=False), context.tree.attrs
    encoded, rng = spec.encoded, np.random.default_rng(spec.seed)
    settings = context.known_policy_and_start | {
        "method": attrs["method"],
        "estimator": attrs.get("estimator"),
        "debias": False,
        "draws": spec.draws,
    }
    ranks, logged = [], _plain_steps(encoded.steps, rng)
    with jax.enable_x64(True), progress_bar(simulations, " simulations", progress) as advance:
        query = context.query(spec, as_known=True, all_rows=True)
        for key in jax.random.split(jax.random.key(spec.seed), simulations):
            transition, rewards, truth = _draw_from_prior(key, encoded.prior, encoded.space, query)
            steps = _redraw_outcomes(rng, transition, rewards, logged)
            simulated = _with_outcomes(context.belief, steps)
            result = context.evaluate(simulated, **settings, seed=int(rng.integers(2**32)))
            ranks.append(_rank(float(truth), draws_of(result, "start_value"), rng))
            advance(1)
    return np.array(ranks)


@jax.jit
def _draw_from_prior(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, query: Query
) -> tuple[TransitionArray, RewardLikelihood, Float[Array, ""]]:
    """An MDP and its start value. It comes from the NumPyro model, not from the samplers under test."""
    with HANDLER_LOCK, handlers.seed(rng_seed=key):
        transition, rewards = prior.run_model(space)
    return transition, rewards, start_value_in(key, transition, rewards.mean, query)


def _plain_steps(steps: Steps, rng: np.random.Generator) -> Steps:
    """The logged pairs, a row for each step. Simulated logs show every next state."""
    steps = steps if steps.count is None else one_by_one(steps, rng)
    return Steps(steps.pair, steps.next_state, steps.reward)


def _redraw_outcomes(
    rng: np.random.Generator, transition: TransitionArray, rewards: RewardLikelihood, logged: Steps
) -> Steps:
    """The logged pairs, with next states and rewards drawn from this MDP."""
    by_pair = np.asarray(transition).reshape(-1, len(transition))
    steps = logged._replace(next_state=draw_successors(rng, by_pair, logged.pair))
    return steps._replace(reward=rewards.simulate(rng, steps))


def _with_outcomes(belief: Belief, steps: Steps) -> Belief:
    """The belief with these outcomes in place of the logged ones, under the very same prior."""
    # The unlabelled end state, if there is one, comes after the labelled states.
    terminated = np.append(belief.ends.terminal, True)[steps.next_state]
    state, action = np.divmod(steps.pair, len(belief.actions))
    row, nowhere = np.arange(len(state)), np.zeros(len(state), bool)
    log = Log(
        belief.states,
        belief.actions,
        state,
        action,
        steps.reward,
        steps.next_state,
        row,
        terminated,
        nowhere,
        row,
    )
    ends = replace(belief.ends, log=log, steps=steps, doubtful=nowhere, starts=~nowhere)
    prior = _PriorAsBuilt(**belief.prior.parts(), belief=belief)
    return Belief(log=log, prior=prior, ends=ends, allowed=belief.allowed)


@dataclass(frozen=True, eq=False, repr=False)
class _PriorAsBuilt(Prior):
    """A belief's prior, fixed as it was built for that belief's log.

    A prior may take a scale from the log, such as the rewards' unit. Built again on a simulated
    log, it would not be the prior that the true MDP was drawn from.
    """

    belief: Any = None

    def parts(self) -> dict[str, Any]:
        return {name: part for name, part in super().parts().items() if name != "belief"}

    def build(self, context: BuildContext) -> MDPPrior:
        padded = context.space.n_states != self.belief.n_states
        return (self.belief.padded if padded else self.belief.unpadded).prior


def _rank(truth: float, draws: Float[np.ndarray, "draws"], rng: np.random.Generator) -> float:
    """The rank as a fraction, uniform on (0, 1) if the truth is one more draw. Ties break at random."""
    tied = np.isclose(draws, truth, rtol=1e-9, atol=0)
    below = ((draws < truth) & ~tied).sum()
    among_ties = rng.random() * (tied.sum() + 1)
    return float((below + among_ties) / (len(draws) + 1))


def _fold(ranks: Ranks) -> Ranks:
    """The probability of the narrowest central interval that holds the truth. It is uniform too."""
    return 2 * abs(ranks - 0.5)


def _finding(ranks: Ranks, method: str) -> Finding:
    folded = _fold(ranks)
    p_location, p_spread = (stats.kstest(x, "uniform").pvalue for x in (ranks, folded))
    # Bonferroni's correction for two tests.
    p_value = min(2 * min(p_location, p_spread), 1)
    passed = bool(p_value > FALSE_ALARM_RATE)
    if passed:
        outcome = "calibrated"
    elif p_location < p_spread:
        outcome = "biased"
    else:
        outcome = "too narrow" if folded.mean() > 0.5 else "too wide"
    sentence = (
        f"Method {method} is {outcome}: its 90% interval held the true value in "
        f"{(folded < 0.9).sum()} of {len(ranks)} MDPs drawn from the prior (test of uniform "
        f"ranks: p = {p_value:.2g})."
    )
    levels = np.array(INTERVALS)
    table = pd.DataFrame(
        {
            "covered": (folded[:, None] < levels).mean(0),
            "standard error": np.sqrt(levels * (1 - levels) / len(ranks)),
        },
        pd.Index(levels, name="interval"),
    )
    fractions = xr.Dataset({"start_value": (("chain", "draw"), ranks[None])})
    data = xr.DataTree.from_dict({"prior_sbc": fractions})
    return Finding("calibration", passed, sentence, table, partial(_plot, ranks, method), data)


def _plot(ranks: Ranks, method: str) -> Figure:
    """A histogram of the ranks, and the coverage of every central interval with the test's band."""
    n = len(ranks)
    figure, (left, right) = canvas.panels(2)
    left.hist(ranks, HISTOGRAM_BINS, range=(0, 1), color=canvas.BLUE, alpha=0.6)
    left.axhline(n / HISTOGRAM_BINS, color="black", linestyle=":")
    left.set(xlabel="rank of the truth among the draws", ylabel="simulations")
    canvas.title(left, f"Method {method}: the ranks should be flat")

    margin, diagonal = stats.kstwo.isf(FALSE_ALARM_RATE / 2, n), np.array([0, 1])
    right.fill_between(
        diagonal, diagonal - margin, diagonal + margin, color=canvas.LIGHT_GREY, linewidth=0
    )
    covered = np.arange(n + 2).clip(max=n) / n
    right.step([0, *np.sort(_fold(ranks)), 1], covered, where="post", color=canvas.BLUE)
    right.set(xlabel="central interval", ylabel="share covered", xlim=(0, 1), ylim=(0, 1.02))
    canvas.title(right, "Coverage should stay in the band")
    return figure
