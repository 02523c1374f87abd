"""Reading the sites of a NumPyro model that is a value prior or a link."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from induct.inference.tracing import HANDLER_LOCK, Sites
from induct.mdp.space import PairValues
from induct.models.linked import Given, ValuePrior, as_q

# The continuous sites of a value prior, mapped to the real line.
Position = dict[str, Array]


def random_sites(sites: Sites, but: str = "") -> list[dict[str, Any]]:
    """The sample sites, which include factors."""
    return [site for name, site in sites.items() if site["type"] == "sample" and name != but]


def declares_independent_rows(sites: Sites, shape: tuple[int, ...]) -> bool:
    """Whether the rows are independent, which a batch shape of (states, actions) declares."""
    shapes = [site["fn"].batch_shape for site in random_sites(sites)]
    return bool(shapes) and all(found == shape for found in shapes)


def _is_continuous(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"] and not site["fn"].is_discrete


class PriorRun(NamedTuple):
    """Q, the log density of the position, and the sum of the model's factors."""

    q: PairValues
    position: Position
    log_density: Float[Array, ""]
    log_factor: Float[Array, ""]


def trace_prior(
    key: PRNGKeyArray, value: ValuePrior, given: Given, position: Position | None = None
) -> tuple[Sites, PairValues]:
    def placed(site: dict[str, Any]) -> Array | None:
        if position is None or not _is_continuous(site):
            return None
        return jnp.asarray(biject_to(site["fn"].support)(position[site["name"]]))

    # Seeded first, so that a site gets the same key whether or not those before it are placed.
    with HANDLER_LOCK, handlers.trace() as sites, handlers.substitute(substitute_fn=placed):
        drawn = handlers.seed(value, key)(given)
    return sites, as_q(given, drawn)


def run_prior(
    key: PRNGKeyArray, value: ValuePrior, given: Given, position: Position | None = None
) -> PriorRun:
    """The prior at `position`, or at a new draw. The key decides all that is not continuous."""
    sites, q = trace_prior(key, value, given, position)
    found, log_density, log_factor = {}, jnp.zeros(()), jnp.zeros(())
    for site in random_sites(sites):
        name, law, drawn = site["name"], site["fn"], site["value"]
        if site["is_observed"]:
            log_factor += law.log_prob(drawn).sum()
        elif _is_continuous(site):
            transform = biject_to(law.support)
            free = transform.inv(drawn) if position is None else position[name]
            found[name] = jnp.asarray(free, float)
            log_density += law.log_prob(drawn).sum()
            log_density += jnp.sum(transform.log_abs_det_jacobian(free, drawn))
    return PriorRun(q, found, log_density, log_factor)


def uses_key(value: ValuePrior, given: Given) -> bool:
    """Whether the prior has randomness besides its continuous sites."""
    with HANDLER_LOCK, _KeyWatch() as watch:
        sites, _ = trace_prior(jax.random.key(0), value, given)
    return watch.asked or any(
        not site["is_observed"] and not _is_continuous(site) for site in random_sites(sites)
    )


class _KeyWatch(handlers.Messenger):
    asked = False

    def __enter__(self) -> "_KeyWatch":
        super().__enter__()
        return self

    def process_message(self, msg: dict[str, Any]) -> None:
        self.asked |= msg["type"] == "prng_key"
