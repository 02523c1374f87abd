"""Running a value prior as a density on unconstrained coordinates, and reading a model's sites."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from induct.inference.tracing import HANDLER_LOCK, Site, Sites
from induct.mdp.space import PairValues
from induct.models.linked import Given, ValuePrior, as_q

# The continuous sites of a value prior, mapped to the real line.
Position = dict[str, Array]


def random_sites(sites: Sites, excluding: str = "") -> list[Site]:
    """The sample sites, which include factors, without the one named `excluding`."""
    return [site for name, site in sites.items() if site["type"] == "sample" and name != excluding]


def declares_independent_rows(sites: Sites, shape: tuple[int, ...]) -> bool:
    """Whether the rows are independent, which a batch shape of (states, actions) declares."""
    shapes = [site["fn"].batch_shape for site in random_sites(sites)]
    return bool(shapes) and all(found == shape for found in shapes)


def _is_continuous(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"] and not site["fn"].is_discrete


class PriorRun(NamedTuple):
    """One run of a value prior.

    Attributes:
        q: The Q that it returned.
        position: Its continuous sites, unconstrained.
        log_density: The log density of `position`, with the Jacobian of the constraints.
        log_factor: The sum of its factors and observed sites. Drawing from the model ignores
            these, so they count with the likelihood.
    """

    q: PairValues
    position: Position
    log_density: Float[Array, ""]
    log_factor: Float[Array, ""]


def trace_prior(
    key: PRNGKeyArray, value: ValuePrior, given: Given, position: Position | None = None
) -> tuple[Sites, PairValues]:
    """The value prior's sites and its Q, with the continuous sites at `position` if that is given."""

    def constrained(site: Site) -> Array | None:
        if position is None or not _is_continuous(site):
            return None
        return jnp.asarray(biject_to(site["fn"].support)(position[site["name"]]))

    # Seeded first, so that a site gets the same key whether or not those before it are substituted.
    with HANDLER_LOCK, handlers.trace() as sites, handlers.substitute(substitute_fn=constrained):
        drawn = handlers.seed(value, key)(given)
    return sites, as_q(given, drawn)


def run_prior(
    key: PRNGKeyArray, value: ValuePrior, given: Given, position: Position | None = None
) -> PriorRun:
    """Run the value prior at `position`, or at a new draw. `key` decides all that is not continuous."""
    sites, q = trace_prior(key, value, given, position)
    coordinates, log_density, log_factor = {}, jnp.zeros(()), jnp.zeros(())
    for site in random_sites(sites):
        name, distribution, drawn = site["name"], site["fn"], site["value"]
        if site["is_observed"]:
            log_factor += distribution.log_prob(drawn).sum()
        elif _is_continuous(site):
            transform = biject_to(distribution.support)
            unconstrained = transform.inv(drawn) if position is None else position[name]
            coordinates[name] = jnp.asarray(unconstrained, float)
            log_density += distribution.log_prob(drawn).sum()
            log_density += jnp.sum(transform.log_abs_det_jacobian(unconstrained, drawn))
    return PriorRun(q, coordinates, log_density, log_factor)


def uses_key(value: ValuePrior, given: Given) -> bool:
    """Whether the prior has randomness besides its continuous sites."""
    with HANDLER_LOCK, _KeyRequestRecorder() as recorder:
        sites, _ = trace_prior(jax.random.key(0), value, given)
    return recorder.key_requested or any(
        not site["is_observed"] and not _is_continuous(site) for site in random_sites(sites)
    )


class _KeyRequestRecorder(handlers.Messenger):
    """Records whether the model calls `numpyro.prng_key`, which leaves no site in a trace."""

    key_requested = False

    def __enter__(self) -> "_KeyRequestRecorder":
        super().__enter__()
        return self

    def process_message(self, msg: Site) -> None:
        self.key_requested |= msg["type"] == "prng_key"
