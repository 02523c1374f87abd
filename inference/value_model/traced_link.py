"""What one run of a link shows about how it can be integrated."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array

from induct.inference.tracing import Site, Sites, base_distribution
from induct.inference.value_model.likelihood import (
    CollapsedLikelihood,
    MarginalLikelihood,
    RewardDraws,
    RewardLikelihood,
    SampledLikelihood,
    trace_link,
)
from induct.inference.value_model.prior_sites import declares_independent_rows, random_sites
from induct.models.linked import Given, ValueModel

# The MDPs for each likelihood in Algorithm 2: N_μ in Section 4.1 of the paper.
PRINTED_SAMPLES = 25
# The default otherwise. Rows are usually averaged one by one, for which this many are enough.
LINK_SAMPLES = 32


@dataclass(frozen=True, eq=False)
class TracedLink:
    """A link with the sites of one run of it.

    Attributes:
        model: The value model that holds the link and its settings.
        sites: The link's sites by name.
        seen: What the data say of the expected rewards.
        printed: Whether to integrate as Algorithm 2 prints it: by a plain mean over whole MDPs.
    """

    model: ValueModel
    sites: Sites
    seen: RewardLikelihood
    printed: bool

    @classmethod
    def of(
        cls, model: ValueModel, given: Given, rewards: RewardDraws, printed: bool, **fixed: Array
    ) -> "TracedLink":
        """Run the link at Q = 0, with the sites named in `fixed` set.

        Raises:
            ValueError: If the link cannot be run, or has no site `transition` of the right shape.
        """
        q, shape = jnp.zeros(given.shape), given.full_floor().shape
        arguments = replace(given, reward=rewards[0]), q, q[:, 0]
        try:
            sites = trace_link(model.link, jax.random.key(0), *arguments, **fixed)
        except NotImplementedError:
            raise ValueError("This link cannot be sampled. Use method 3 or 3b.") from None
        if "transition" not in sites:
            raise ValueError(f"A link needs a site named 'transition'. This one has {list(sites)}.")
        site = sites["transition"]
        found = site["fn"].shape() if site["type"] == "sample" else jnp.shape(site["value"])
        if found != shape:
            raise ValueError(f"The link's site 'transition' must have shape {shape}, not {found}.")
        return cls(model, sites, RewardLikelihood.of(given, rewards, model.noise), printed)

    @property
    def other_sites(self) -> list[Site]:
        """The sample sites and factors besides `transition` and `reward_mean`."""
        mdp_sites = ("transition", "reward_mean")
        return [site for site in random_sites(self.sites) if site["name"] not in mdp_sites]

    @property
    def n_samples(self) -> int | None:
        """The MDPs for each likelihood, or None if that is left to the method."""
        return self.model.samples or (PRINTED_SAMPLES if self.printed else None)

    @property
    def rows_independent(self) -> bool:
        """Whether each row is to be averaged on its own, which has far less variance."""
        return not self.printed and declares_independent_rows(self.sites, self.seen.mean.shape)

    def closed_form(self) -> MarginalLikelihood | None:
        """The exact likelihood, if the link's transitions are fixed or are one Dirichlet."""
        link = self.model.link
        if link.fixes_transitions:
            return SampledLikelihood(link, self.seen, rows_independent=True, n=1, noisy=False)
        has_only_transition = not self.other_sites and "reward_mean" not in self.sites
        transition = base_distribution(self.sites["transition"].get("fn"))
        if (
            self.n_samples is None
            and has_only_transition
            and isinstance(transition, dist.Dirichlet)
        ):
            return CollapsedLikelihood(link)
        return None
