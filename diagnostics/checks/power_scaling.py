"""How far does the value move if the prior, or the likelihood, is raised to a power?"""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, Predictive

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.diagnostics.findings import Finding
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.inference.errors import Divergences, require_no_divergence
from induct.inference.methods.method1 import start_value_in
from induct.inference.query import Query
from induct.inference.samplers.base import MDPPrior
from induct.inference.tracing import HANDLER_LOCK, trace_model
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats

# ArviZ's threshold, from Kallioinen, Paananen, Bürkner and Vehtari.
SENSITIVE = 0.05

# The most outcomes whose joint density still gives usable weights.
MAX_SCALED_OUTCOMES = 2048
SiteDraws = dict[str, Array]


def check_power_scaling(posterior: Any, belief: Belief, *, draws: int = 16_000) -> Finding:
    """ArviZ's sensitivity of the start value to raising the prior, or the likelihood, to a power."""
    context = ResultContext.of(posterior, belief)
    spec = context.spec(validation.whole("draws", draws, 100, 100_000), padded=False)
    encoded, instead = spec.encoded, "Use check_prior_share or check_sensitivity."
    if not encoded.prior.has_density:
        raise ValueError(
            "Power scaling needs the prior's density at each draw, and the hierarchical prior on "
            f"transitions is drawn without one. {instead}"
        )
    if encoded.space.n_pairs * encoded.space.n_states > MAX_SCALED_OUTCOMES:
        raise ValueError(
            f"Power scaling is all noise on over {MAX_SCALED_OUTCOMES:,} outcomes (s, a, s'). {instead}"
        )
    with jax.enable_x64(True):
        query, key = context.query(spec, as_known=True, all_rows=True), jax.random.key(spec.seed)
        tree = _draws_with_densities(
            key, encoded.prior, encoded.space, encoded.stats, query, spec.draws
        )
    return _finding(tree, spec.seed)


@partial(jax.jit, static_argnames="draws")
def _by_guide(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, stats: SufficientStats, draws: int
) -> SiteDraws:
    with HANDLER_LOCK:
        return Predictive(prior.guide, num_samples=draws)(key, space, stats)


def _by_nuts(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, stats: SufficientStats, draws: int
) -> SiteDraws:
    kernel = NUTS(partial(prior.model, space, stats), target_accept_prob=0.9)
    sampler = MCMC(kernel, num_warmup=500, num_samples=draws, progress_bar=False)
    with HANDLER_LOCK:
        sampler.run(key)
    diverged = sampler.get_extra_fields()["diverging"]
    require_no_divergence(Divergences(diverged.sum(), jnp.asarray(draws)))
    return sampler.get_samples()


@jax.jit
def _measured(
    key: PRNGKeyArray,
    drawn: SiteDraws,
    prior: MDPPrior,
    space: Space,
    stats: SufficientStats,
    query: Query,
) -> tuple[Array, Array, Array]:
    """The start value, log prior and log likelihood of each draw."""

    def measure(sites: SiteDraws) -> tuple[Array, Array, Array]:
        trace = trace_model(handlers.substitute(prior.model, sites), space, stats)
        logs = [jnp.zeros(()), jnp.zeros(())]
        for site in trace.values():
            if site["type"] == "sample":
                logs[site["name"].endswith("_seen")] += site["fn"].log_prob(site["value"]).sum()
        transition, reward = (trace[name]["value"] for name in ("transition", "reward_mean"))
        return start_value_in(key, transition, reward, query), logs[0], logs[1]

    return jax.lax.map(measure, drawn)


def _draws_with_densities(
    key: PRNGKeyArray,
    prior: MDPPrior,
    space: Space,
    stats: SufficientStats,
    query: Query,
    draws: int,
) -> xr.DataTree:
    """Draws of the start value, with the groups `log_prior` and `log_likelihood` of ArviZ."""
    sites = (_by_nuts if prior.warmup else _by_guide)(key, prior, space, stats, draws)
    measured = jax.device_get(_measured(key, sites, prior, space, stats, query))
    names = {"posterior": "start_value", "log_prior": "mdp", "log_likelihood": "log"}
    coords = {"chain": [0], "draw": np.arange(draws)}
    return xr.DataTree.from_dict(
        {
            group: xr.Dataset({name: (("chain", "draw"), values[None])}, coords)
            for (group, name), values in zip(names.items(), measured, strict=True)
        }
    )


def _finding(tree: xr.DataTree, seed: int) -> Finding:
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
