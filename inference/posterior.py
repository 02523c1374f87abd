"""The posterior over MDPs, β(μ | D) in the paper."""

from dataclasses import replace
from typing import Any

import jax
from jax import lax
from jaxtyping import ArrayLike, PRNGKeyArray

from induct.inference.samplers.base import MDPPrior
from induct.mdp.core import MDP
from induct.mdp.numerics.pytree import pytree
from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats


@pytree
class MDPPosterior:
    """A prior, the statistics of the data, and the state of one chain of the prior's sampler.

    Attributes:
        latent: The sampler's state. It has no arrays if the prior is conjugate.
    """

    prior: MDPPrior
    space: Space
    stats: SufficientStats
    latent: Any

    @classmethod
    def start(
        cls, key: PRNGKeyArray, prior: MDPPrior, space: Space, stats: SufficientStats
    ) -> "MDPPosterior":
        """Start a chain. It needs `prior.warmup` sweeps before its draws are from the posterior."""
        return cls(prior, space, stats, prior.init(key, space, stats))

    def swept(self, key: PRNGKeyArray, sweeps: ArrayLike = 1) -> "MDPPosterior":
        """The chain after more MCMC sweeps. A conjugate prior has nothing to move."""
        if not jax.tree.leaves(self.latent):
            return self

        def sweep(index: ArrayLike, latent: Any) -> Any:
            return self.prior.sweep(jax.random.fold_in(key, index), latent, self.space, self.stats)

        return replace(self, latent=lax.fori_loop(0, sweeps, sweep, self.latent))

    def draw(self, key: PRNGKeyArray, n: int, rows: Rows | None = None) -> MDP:
        """Draw MDPs given the chain's present state.

        Args:
            key: The random key.
            n: The number of draws.
            rows: The (s, a) rows to draw. By default all, in the order s * n_actions + a.
        """
        rows = Rows.all(self.space, self.stats) if rows is None else rows
        return self.prior.draw(key, self.latent, self.space, self.stats, rows, n)
