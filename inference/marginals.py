"""P(D | V) of Eq. 8: the likelihood with the MDP integrated out, and the MDP given V and the data.

`Sampled` is Method 2, `Reweighed` is Method 3, and `Collapsed` is the closed form of both. Where
a link's rows are independent each is averaged on its own, which has far less variance.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from jax.scipy.special import logsumexp
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpyro import handlers

from induct.inference.conjugacy import log_constant, log_evidence, per_row
from induct.inference.sites import by_row, random_sites, unwrapped
from induct.inference.tracing import Sites, trace_model
from induct.inference.weights import effective_size, pick
from induct.models import variates
from induct.models.linked import ByPair, ByState, Given, Link, Linked, Transition
from induct.models.links import Residual, SupportDirichlet, at_floor
from induct.models.prior import transition_log_likelihood
from induct.models.pytree import pytree, static

# One number for each row, or a single one where the rows are not independent.
Blocks = Float[Array, "#states #actions"]
PRINTED_SAMPLES = 25
LINK_SAMPLES = 32
MOST_REFERENCE_SAMPLES = 256
REFERENCE_ENTRIES = 2**20


class Drawn(NamedTuple):
    """An MDP, and the effective number of draws that its rows were on average picked from."""

    transition: Transition
    reward: ByPair
    ess: Float[Array, ""]


class Marginal(Protocol):
    @property
    def noisy(self) -> bool:
        """Whether `log_likelihood` depends on its key. `draw` must then get that same key."""
        ...

    @property
    def n(self) -> int:
        """The MDPs behind one likelihood."""
        ...

    def log_likelihood(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Blocks: ...

    def draw(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Drawn: ...


def _link_sites(link: Link, key: PRNGKeyArray, *arguments: Any, **fixed: Array) -> Sites:
    model = handlers.seed(handlers.substitute(link, fixed), key)
    sites = trace_model(model, *arguments)
    return {name: site | {"value": jnp.asarray(site["value"])} for name, site in sites.items()}


def _with_data(alpha: Transition, given: Given) -> SupportDirichlet:
    return SupportDirichlet(alpha + given.table.dense_counts(given.space))


@pytree
class Collapsed:
    """A Dirichlet link is conjugate, so both integrals of Eq. 8 are Dirichlet-multinomial."""

    link: Link
    noisy, n = False, 1

    def _alpha(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Transition:
        sites = _link_sites(self.link, key, given, q, v, transition=at_floor(given))
        alpha = unwrapped(sites["transition"]["fn"]).concentration
        return jnp.where(at_floor(given) > 0, alpha, 0)

    def log_likelihood(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Blocks:
        return log_evidence(self._alpha(key, given, q, v), given)

    def draw(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Drawn:
        assert given.reward is not None
        transition = _with_data(self._alpha(key, given, q, v), given).sample(key)
        return Drawn(transition, given.reward, jnp.asarray(jnp.inf))


class RewardsSeen(NamedTuple):
    """What the data say of each expected reward, as a Gaussian."""

    mean: ByPair
    variance: ByPair
    visited: Bool[Array, "states actions"]

    @classmethod
    def of(
        cls, given: Given, rewards: Float[Array, "draws states actions"], noise: Any
    ) -> "RewardsSeen":
        n, mean, _ = (x.reshape(given.shape) for x in given.table.rewards.pooled(given.table.pairs))
        if noise is None:
            return cls(rewards.mean(0), rewards.var(0) + (1e-3 * given.unit) ** 2, n > 0)
        return cls(mean, noise**2 / jnp.maximum(n, 1), n > 0)


class _Candidate(NamedTuple):
    """A draw of T, its log weight, and the mean and sd of the rewards given it and the data."""

    log_weight: ByPair
    transition: Transition
    reward: ByPair
    reward_sd: ByPair


@pytree
class _Averaged:
    link: Link
    seen: RewardsSeen
    rows_apart: bool = static()

    def candidates(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> _Candidate:
        raise NotImplementedError

    def _candidate(self, sites: Sites, log_weight: ByPair, given: Given) -> _Candidate:
        """A Gaussian `reward_mean` is conjugate to the rewards seen, so it is integrated exactly."""
        assert given.reward is not None
        transition, zeros = sites["transition"]["value"], jnp.zeros(given.shape)
        if (site := sites.get("reward_mean")) is None:
            return _Candidate(log_weight, transition, given.reward, zeros)
        mean, variance = zeros + site["value"], zeros
        if isinstance(law := unwrapped(site.get("fn")), dist.Normal):
            mean, variance = zeros + law.loc, zeros + law.scale**2
        total, visited = variance + self.seen.variance, self.seen.visited
        log_weight += jnp.where(visited, norm.logpdf(self.seen.mean, mean, jnp.sqrt(total)), 0)
        gain = visited * variance / total
        mean += gain * (self.seen.mean - mean)
        return _Candidate(log_weight, transition, mean, jnp.sqrt((1 - gain) * variance))

    def _blocks(self, log_weight: Float[Array, "mdps states actions"]) -> Array:
        return log_weight if self.rows_apart else log_weight.sum((1, 2), keepdims=True)

    def log_likelihood(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Blocks:
        blocks = self._blocks(self.candidates(key, given, q, v).log_weight)
        return logsumexp(blocks, 0) - jnp.log(len(blocks))

    def draw(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> Drawn:
        candidates = self.candidates(key, given, q, v)
        blocks = self._blocks(candidates.log_weight)
        # A key of its own: those of `split` are the candidates'.
        own = jax.random.fold_in(key, 2**31 - 1)
        chosen = pick(own, blocks, candidates)
        reward = chosen.reward + chosen.reward_sd * variates.normal(own, given.shape, 1)
        ess = effective_size(jnp.moveaxis(jax.nn.softmax(blocks, 0), 0, -1))
        ess = jnp.mean(jnp.broadcast_to(ess, given.shape), where=self.seen.visited)
        return Drawn(chosen.transition, reward, ess)


@pytree
class Sampled(_Averaged):
    """Method 2: the mean likelihood of `n` MDPs drawn from the link."""

    n: int = static()
    noisy: bool = static()

    def candidates(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> _Candidate:
        if self.noisy:  # A sampler need not be differentiable.
            q, v = lax.stop_gradient((q, v))

        def one(key: PRNGKeyArray) -> _Candidate:
            sites = _link_sites(self.link, key, given, q, v)
            seen = transition_log_likelihood(sites["transition"]["value"], given.table)
            return self._candidate(sites, per_row(given, seen) - log_constant(given), given)

        return jax.vmap(one)(jax.random.split(key, self.n))


@pytree
class Reweighed(_Averaged):
    """Method 3: the mean of link / reference, over draws from the reference's posterior.

    The reference is Dir(floor), so that the ratio is bounded for any link above the floor.
    """

    reference: Float[Array, "mdps states actions states"]
    noisy = False

    @property
    def n(self) -> int:
        return len(self.reference)

    def candidates(self, key: PRNGKeyArray, given: Given, q: ByPair, v: ByState) -> _Candidate:
        floor = at_floor(given)

        def one(transition: Transition) -> _Candidate:
            sites = _link_sites(self.link, key, given, q, v, transition=transition)
            log_ratio = -SupportDirichlet(floor).log_prob(transition)
            for site in random_sites(sites, but="reward_mean"):
                density = site["fn"].log_prob(site["value"])
                log_ratio += density if self.rows_apart else density.sum() / log_ratio.size
            return self._candidate(sites, log_ratio + log_evidence(floor, given), given)

        return jax.vmap(one)(self.reference)


def _inspect(link: Link, given: Given, method: str) -> Sites:
    """The link's sites, after checking that the method can use them."""
    q, shape = jnp.zeros(given.shape), at_floor(given).shape
    fixed = {"transition": at_floor(given)} if method == "3" else {}
    try:
        sites = _link_sites(link, jax.random.key(0), given, q, q[:, 0], **fixed)
    except NotImplementedError:
        raise ValueError("This link cannot be sampled. Use method 3 or 3b.") from None
    if "transition" not in sites:
        raise ValueError(f"A link needs a site named 'transition'. This one has {list(sites)}.")
    site = sites["transition"]
    found = site["fn"].shape() if site["type"] == "sample" else jnp.shape(site["value"])
    if found != shape:
        raise ValueError(f"The link's site 'transition' must have shape {shape}, not {found}.")
    others = [s for s in random_sites(sites, but="reward_mean") if s["name"] != "transition"]
    if method == "2" and any(s["is_observed"] for s in others):
        raise ValueError("This link has a factor, so it cannot be sampled. Use method 3 or 3b.")
    if method == "3" and (site["type"] != "sample" or not all(s["is_observed"] for s in others)):
        raise ValueError(
            "Methods 3 and 3b need the link's density: 'transition' must be a sample site, and "
            "the only one besides 'reward_mean' and factors. Use method 2 or 2b."
        )
    law = sites.get("reward_mean", {}).get("fn")
    if method == "3" and law is not None and not isinstance(unwrapped(law), dist.Normal):
        raise ValueError("Methods 3 and 3b need a Normal 'reward_mean'. Use method 2 or 2b.")
    return sites


def marginal_for(
    key: PRNGKeyArray,
    linked: Linked,
    given: Given,
    rewards: Float[Array, "draws states actions"],
    method: str,
    printed: bool = False,
) -> Marginal:
    """The best way for the method to integrate the link; or Algorithm 2's joint mean."""
    link, n, method = linked.link, linked.samples, method[0]
    seen = RewardsSeen.of(given, rewards, linked.noise)
    if isinstance(link, Residual) and link.empirical:
        return Sampled(link, seen, True, 1, False)
    sites = _inspect(link, replace(given, reward=rewards[0]), method)
    law = unwrapped(sites["transition"].get("fn"))
    alone = len(random_sites(sites)) == 1 and "reward_mean" not in sites
    if printed:
        n = n or PRINTED_SAMPLES
    elif isinstance(link, Residual):
        method = "3"  # Its T is the reference, so Method 2 would integrate it the same way.
    elif n is None and alone and isinstance(law, dist.Dirichlet):
        return Collapsed(link)
    rows_apart = not printed and by_row(sites, given.shape)
    if method == "2":
        return Sampled(link, seen, rows_apart, n or LINK_SAMPLES, True)
    floor = at_floor(given)
    n = n or min(max(REFERENCE_ENTRIES // floor.size, LINK_SAMPLES), MOST_REFERENCE_SAMPLES)
    return Reweighed(link, seen, rows_apart, _with_data(floor, given).sample(key, (n,)))
