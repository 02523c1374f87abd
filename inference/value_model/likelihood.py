"""The likelihood of values with the MDP integrated out (Eq. 8), and the MDP's own posterior.

    P(D | V) = ∫ P(D | μ) dP(μ | V),      P(μ | V, D) ∝ P(D | μ) P(μ | V)

`SampledLikelihood` is Method 2's estimator, `ReweightedLikelihood` is Method 3's, and
`CollapsedLikelihood` is the closed form of both. Where a link's rows are independent each is
averaged on its own, which has far less variance.
"""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray
from numpyro import handlers

from induct.inference.tracing import Sites, base_distribution, trace_model
from induct.inference.value_model.dirichlet_multinomial import (
    log_constant,
    log_evidence,
    sample_dirichlet_posterior,
    sum_by_row,
)
from induct.inference.value_model.prior_sites import random_sites
from induct.inference.weights import effective_size, sample_candidate
from induct.mdp.numerics import variates
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.space import PairValues, StateValues, TransitionArray
from induct.models.distributions import SupportDirichlet
from induct.models.likelihoods import transition_log_likelihood
from induct.models.linked import Given, Link, ValueModel

# Keeps the variance of an expected reward above 0 where all its draws are equal. In reward units.
MIN_REWARD_SD = 1e-3
# Folded into a key to get one that `split` does not give to any candidate MDP.
CHOICE_KEY_INDEX = 2**31 - 1

# A log likelihood for each independent block of rows: one for each row, or a single one for all.
Blocks = Float[Array, "#states #actions"]
# Posterior draws of the expected rewards.
RewardDraws = Float[Array, "draws states actions"]


class LinkedMDP(NamedTuple):
    """A draw from P(μ | V, D).

    Attributes:
        transition: The transition probabilities.
        reward: The expected rewards.
        ess: The effective number of candidates that a visited row was chosen from, on average.
            Infinite if the draw is exact.
    """

    transition: TransitionArray
    reward: PairValues
    ess: Float[Array, ""]


class MarginalLikelihood(Protocol):
    """An estimator of P(D | V) for one link. It must be a pytree, to pass through `jit`."""

    @property
    def noisy(self) -> bool:
        """Whether `log_likelihood` depends on its key. `draw` must then get that same key."""
        ...

    @property
    def n(self) -> int:
        """The number of MDPs that one likelihood averages over."""
        ...

    def log_likelihood(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> Blocks:
        """log P(D | V) less `log_constant`, for the link called with `given`, `q` and `v`."""
        ...

    def draw(self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues) -> LinkedMDP:
        """Draw an MDP from P(μ | V, D), for the link called with `given`, `q` and `v`."""
        ...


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
    """Run `link(*arguments)` with the sites named in `fixed` set, and return all its sites."""
    model = handlers.seed(handlers.substitute(link, fixed), key)
    sites = trace_model(model, *arguments)
    return {name: site | {"value": jnp.asarray(site["value"])} for name, site in sites.items()}


@pytree
class CollapsedLikelihood:
    """A Dirichlet link is conjugate, so both integrals of Eq. 8 are Dirichlet-multinomial."""

    link: Link
    noisy, n = False, 1

    def _concentration(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> TransitionArray:
        # Only the site's distribution is wanted, so any fixed value saves drawing one.
        sites = trace_link(self.link, key, given, q, v, transition=given.full_floor())
        alpha = base_distribution(sites["transition"]["fn"]).concentration
        return jnp.where(given.full_floor() > 0, alpha, 0)

    def log_likelihood(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> Blocks:
        return log_evidence(self._concentration(key, given, q, v), given)

    def draw(self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues) -> LinkedMDP:
        assert given.reward is not None
        transition = sample_dirichlet_posterior(key, self._concentration(key, given, q, v), given)
        return LinkedMDP(transition, given.reward, jnp.asarray(jnp.inf))


class RewardLikelihood(NamedTuple):
    """The likelihood of each pair's expected reward R, as if `mean` ~ N(R, variance) were observed.

    It is used only if the link has the site `reward_mean`, and only at `visited` pairs.
    """

    mean: PairValues
    variance: PairValues
    visited: Bool[Array, "states actions"]

    @classmethod
    def of(cls, given: Given, rewards: RewardDraws, noise: ArrayLike | None) -> "RewardLikelihood":
        """From the logged means if `noise`, the sd of one reward, is known, or else from `rewards`."""
        n, mean, _ = (x.reshape(given.shape) for x in given.stats.rewards.pooled(given.stats.pairs))
        if noise is None:
            return cls(rewards.mean(0), rewards.var(0) + (MIN_REWARD_SD * given.unit) ** 2, n > 0)
        return cls(mean, noise**2 / jnp.maximum(n, 1), n > 0)


class _Candidate(NamedTuple):
    """A draw of T, its log weight, and the mean and sd of the rewards given it and the data."""

    log_weight: PairValues
    transition: TransitionArray
    reward: PairValues
    reward_sd: PairValues


@pytree
class _MonteCarloLikelihood:
    """P(D | V) as the mean weight of candidate MDPs. A subclass supplies `candidates`.

    Attributes:
        link: The link.
        seen: What the data say of the expected rewards.
        rows_independent: Whether each row is averaged on its own.
    """

    link: Link
    seen: RewardLikelihood
    rows_independent: bool = static()

    def candidates(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> _Candidate:
        """The weighted MDPs, stacked on the first axis."""
        raise NotImplementedError

    def _with_rewards(self, sites: Sites, log_weight: PairValues, given: Given) -> _Candidate:
        """Complete one run of the link with its rewards, given the weight of its transitions.

        A Gaussian `reward_mean` is conjugate to the rewards' likelihood, so it is integrated
        exactly. Any other counts as a point mass at its drawn value.
        """
        assert given.reward is not None
        transition, zeros = sites["transition"]["value"], jnp.zeros(given.shape)
        if (site := sites.get("reward_mean")) is None:
            return _Candidate(log_weight, transition, given.reward, zeros)
        mean, variance = zeros + site["value"], zeros
        if isinstance(distribution := base_distribution(site.get("fn")), dist.Normal):
            mean, variance = zeros + distribution.loc, zeros + distribution.scale**2
        predictive_variance = variance + self.seen.variance
        log_predictive = norm.logpdf(self.seen.mean, mean, jnp.sqrt(predictive_variance))
        log_weight += jnp.where(self.seen.visited, log_predictive, 0)
        gain = self.seen.visited * variance / predictive_variance  # The Kalman gain.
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
        choice_key = jax.random.fold_in(key, CHOICE_KEY_INDEX)
        chosen = sample_candidate(choice_key, blocks, candidates)
        noise = variates.normal(choice_key, given.shape, stream=1)
        reward = chosen.reward + chosen.reward_sd * noise
        ess = effective_size(jnp.moveaxis(jax.nn.softmax(blocks, 0), 0, -1))
        ess = jnp.mean(jnp.broadcast_to(ess, given.shape), where=self.seen.visited)
        # Where the link fixes the transitions, one MDP gives the exact integral.
        return LinkedMDP(
            chosen.transition, reward, jnp.where(self.link.fixes_transitions, jnp.inf, ess)
        )


@pytree
class SampledLikelihood(_MonteCarloLikelihood):
    """Method 2: P(D | V) ≈ the mean of P(D | μ_j), over `n` MDPs μ_j drawn from the link.

    `noisy` is false only for a link whose transitions are fixed.
    """

    n: int = static()
    noisy: bool = static()

    def candidates(
        self, key: PRNGKeyArray, given: Given, q: PairValues, v: StateValues
    ) -> _Candidate:
        if self.noisy:  # A sampler need not be differentiable.
            q, v = lax.stop_gradient((q, v))

        def candidate(key: PRNGKeyArray) -> _Candidate:
            sites = trace_link(self.link, key, given, q, v)
            by_outcome = transition_log_likelihood(sites["transition"]["value"], given.stats)
            log_weight = sum_by_row(given, by_outcome) - log_constant(given)
            return self._with_rewards(sites, log_weight, given)

        return jax.vmap(candidate)(jax.random.split(key, self.n))


@pytree
class ReweightedLikelihood(_MonteCarloLikelihood):
    """Method 3: P(D | V) ≈ P_β(D) × the mean of P(μ_j | V) / β(μ_j), with μ_j ~ β(μ | D).

    The reference prior β is Dir(floor), so that the ratio is bounded for any link above the floor.

    Attributes:
        reference: The transitions of the μ_j, which are the same for every V.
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

        def candidate(transition: TransitionArray) -> _Candidate:
            sites = trace_link(self.link, key, given, q, v, transition=transition)
            log_ratio = -SupportDirichlet(floor).log_prob(transition)
            for site in random_sites(sites, excluding="reward_mean"):
                log_density = site["fn"].log_prob(site["value"])
                if not self.rows_independent:
                    # Spread evenly over the rows, which `_blocks` sums again.
                    log_density = log_density.sum() / log_ratio.size
                log_ratio += log_density
            return self._with_rewards(sites, log_ratio + log_evidence(floor, given), given)

        return jax.vmap(candidate)(self.reference)
