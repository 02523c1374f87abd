"""An MDP prior: one NumPyro model, made of a transition prior and a reward prior.

Each part is a NumPyro `model`, with a sampler of its posterior. A part that is not conjugate keeps
a `latent` state, which `sweep` moves by MCMC and given which `draw` is direct.
"""

import math
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpyro
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from induct.models.kernels import Kernel, RowValues
from induct.models.mdp import MDP
from induct.models.pytree import pytree
from induct.models.rows import Rows
from induct.models.segments import take
from induct.models.space import Space
from induct.models.table import Table

# The transitions that are possible at all.
Support = Bool[Array, "#states #actions states"]
ByPairOrOutcome = Float[Array, "states actions"] | Float[Array, "states actions states"]


def at_outcomes(values: ByPairOrOutcome, table: Table) -> Float[Array, "outcomes"]:
    if values.ndim == 2:
        return take(values.ravel(), table.pairs.group)
    by_pair = values.reshape(-1, values.shape[-1])
    return by_pair.at[table.pairs.group, table.next_state].get(mode="clip")


@pytree
class RewardLaw:
    """The distribution of a reward. This base is for rewards that are known, not learned."""

    mean: ByPairOrOutcome

    def log_likelihood(self, table: Table) -> Float[Array, "outcomes"]:
        return jnp.zeros(table.count.shape)


@pytree
class GaussianRewards(RewardLaw):
    precision: ByPairOrOutcome

    def log_likelihood(self, table: Table) -> Float[Array, "outcomes"]:
        mean, precision = at_outcomes(self.mean, table), at_outcomes(self.precision, table)
        squares = table.scatter + table.count * (table.mean - mean) ** 2
        return (table.count * jnp.log(precision / (2 * math.pi)) - precision * squares) / 2


@pytree
class BernoulliRewards(RewardLaw):
    def log_likelihood(self, table: Table) -> Float[Array, "outcomes"]:
        chance, wins = at_outcomes(self.mean, table), table.count * table.mean
        return xlogy(wins, chance) + xlogy(table.count - wins, 1 - chance)


def transition_log_likelihood(
    transition: Float[Array, "states actions states"], table: Table
) -> Float[Array, "outcomes"]:
    probability = jnp.where(table.count > 0, at_outcomes(transition, table), 1)
    return xlogy(table.count.astype(float), probability)


class Sampled(Protocol):
    @property
    def dense(self) -> bool:
        """Whether drawing a row takes a number for every state."""
        ...

    @property
    def warmup(self) -> int:
        """The sweeps that take a new latent state to the posterior."""
        ...

    def init(self, key: PRNGKeyArray, space: Space, table: Table) -> Any: ...

    def sweep(self, key: PRNGKeyArray, latent: Any, space: Space, table: Table) -> Any: ...


class TransitionPrior(Sampled, Protocol):
    def support(self, space: Space) -> Support: ...

    def model(self, space: Space) -> Float[Array, "states actions states"]: ...

    def draw(
        self, key: PRNGKeyArray, latent: Any, space: Space, table: Table, rows: Rows, n: int
    ) -> Kernel: ...


class RewardPrior(Sampled, Protocol):
    def model(self, space: Space) -> RewardLaw: ...

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Any,
        space: Space,
        table: Table,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        """The expected reward of each row under `kernel`, and the sd of one reward."""
        ...


class Conjugate:
    """A part whose posterior is a NumPyro guide. Its model is that guide with no data."""

    warmup = 0

    @property
    def dense(self) -> bool:
        return False

    def guide(self, space: Space, table: Table) -> Any:
        raise NotImplementedError

    def model(self, space: Space) -> Any:
        return self.guide(space, Table.empty(space))

    def init(self, key: PRNGKeyArray, space: Space, table: Table) -> Any:
        return None

    def sweep(self, key: PRNGKeyArray, latent: Any, space: Space, table: Table) -> Any:
        return None


class MDPPrior(Sampled, Protocol):
    def support(self, space: Space) -> Support: ...

    def model(self, space: Space, table: Table | None = None) -> None:
        """The NumPyro model, conditioned on `table` if there is one."""
        ...

    def draw(
        self, key: PRNGKeyArray, latent: Any, space: Space, table: Table, rows: Rows, n: int
    ) -> MDP: ...


def observe(
    transition: Float[Array, "states actions states"], rewards: RewardLaw, table: Table | None
) -> None:
    """Adds the likelihood of a table to the model being run."""
    if table is not None:
        numpyro.factor("transitions_seen", transition_log_likelihood(transition, table).sum())
        numpyro.factor("rewards_seen", rewards.log_likelihood(table).sum())


@pytree
class ProductPrior:
    """Transitions and rewards that are independent."""

    transitions: TransitionPrior
    rewards: RewardPrior

    @property
    def warmup(self) -> int:
        return max(self.transitions.warmup, self.rewards.warmup)

    @property
    def dense(self) -> bool:
        return self.transitions.dense or self.rewards.dense

    def support(self, space: Space) -> Support:
        return self.transitions.support(space)

    def model(self, space: Space, table: Table | None = None) -> None:
        observe(self.transitions.model(space), self.rewards.model(space), table)

    def guide(self, space: Space, table: Table) -> None:
        """The exact posterior, with the sites of `model`."""
        for part in (self.transitions, self.rewards):
            if not isinstance(part, Conjugate):
                raise TypeError(f"{type(part).__name__} is not conjugate, so it has no guide.")
            part.guide(space, table)

    def init(self, key: PRNGKeyArray, space: Space, table: Table) -> tuple[Any, Any]:
        first, second = jax.random.split(key)
        return self.transitions.init(first, space, table), self.rewards.init(second, space, table)

    def sweep(
        self, key: PRNGKeyArray, latent: tuple[Any, Any], space: Space, table: Table
    ) -> tuple[Any, Any]:
        first, second = jax.random.split(key)
        return (
            self.transitions.sweep(first, latent[0], space, table),
            self.rewards.sweep(second, latent[1], space, table),
        )

    def draw(
        self,
        key: PRNGKeyArray,
        latent: tuple[Any, Any],
        space: Space,
        table: Table,
        rows: Rows,
        n: int,
    ) -> MDP:
        first, second = jax.random.split(key)
        kernel = self.transitions.draw(first, latent[0], space, table, rows, n)
        reward, noise = self.rewards.draw(second, latent[1], space, table, rows, kernel, n)
        return MDP(rows, kernel, reward, noise)
