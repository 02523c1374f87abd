"""How far does the value move if the prior, or the likelihood, is raised to a power?"""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, Predictive

from induct.beliefs.belief import Belief, EncodedBelief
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
from induct.models.likelihoods import REWARDS_SITE, TRANSITIONS_SITE

# ArviZ's threshold, from Kallioinen, Paananen, Bürkner and Vehtari.
MAX_SENSITIVITY = 0.05
# A sensitivity over the threshold warns only if it is over this multiple of its Monte Carlo noise.
MIN_SIGNAL_TO_NOISE = 3
# The noise is the mean of this many sensitivities, each of which costs a call to ArviZ.
NOISE_SHUFFLES = 10
# The most outcomes (s, a, s') whose joint density still gives usable importance weights.
MAX_SCALED_OUTCOMES = 2048
# NUTS draws from a prior that is not conjugate. Its target is above NumPyro's default of 0.8, which
# trades speed for fewer divergences.
NUTS_WARMUP = 500
NUTS_TARGET_ACCEPT_PROB = 0.9

# The values of a NumPyro model's sample sites by name, with any draws first.
Sites = dict[str, Array]


def check_power_scaling(posterior: Any, belief: Belief, *, draws: int = 16_000) -> Finding:
    """Measure how the start value responds to a slightly stronger or weaker prior, or likelihood.

    Posterior draws are reweighted as if the prior, or the likelihood, were raised to a power near 1.
    The sensitivity is the rate at which the start value's distribution then moves. It is ArviZ's
    `psense`, from Kallioinen, Paananen, Bürkner and Vehtari, "Detecting and diagnosing prior and
    likelihood sensitivity with power-scaling". Sensitivity to both suggests that the prior and the
    log conflict. Sensitivity to the prior alone suggests that the log says little.

    It warns if the sensitivity to the prior is 0.05 or more, and over three times its Monte Carlo
    noise. The logging policy and the first states are held at their frequencies.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`.
        belief: The belief that it came from.
        draws: The number of fresh posterior draws, at least 100. More draws lower the noise.

    Returns:
        A finding whose table has both sensitivities and the noise. `passed` is None if the prior's
            is over the threshold but within the noise. Its `data` is a DataTree of the draws, with
            ArviZ's groups `posterior`, `log_prior` and `log_likelihood`.

    Raises:
        ValueError: If the prior has no usable density (the default prior has none), the MDP has
            over 2,048 outcomes (s, a, s'), or the result is not of this belief.
        InferenceError: If NUTS diverges.
    """
    context = ResultContext.of(posterior, belief)
    spec = context.spec(validation.whole("draws", draws, 100, 100_000), padded=False)
    encoded, remedy = spec.encoded, "Use check_prior_share or check_sensitivity."
    if not encoded.prior.has_density:
        raise ValueError(
            "Power scaling needs the prior's density at each draw, and the hierarchical prior on "
            f"transitions is drawn without one. {remedy}"
        )
    if encoded.space.n_pairs * encoded.space.n_states > MAX_SCALED_OUTCOMES:
        raise ValueError(
            f"Power scaling is all noise on over {MAX_SCALED_OUTCOMES:,} outcomes (s, a, s'). {remedy}"
        )
    with jax.enable_x64(True):
        query = context.query(spec, as_known=True, all_rows=True)
        tree = _draw_with_densities(jax.random.key(spec.seed), encoded, query, spec.draws)
    return _finding(tree, spec.seed)


def _draw_with_densities(
    key: PRNGKeyArray, encoded: EncodedBelief, query: Query, draws: int
) -> xr.DataTree:
    """Draws of the start value, with ArviZ's groups `log_prior` and `log_likelihood`."""
    prior, space, stats = encoded.prior, encoded.space, encoded.stats
    draw_sites = _draw_by_guide if prior.conjugate else _draw_by_nuts
    sites = draw_sites(key, prior, space, stats, draws)
    start_value, log_prior, log_likelihood = jax.device_get(
        _value_and_densities(key, sites, prior, space, stats, query)
    )

    def as_one_chain(name: str, values: Float[np.ndarray, "draws"]) -> xr.Dataset:
        coords = {"chain": [0], "draw": np.arange(draws)}
        return xr.Dataset({name: (("chain", "draw"), values[None])}, coords)

    return xr.DataTree.from_dict(
        {
            "posterior": as_one_chain("start_value", start_value),
            "log_prior": as_one_chain("mdp", log_prior),
            "log_likelihood": as_one_chain("log", log_likelihood),
        }
    )


@partial(jax.jit, static_argnames="draws")
def _draw_by_guide(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, stats: SufficientStats, draws: int
) -> Sites:
    """Independent posterior draws under a conjugate prior, whose guide is its exact posterior."""
    with HANDLER_LOCK:
        return Predictive(prior.guide, num_samples=draws)(key, space, stats)


def _draw_by_nuts(
    key: PRNGKeyArray, prior: MDPPrior, space: Space, stats: SufficientStats, draws: int
) -> Sites:
    kernel = NUTS(partial(prior.model, space, stats), target_accept_prob=NUTS_TARGET_ACCEPT_PROB)
    sampler = MCMC(kernel, num_warmup=NUTS_WARMUP, num_samples=draws, progress_bar=False)
    with HANDLER_LOCK:
        sampler.run(key)
    diverged = sampler.get_extra_fields()["diverging"]
    require_no_divergence(Divergences(diverged.sum(), jnp.asarray(draws)))
    return sampler.get_samples()


@jax.jit
def _value_and_densities(
    key: PRNGKeyArray,
    drawn: Sites,
    prior: MDPPrior,
    space: Space,
    stats: SufficientStats,
    query: Query,
) -> tuple[Float[Array, "draws"], Float[Array, "draws"], Float[Array, "draws"]]:
    """The start value, log prior and log likelihood of each draw."""

    def of_one_draw(sites: Sites) -> tuple[Array, Array, Array]:
        trace = trace_model(handlers.substitute(prior.model, sites), space, stats)
        log_prior = log_likelihood = jnp.zeros(())
        for site in trace.values():
            if site["type"] != "sample":
                continue
            log_density = site["fn"].log_prob(site["value"]).sum()
            if site["name"] in (TRANSITIONS_SITE, REWARDS_SITE):
                log_likelihood += log_density
            else:
                log_prior += log_density
        transition, reward = trace["transition"]["value"], trace["reward_mean"]["value"]
        return start_value_in(key, transition, reward, query), log_prior, log_likelihood

    return jax.lax.map(of_one_draw, drawn)


def _sensitivity(tree: xr.DataTree, group: str) -> float:
    """ArviZ's sensitivity of the start value to a power of the "prior" or of the "likelihood"."""
    from arviz_stats import psense

    # No power changes a flat density or moves a known value, and ArviZ cannot fit a tail to
    # equal weights.
    variables = [*tree["posterior"].values(), *tree[f"log_{group}"].values()]
    if any(np.ptp(variable.values) < 1e-9 for variable in variables):
        return 0.0
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # Within ArviZ.
        return float(psense(tree, group=group)["start_value"])


def _monte_carlo_noise(tree: xr.DataTree, seed: int) -> float:
    """The sensitivity to the prior that noisy weights alone give.

    A density of many parameters makes noisy weights. Shuffling it among the draws keeps that noise,
    and breaks any tie to the value.
    """
    rng, log_prior = np.random.default_rng(seed), tree["log_prior"]["mdp"].values[0]
    shuffled, by_chance = tree.copy(deep=True), []
    for _ in range(NOISE_SHUFFLES):
        shuffled["log_prior"]["mdp"].values[0] = rng.permutation(log_prior)
        by_chance.append(_sensitivity(shuffled, "prior"))
    return float(np.mean(by_chance))


def _finding(tree: xr.DataTree, seed: int) -> Finding:
    to_prior, to_likelihood = _sensitivity(tree, "prior"), _sensitivity(tree, "likelihood")
    noise = _monte_carlo_noise(tree, seed)
    passed: bool | None
    if to_prior < MAX_SENSITIVITY:
        passed, meaning = True, "The value is not sensitive to the strength of the prior"
    elif not to_prior > MIN_SIGNAL_TO_NOISE * noise:
        passed, meaning = None, "It takes more draws to tell"
    elif to_likelihood >= MAX_SENSITIVITY:
        passed, meaning = False, "The prior and the log pull against each other"
    else:
        passed, meaning = False, "The prior outweighs the log"
    sentence = (
        f"{meaning}: the sensitivity is {to_prior:.3f} to the prior and {to_likelihood:.3f} to the "
        f"likelihood, against a threshold of {MAX_SENSITIVITY}."
    )
    table = pd.DataFrame(
        {"sensitivity": [to_prior, to_likelihood, noise]},
        pd.Index(["prior", "likelihood", "Monte Carlo noise"], name="scaled"),
    )
    return Finding("power scaling", passed, sentence, table, partial(_plot, table), tree)


def _plot(table: pd.DataFrame) -> Figure:
    """The two sensitivities and the noise as bars, against the threshold."""
    figure, (axes,) = canvas.panels(height=2.2)
    axes.barh(
        range(len(table)), table["sensitivity"], color=[canvas.BLUE, canvas.BLUE, canvas.GREY]
    )
    canvas.label_rows(axes, table.index)
    threshold = axes.axvline(MAX_SENSITIVITY, color=canvas.RED, linestyle=":")
    canvas.legend(axes, [(threshold, "threshold")])
    axes.set_xlabel("sensitivity of the start value")
    canvas.title(axes, "Power scaling")
    return figure
