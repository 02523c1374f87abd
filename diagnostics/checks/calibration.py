"""Simulation-based calibration (Talts and others, 2018): are the intervals right on MDPs from the prior?"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure
from numpyro import handlers
from scipy import stats

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.replicates import draw_successors
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import draws_of
from induct.inference.methods.method1 import start_value_in
from induct.inference.progress import progress_bar
from induct.inference.query import Query
from induct.inference.samplers.base import MDPPrior
from induct.inference.tracing import HANDLER_LOCK
from induct.mdp.space import Space, TransitionArray
from induct.mdp.stats import Steps
from induct.models.likelihoods import RewardLikelihood
from induct.priors.context import BuildContext
from induct.priors.prior import Prior

# The chance that a calibrated method fails the check.
FALSE_ALARM = 0.01

# The most outcomes (s, a, s') for which whole MDPs are drawn from the NumPyro model.
MAX_CALIBRATION_OUTCOMES = 2**18


def check_calibration(
    posterior: Any,
    belief: Belief,
    *,
    simulations: int = 100,
    draws: int = 128,
    progress: bool = True,
) -> Finding:
    """Simulation-based calibration of a result's prior and method.

    Each simulation draws an MDP from the prior, redraws the outcomes of the log's states and actions
    in it, and ranks its true start value among the method's draws.
    """
    context = ResultContext.of(posterior, belief)
    context.require_evaluated()
    n = validation.whole("simulations", simulations, 10, 100_000)
    if (outcomes := belief.n_states**2 * len(belief.actions)) > MAX_CALIBRATION_OUTCOMES:
        raise ValueError(
            f"Calibration draws whole MDPs, and these have {outcomes:,} outcomes (s, a, s'), over the "
            f"limit of {MAX_CALIBRATION_OUTCOMES:,}. Calibrate the same prior and method on a smaller problem."
        )
    spec, attrs = context.spec(draws, padded=False), context.tree.attrs
    encoded, rng, ranks = spec.encoded, np.random.default_rng(spec.seed), []
    settings = context.known_policy_and_start | {
        "method": attrs["method"],
        "estimator": attrs.get("estimator"),
    }
    with jax.enable_x64(True), progress_bar(n, " simulations", progress) as advance:
        query = context.query(spec, as_known=True, all_rows=True)
        for key in jax.random.split(jax.random.key(spec.seed), n):
            transition, rewards, truth = _draw_from_prior(key, encoded.prior, encoded.space, query)
            simulated = _with_outcomes(
                belief, _simulate(rng, transition, rewards, encoded.log.steps())
            )
            tree = context.evaluate(
                simulated, **settings, draws=spec.draws, seed=int(rng.integers(2**32))
            )
            ranks.append(_rank(float(truth), draws_of(tree, "start_value"), rng))
            advance(1)
    return _finding(np.array(ranks), attrs["method"])


@jax.jit
def _draw_from_prior(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, query: Query
) -> tuple[TransitionArray, RewardLikelihood, Float[Array, ""]]:
    """An MDP from the NumPyro model, and not from the samplers under test; and its start value."""
    with HANDLER_LOCK, handlers.seed(rng_seed=key):
        transition, rewards = prior.run_model(space)
    return transition, rewards, start_value_in(key, transition, rewards.mean, query)


def _simulate(
    rng: np.random.Generator, transition: TransitionArray, rewards: RewardLikelihood, logged: Steps
) -> Steps:
    """The logged pairs, with new next states and rewards."""
    rows = np.asarray(transition).reshape(-1, len(transition))
    steps = logged._replace(next_state=draw_successors(rng, rows, logged.pair))
    return steps._replace(reward=rewards.simulate(rng, steps))


@dataclass(frozen=True, eq=False, repr=False)
class _PriorAsBuilt(Prior):
    """A belief's prior with whatever it took from that belief's log, such as the rewards' unit."""

    belief: Any = None

    def parts(self) -> dict[str, Any]:
        return {name: part for name, part in super().parts().items() if name != "belief"}

    def build(self, context: BuildContext) -> MDPPrior:
        padded = context.space.n_states != self.belief.n_states
        return (self.belief.padded if padded else self.belief.unpadded).prior


def _with_outcomes(belief: Belief, steps: Steps) -> Belief:
    """The belief with these outcomes in the place of the logged ones, under the very same prior."""
    terminated = np.append(belief.ends.terminal, True)[steps.next_state]
    log = replace(
        belief.unpadded.log, next_state=steps.next_state, reward=steps.reward, terminated=terminated
    )
    ends = replace(belief.ends, log=log, doubtful=np.zeros(len(log), bool))
    return Belief(log, _PriorAsBuilt(**belief.prior.parts(), belief=belief), ends, belief.allowed)


def _rank(truth: float, draws: np.ndarray, rng: np.random.Generator) -> float:
    """Uniform on (0, 1) if the truth is one more draw. Ties are broken at random."""
    tied = np.isclose(draws, truth, rtol=1e-9, atol=0)
    return float(
        (((draws < truth) & ~tied).sum() + rng.random() * (tied.sum() + 1)) / (len(draws) + 1)
    )


def _finding(ranks: Float[np.ndarray, "simulations"], method: str) -> Finding:
    """The ranks show a bias, and their distance from the middle a wrong spread."""
    folded, levels = 2 * abs(ranks - 0.5), np.array([0.5, 0.8, 0.9, 0.95])
    location, spread = (stats.kstest(x, "uniform").pvalue for x in (ranks, folded))
    passed = bool(min(location, spread) > FALSE_ALARM / 2)
    table = pd.DataFrame(
        {
            "covered": (folded[:, None] < levels).mean(0),
            "standard error": np.sqrt(levels * (1 - levels) / len(ranks)),
        },
        pd.Index(levels, name="interval"),
    )
    fault = "biased" if location < spread else "too narrow" if folded.mean() > 0.5 else "too wide"
    sentence = (
        f"Method {method} is {'calibrated' if passed else fault}: its 90% interval held the true "
        f"value in {(folded < 0.9).sum()} of {len(ranks)} MDPs drawn from the prior (test of uniform "
        f"ranks: p = {min(2 * min(location, spread), 1):.2g})."
    )

    def plot() -> Figure:
        figure, (left, right) = canvas.panels(2, 4.8)
        left.hist(ranks, 10, range=(0, 1), color=canvas.BLUE, alpha=0.6)
        left.axhline(len(ranks) / 10, color="black", linestyle=":")
        left.set(xlabel="rank of the truth among the draws", ylabel="simulations")
        canvas.title(left, f"Method {method}: the ranks should be flat")
        reach, ends = stats.kstwo.isf(FALSE_ALARM / 2, len(ranks)), np.array([0, 1])
        right.fill_between(ends, ends - reach, ends + reach, color="#dddddd", linewidth=0)
        covered = np.arange(len(ranks) + 2).clip(max=len(ranks)) / len(ranks)
        right.step([0, *np.sort(folded), 1], covered, where="post", color=canvas.BLUE)
        right.set(xlabel="central interval", ylabel="share covered", xlim=(0, 1), ylim=(0, 1.02))
        canvas.title(right, "Coverage should stay in the band")
        return figure

    fractions = xr.Dataset({"start_value": (("chain", "draw"), ranks[None])})
    data = xr.DataTree.from_dict({"prior_sbc": fractions})
    return Finding("calibration", passed, sentence, table, plot, data)
