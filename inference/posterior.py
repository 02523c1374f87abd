"""β(μ | D): a prior, the statistics of the data, and the state of its sampler."""

from dataclasses import replace
from typing import Any

import jax
from jax import lax
from jaxtyping import ArrayLike, PRNGKeyArray

from induct.models.mdp import MDP
from induct.models.prior import MDPPrior
from induct.models.pytree import pytree
from induct.models.rows import Rows
from induct.models.space import Space
from induct.models.table import Table


@pytree
class MDPPosterior:
    prior: MDPPrior
    space: Space
    table: Table
    latent: Any

    @classmethod
    def start(
        cls, key: PRNGKeyArray, prior: MDPPrior, space: Space, table: Table
    ) -> "MDPPosterior":
        """A sampler that needs `prior.warmup` sweeps before its draws are from the posterior."""
        return cls(prior, space, table, prior.init(key, space, table))

    def swept(self, key: PRNGKeyArray, sweeps: ArrayLike = 1) -> "MDPPosterior":
        """The sampler moved on. A conjugate prior has nothing to move."""
        if not jax.tree.leaves(self.latent):
            return self

        def sweep(index: ArrayLike, latent: Any) -> Any:
            return self.prior.sweep(jax.random.fold_in(key, index), latent, self.space, self.table)

        return replace(self, latent=lax.fori_loop(0, sweeps, sweep, self.latent))

    def draw(self, key: PRNGKeyArray, n: int, rows: Rows | None = None) -> MDP:
        rows = Rows.all(self.space, self.table) if rows is None else rows
        return self.prior.draw(key, self.latent, self.space, self.table, rows, n)
