"""P(D | V) of Eq. 8: the likelihood with the MDP integrated out, and the MDP given V and the data.

`SampledLikelihood` is Method 2, `ReweightedLikelihood` is Method 3, and `CollapsedLikelihood` is the
closed form of both. Where a link's rows are independent each is averaged on its own, which has far
less variance.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpyro import handlers

from induct.inference.tracing import Sites, base_distribution, trace_model
from induct.inference.value_model.dirichlet_multinomial import log_constant, log_evidence, per_row
from induct.inference.value_model.prior_sites import random_sites
from induct.inference.weights import effective_size, pick
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import PairValues, StateValues, TransitionArray
from induct.models.distributions import SupportDirichlet
from induct.models.likelihoods import transition_log_likelihood
from induct.models.linked import Given, Link, ValueModel

# One number for each row, or a single one where the rows are not independent.
Blocks = Float[Array, "#states #actions"]


# Posterior draws of the expected rewards.
RewardDraws = Float[Array, "draws states actions"]


class LinkedMDP(NamedTuple):
    """An MDP, and the effective number of draws that its rows were on average picked from."""

    transition: TransitionArray
    reward: PairValues
    ess: Float[Array, ""]


class MarginalLikelihood(Protocol):
    @property
    def noisy(self) -> bool:
        """Whether `log_likelihood` depends on its key. `draw` must then get that same key."""
        ...

    @property
    def n(self) -> int:
        """The MDPs behind one likelihood."""
        ...

    def log_likelihood(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> Blocks: ...

    def draw(self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues) -> LinkedMDP: ...


class LikelihoodBuilder(Protocol):
    """How a method estimates P(D | V). It is all that tells Method 2 from Method 3."""

    def __call__(
        self,
        key: PRNGKeyArray,
        model: ValueModel,
        given: Given,
        rewards: RewardDraws,
        printed: bool,
    ) -> MarginalLikelihood:
        """Choose the estimator for a link, or raise `ValueError` if the method cannot use the link.

        Args:
            key: The random key.
            model: The link and its settings.
            given: The sizes, the scales and the data.
            rewards: Posterior draws of the expected rewards.
            printed: Average over whole MDPs as Algorithm 2 prints it, even if there is a better way.
        """
        ...


def trace_link(link: Link, key: PRNGKeyArray, *arguments: Any, **fixed: Array) -> Sites:
    model = handlers.seed(handlers.substitute(link, fixed), key)
    sites = trace_model(model, *arguments)
    return {name: site | {"value": jnp.asarray(site["value"])} for name, site in sites.items()}


def dirichlet_posterior(alpha: TransitionArray, given: Given) -> SupportDirichlet:
    return SupportDirichlet(alpha + given.stats.dense_counts(given.space))


@pytree
class CollapsedLikelihood:
    """A Dirichlet link is conjugate, so both integrals of Eq. 8 are Dirichlet-multinomial."""

    link: Link
    noisy, n = False, 1

    def _alpha(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> TransitionArray:
        sites = trace_link(self.link, key, given, q, v, transition=given.full_floor())
        alpha = base_distribution(sites["transition"]["fn"]).concentration
        return jnp.where(given.full_floor() > 0, alpha, 0)

    def log_likelihood(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> Blocks:
        return log_evidence(self._alpha(key, given, q, v), given)

    def draw(self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues) -> LinkedMDP:
        assert given.reward is not None
        transition = dirichlet_posterior(self._alpha(key, given, q, v), given).sample(key)
        return LinkedMDP(transition, given.reward, jnp.asarray(jnp.inf))


class RewardsSeen(NamedTuple):
    """What the data say of each expected reward, as a Gaussian."""

    mean: PairValues
    variance: PairValues
    visited: Bool[Array, "states actions"]

    @classmethod
    def of(
        cls, given: Given, rewards: Float[Array, "draws states actions"], noise: Any
    ) -> "RewardsSeen":
        n, mean, _ = (x.reshape(given.shape) for x in given.stats.rewards.pooled(given.stats.pairs))
        if noise is None:
            return cls(rewards.mean(0), rewards.var(0) + (1e-3 * given.unit) ** 2, n > 0)
        return cls(mean, noise**2 / jnp.maximum(n, 1), n > 0)


class _Candidate(NamedTuple):
    """A draw of T, its log weight, and the mean and sd of the rewards given it and the data."""

    log_weight: PairValues
    transition: TransitionArray
    reward: PairValues
    reward_sd: PairValues


@pytree
class _Averaged:
    link: Link
    seen: RewardsSeen
    rows_independent: bool = static()

    def candidates(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> _Candidate:
        raise NotImplementedError

    def _candidate(self, sites: Sites, log_weight: PairValues, given: Given) -> _Candidate:
        """A Gaussian `reward_mean` is conjugate to the rewards seen, so it is integrated exactly."""
        assert given.reward is not None
        transition, zeros = sites["transition"]["value"], jnp.zeros(given.shape)
        if (site := sites.get("reward_mean")) is None:
            return _Candidate(log_weight, transition, given.reward, zeros)
        mean, variance = zeros + site["value"], zeros
        if isinstance(law := base_distribution(site.get("fn")), dist.Normal):
            mean, variance = zeros + law.loc, zeros + law.scale**2
        total, visited = variance + self.seen.variance, self.seen.visited
        log_weight += jnp.where(visited, norm.logpdf(self.seen.mean, mean, jnp.sqrt(total)), 0)
        gain = visited * variance / total
        mean += gain * (self.seen.mean - mean)
        return _Candidate(log_weight, transition, mean, jnp.sqrt((1 - gain) * variance))

    def _blocks(self, log_weight: Float[Array, "mdps states actions"]) -> Array:
        return log_weight if self.rows_independent else log_weight.sum((1, 2), keepdims=True)

    def log_likelihood(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> Blocks:
        blocks = self._blocks(self.candidates(key, given, q, v).log_weight)
        return logsumexp(blocks, 0) - jnp.log(len(blocks))

    def draw(self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues) -> LinkedMDP:
        candidates = self.candidates(key, given, q, v)
        blocks = self._blocks(candidates.log_weight)
        # A key of its own: those of `split` are the candidates'.
        own = jax.random.fold_in(key, 2**31 - 1)
        chosen = pick(own, blocks, candidates)
        reward = chosen.reward + chosen.reward_sd * variates.normal(own, given.shape, 1)
        ess = effective_size(jnp.moveaxis(jax.nn.softmax(blocks, 0), 0, -1))
        ess = jnp.mean(jnp.broadcast_to(ess, given.shape), where=self.seen.visited)
        return LinkedMDP(chosen.transition, reward, ess)


@pytree
class SampledLikelihood(_Averaged):
    """Method 2: the mean likelihood of `n` MDPs drawn from the link."""

    n: int = static()
    noisy: bool = static()

    def candidates(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> _Candidate:
        if self.noisy:  # A sampler need not be differentiable.
            q, v = lax.stop_gradient((q, v))

        def one(key: PRNGKeyArray) -> _Candidate:
            sites = trace_link(self.link, key, given, q, v)
            seen = transition_log_likelihood(sites["transition"]["value"], given.stats)
            return self._candidate(sites, per_row(given, seen) - log_constant(given), given)

        return jax.vmap(one)(jax.random.split(key, self.n))


@pytree
class ReweightedLikelihood(_Averaged):
    """Method 3: the mean of link / reference, over draws from the reference's posterior.

    The reference is Dir(floor), so that the ratio is bounded for any link above the floor.
    """

    reference: Float[Array, "mdps states actions states"]
    noisy = False

    @property
    def n(self) -> int:
        return len(self.reference)

    def candidates(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> _Candidate:
        floor = given.full_floor()

        def one(transition: TransitionArray) -> _Candidate:
            sites = trace_link(self.link, key, given, q, v, transition=transition)
            log_ratio = -SupportDirichlet(floor).log_prob(transition)
            for site in random_sites(sites, but="reward_mean"):
                density = site["fn"].log_prob(site["value"])
                log_ratio += density if self.rows_independent else density.sum() / log_ratio.size
            return self._candidate(sites, log_ratio + log_evidence(floor, given), given)

        return jax.vmap(one)(self.reference)
