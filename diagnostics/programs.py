"""Checks that run the prior's NumPyro model itself: calibration and power scaling."""

import warnings
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats

from induct.diagnostics import canvas
from induct.diagnostics.findings import Finding
from induct.diagnostics.replicates import Steps, draw_successors
from induct.inference.direct import values_in
from induct.inference.errors import Divergences, require_no_divergence
from induct.inference.programs import ProgramPrior
from induct.inference.query import Query
from induct.inference.tracing import HANDLER_LOCK, trace_model
from induct.models.mdp import MDP
from induct.models.prior import BernoulliRewards, GaussianRewards, MDPPrior, ProductPrior, RewardLaw
from induct.models.space import Space
from induct.models.table import Table

Transition = Float[Array, "states actions states"]
Sites = dict[str, Array]
# The chance that a calibrated method fails the check.
FALSE_ALARM = 0.01
# ArviZ's threshold, from Kallioinen, Paananen, Bürkner and Vehtari.
SENSITIVE = 0.05


def _start_value(key: PRNGKeyArray, transition: Transition, reward: Array, query: Query) -> Array:
    """`reward` is by pair or by outcome, and the query has all rows."""
    mdp = MDP.from_arrays(transition, (transition * jnp.atleast_3d(reward)).sum(-1))
    return values_in(key, mdp, query, False).start_value[0]


@jax.jit
def draw_world(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, query: Query
) -> tuple[Transition, RewardLaw, Float[Array, ""]]:
    """An MDP from the NumPyro model, and not from the samplers under test; and its start value."""
    with HANDLER_LOCK, handlers.seed(rng_seed=key):
        transition, law = prior.program() if isinstance(prior, ProgramPrior) else (None, None)
        transition = prior.transitions.model(space) if transition is None else transition  # type: ignore[attr-defined]
        law = prior.rewards.model(space) if law is None else law  # type: ignore[attr-defined]
    return transition, law, _start_value(key, transition, law.mean, query)


def draw_steps(
    rng: np.random.Generator, transition: Transition, law: RewardLaw, pair: np.ndarray
) -> Steps:
    """New outcomes of the logged pairs."""
    after = draw_successors(rng, np.reshape(np.asarray(transition), (-1, len(transition))), pair)

    def at_steps(values: Array) -> np.ndarray:
        by_outcome = np.broadcast_to(np.atleast_3d(np.asarray(values)), transition.shape)
        return by_outcome.reshape(-1, len(transition))[pair, after]

    reward = at_steps(law.mean)
    if isinstance(law, GaussianRewards):
        reward = rng.normal(reward, at_steps(law.precision) ** -0.5)
    elif isinstance(law, BernoulliRewards):
        reward = (rng.random(len(pair)) < reward) * 1.0
    return Steps(pair, after, reward)


def rank_of(truth: float, draws: np.ndarray, rng: np.random.Generator) -> float:
    """Uniform on (0, 1) if the truth is one more draw. Ties are broken at random."""
    tied = np.isclose(draws, truth, rtol=1e-9, atol=0)
    return float(
        (((draws < truth) & ~tied).sum() + rng.random() * (tied.sum() + 1)) / (len(draws) + 1)
    )


def calibration(ranks: Float[np.ndarray, "simulations"], method: str) -> Finding:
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


@partial(jax.jit, static_argnames="draws")
def _by_guide(
    key: PRNGKeyArray, prior: ProductPrior, space: Space, table: Table, draws: int
) -> Sites:
    with HANDLER_LOCK:
        return Predictive(prior.guide, num_samples=draws)(key, space, table)


def _by_nuts(key: PRNGKeyArray, prior: MDPPrior, space: Space, table: Table, draws: int) -> Sites:
    kernel = NUTS(partial(prior.model, space, table), target_accept_prob=0.9)
    sampler = MCMC(kernel, num_warmup=500, num_samples=draws, progress_bar=False)
    with HANDLER_LOCK:
        sampler.run(key)
    diverged = sampler.get_extra_fields()["diverging"]
    require_no_divergence(Divergences(diverged.sum(), jnp.asarray(draws)))
    return sampler.get_samples()


@jax.jit
def _measured(
    key: PRNGKeyArray, drawn: Sites, prior: MDPPrior, space: Space, table: Table, query: Query
) -> tuple[Array, Array, Array]:
    """The start value, log prior and log likelihood of each draw."""

    def measure(sites: Sites) -> tuple[Array, Array, Array]:
        trace = trace_model(handlers.substitute(prior.model, sites), space, table)
        logs = [jnp.zeros(()), jnp.zeros(())]
        for site in trace.values():
            if site["type"] == "sample":
                logs[site["name"].endswith("_seen")] += site["fn"].log_prob(site["value"]).sum()
        transition, reward = (trace[name]["value"] for name in ("transition", "reward_mean"))
        return _start_value(key, transition, reward, query), logs[0], logs[1]

    return jax.lax.map(measure, drawn)


def with_densities(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, table: Table, query: Query, draws: int
) -> xr.DataTree:
    """Draws of the start value, with the groups `log_prior` and `log_likelihood` of ArviZ."""
    conjugate = isinstance(prior, ProductPrior) and not prior.warmup
    sites = (_by_guide if conjugate else _by_nuts)(key, prior, space, table, draws)
    measured = jax.device_get(_measured(key, sites, prior, space, table, query))
    names = {"posterior": "start_value", "log_prior": "mdp", "log_likelihood": "log"}
    coords = {"chain": [0], "draw": np.arange(draws)}
    return xr.DataTree.from_dict(
        {
            group: xr.Dataset({name: (("chain", "draw"), values[None])}, coords)
            for (group, name), values in zip(names.items(), measured, strict=True)
        }
    )


def power_scaling(tree: xr.DataTree, seed: int) -> Finding:
    from arviz_stats import psense

    def sensitivity(of: xr.DataTree, group: str) -> float:
        # A power of a flat density is the same density, and ArviZ cannot fit a tail to its weights.
        if any(
            np.ptp(x.values) < 1e-9 for g in ("posterior", f"log_{group}") for x in of[g].values()
        ):
            return 0.0
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # Within ArviZ.
            return float(psense(of, group=group)["start_value"])

    prior, likelihood = (sensitivity(tree, group) for group in ("prior", "likelihood"))
    log_prior = tree["log_prior"]["mdp"].values[0]
    # A density of many parameters makes noisy weights. Shuffled, they show what noise alone gives.
    rng, shuffled, by_chance = np.random.default_rng(seed), tree.copy(deep=True), []
    for _ in range(10):
        shuffled["log_prior"]["mdp"].values[0] = rng.permutation(log_prior)
        by_chance.append(sensitivity(shuffled, "prior"))
    noise = float(np.mean(by_chance))
    table = pd.DataFrame(
        {"sensitivity": [prior, likelihood, noise]},
        pd.Index(["prior", "likelihood", "Monte Carlo noise"], name="scaled"),
    )
    passed = True if prior < SENSITIVE else False if prior > 3 * noise else None
    meaning = {
        True: "The value is not sensitive to the strength of the prior",
        False: "The prior and the log pull against each other"
        if likelihood >= SENSITIVE
        else "The prior outweighs the log",
        None: "It takes more draws to tell",
    }
    sentence = (
        f"{meaning[passed]}: the sensitivity is {prior:.3f} to the prior and {likelihood:.3f} to the "
        f"likelihood, against a threshold of {SENSITIVE}."
    )

    def plot() -> Figure:
        figure, (axes,) = canvas.panels(height=2.2)
        axes.barh(range(3), table["sensitivity"], color=[canvas.BLUE, canvas.BLUE, "#bbbbbb"])
        canvas.name_rows(axes, table.index)
        canvas.legend(
            axes, [(axes.axvline(SENSITIVE, color=canvas.RED, linestyle=":"), "threshold")]
        )
        axes.set_xlabel("sensitivity of the start value")
        canvas.title(axes, "Power scaling")
        return figure

    return Finding("power scaling", passed, sentence, table, plot, tree)
