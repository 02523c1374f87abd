"""Links P(μ | V): NumPyro models of the MDP given its values."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from induct.models import variates
from induct.models.alpha import best_concentration
from induct.models.distributions import Normal
from induct.models.linked import ByPair, ByState, Given, Transition
from induct.models.pytree import pytree, static
from induct.models.variates import Shape

# λ is this times n ** 1.5 in a row with n successors. With less, the posterior of the latent values
# splits into modes that SMC does not cross, and the evidence falls too.
PENALTY = 0.02


class SupportDirichlet(dist.Dirichlet):
    """A Dirichlet in which an entry of concentration 0 is outside the support.

    Draws from one key at nearby concentrations are near each other.
    """

    def __init__(self, concentration: Float[Array, "*batch columns"]) -> None:
        super().__init__(concentration, validate_args=False)

    def sample(self, key: PRNGKeyArray, sample_shape: Shape = ()) -> Float[Array, "..."]:  # type: ignore[override]
        shape = self.shape(sample_shape)
        # Flat, since XLA does not vectorise a short last axis.
        flat = jnp.broadcast_to(lax.stop_gradient(self.concentration), shape).ravel()
        return jax.nn.softmax(variates.log_gamma(key, flat, flat.shape).reshape(shape))

    def log_prob(self, value: Float[Array, "*batch columns"]) -> Float[Array, "*batch"]:  # type: ignore[override]
        alpha = jnp.where(self.concentration > 0, self.concentration, 1)
        logs = jnp.log(jnp.maximum(value, jnp.finfo(value.dtype).tiny))
        normaliser = gammaln(alpha).sum(-1) - gammaln(jnp.sum(self.concentration, -1))
        return ((alpha - 1) * logs).sum(-1) - normaliser


def at_floor(given: Given) -> Transition:
    return jnp.broadcast_to(given.floor, (*given.shape, given.n_states))


@pytree
class Alpha:
    """Eq. 12: T ~ Dir(α*). `penalty` is λ in units of the variance of γV."""

    penalty: ArrayLike | None = None

    def concentration(self, given: Given, q: ByPair, v: ByState) -> Transition:
        assert given.reward is not None
        floor = given.floor if given.floor.size == given.n_states else at_floor(given)
        floor = floor.reshape(-1, given.n_states)
        penalty = PENALTY * (floor > 0).sum(-1) ** 1.5 if self.penalty is None else self.penalty
        centre = v.mean()
        spread = jnp.sqrt(v.var() + (1e-6 * given.unit) ** 2)
        target = ((q - given.reward) / given.discount - centre) / spread
        alpha = best_concentration(target.ravel(), (v - centre) / spread, floor, penalty)
        return alpha.reshape(*given.shape, -1)

    def __call__(self, given: Given, q: ByPair, v: ByState) -> None:
        numpyro.sample("transition", SupportDirichlet(self.concentration(given, q, v)))


@pytree
class Residual:
    """T ~ Dir(floor), and the expected reward ~ N(Q - γ T V, sd²).

    With `empirical`, T is the observed frequencies: under a Gaussian process prior that is GPTD.
    """

    sd: ArrayLike | None = None
    empirical: bool = static(default=False)

    def __call__(self, given: Given, q: ByPair, v: ByState) -> None:
        if self.empirical:
            counts = given.table.dense_counts(given.space)
            mass = jnp.where(counts.any(-1, keepdims=True), counts, given.floor)
            transition = numpyro.deterministic("transition", mass / mass.sum(-1, keepdims=True))
        else:
            transition = numpyro.sample("transition", SupportDirichlet(at_floor(given)))
        future = jnp.matmul(jnp.asarray(transition), v, precision=lax.Precision.HIGHEST)
        sd = 0.1 * given.unit if self.sd is None else self.sd
        numpyro.sample("reward_mean", Normal(q - given.discount * future, sd, validate_args=False))
