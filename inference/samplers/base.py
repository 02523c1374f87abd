"""The protocols of a prior on MDPs: a NumPyro model, a sampler of its posterior, and its traits.

A prior usually has two parts, a `TransitionSampler` and a `RewardSampler`. Callers see only the
whole, an `MDPPrior`. They ask it what it knows and what it can do, and never test its class. A
sampler passes through `jit`, so its class is decorated with `@pytree`. `dirichlet.py` is a short one.

Sampling has three steps. `init` makes a latent state, `sweep` moves that state by MCMC, and `draw`
gives independent MDPs given the state. A conjugate prior has no latent state and needs only `draw`.
"""

from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float, Int, PRNGKeyArray

from induct.mdp.core import MDP
from induct.mdp.kernels import Kernel, RowValues
from induct.mdp.rows import Rows
from induct.mdp.space import PairMask, Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats
from induct.models.likelihoods import RewardLikelihood, observe


class Successors(NamedTuple):
    """The only next states that a prior allows for each pair.

    Attributes:
        state: The listed next states.
        weight: Proportional to the prior probability of each. A weight of 0 is padding.
    """

    state: Int[Array, "states actions successors"]
    weight: Float[Array, "states actions successors"]


class Sampler(Protocol):
    """What every sampler has. The defaults are those of a conjugate prior with sparse draws."""

    @property
    def dense(self) -> bool:
        """Whether a drawn row holds a number for every state, which limits the size of a batch."""
        return False

    @property
    def warmup(self) -> int:
        """The sweeps that take a new latent state to the posterior; 0 if the prior is conjugate."""
        return 0

    @property
    def conjugate(self) -> bool:
        """Whether `guide` is the posterior."""
        return not self.warmup

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> Any:
        """The first latent state, which is any pytree of arrays."""
        return None

    def sweep(self, key: PRNGKeyArray, latent: Any, space: Space, stats: SufficientStats) -> Any:
        """The latent state after one MCMC sweep. `stats` may have grown since the last."""
        return None

    def guide(self, space: Space, stats: SufficientStats) -> Any:
        """The exact posterior as a NumPyro model with the prior's sites, if it is `conjugate`."""
        raise TypeError(f"{type(self).__name__} is not conjugate, so it has no guide.")


class TransitionSampler(Sampler, Protocol):
    """A prior on transitions. A subclass writes `draw`, and `guide` if conjugate, else `model`."""

    @property
    def has_density(self) -> bool:
        """Whether `model` gives a usable log density at posterior draws, as power scaling needs."""
        return True

    @property
    def successors(self) -> Successors | None:
        """The next states of each pair, if the prior lists them."""
        return None

    def support(self, space: Space) -> Support:
        """The transitions that have any prior probability."""
        return space.exists[None, None]

    def informed_pairs(self, tried: PairMask) -> PairMask:
        """The pairs whose transitions are known, or learned from, once these have been tried."""
        return tried

    def model(self, space: Space) -> TransitionArray:
        """Run the NumPyro model, and return its transitions."""
        return self.guide(space, SufficientStats.empty(space))

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Any,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> Kernel:
        """`n` posterior draws of these rows, given the latent state.

        The kernel is over `stats.n_successors(space)` successors. The extra ones have counts but no
        prior mass, and `CensoredSampler` resolves them.
        """
        ...


class RewardSampler(Sampler, Protocol):
    """A prior on rewards. A subclass writes `draw`, and `guide` if conjugate, else `model`."""

    @property
    def known(self) -> Float[Array, "#states #actions #states"] | None:
        """The expected rewards, if the prior has no doubt about them."""
        return None

    @property
    def binary(self) -> bool:
        """Whether every reward must be 0 or 1."""
        return False

    def model(self, space: Space) -> RewardLikelihood:
        """Run the NumPyro model, and return the likelihood of a reward."""
        return self.guide(space, SufficientStats.empty(space))

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Any,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        kernel: Kernel,
        n: int,
    ) -> tuple[RowValues, RowValues]:
        """`n` posterior draws of these rows, given the latent state and drawn transitions.

        Returns:
            The expected reward of each row under `kernel`, and the sd of one reward about it.
        """
        ...


class MDPPrior(Sampler, Protocol):
    """A prior on MDPs, as arrays. A subclass writes `run_model`, `draw` and its sampler's steps.

    The other members answer from the two parts. A part is None where the prior samples it in a way
    of its own, and is then assumed to have no special structure.

    Attributes:
        transitions: The sampler of the transitions, if they have one of their own.
        rewards: The sampler of the rewards, if they have one of their own.
    """

    transitions: TransitionSampler | None
    rewards: RewardSampler | None

    @property
    def has_density(self) -> bool:
        """Whether `model` gives a usable log density at posterior draws, as power scaling needs."""
        return self.transitions is None or self.transitions.has_density

    @property
    def successors(self) -> Successors | None:
        """The next states of each pair, if the prior lists them."""
        return None if self.transitions is None else self.transitions.successors

    @property
    def known_rewards(self) -> Float[Array, "#states #actions #states"] | None:
        """The expected rewards, if the prior has no doubt about them."""
        return None if self.rewards is None else self.rewards.known

    @property
    def binary_rewards(self) -> bool:
        """Whether every reward must be 0 or 1."""
        return self.rewards is not None and self.rewards.binary

    def support(self, space: Space) -> Support:
        """The transitions that have any prior probability."""
        ...

    def informed_pairs(self, tried: PairMask) -> PairMask:
        """The pairs whose transitions are known, or learned from, once these have been tried."""
        return tried if self.transitions is None else self.transitions.informed_pairs(tried)

    def run_model(self, space: Space) -> tuple[TransitionArray, RewardLikelihood]:
        """Run the NumPyro model with no data, and return the MDP that it gives."""
        ...

    def model(self, space: Space, stats: SufficientStats | None = None) -> None:
        """The NumPyro model, conditioned on `stats` if they are given."""
        transition, rewards = self.run_model(space)
        if stats is not None:
            observe(transition, rewards, stats)

    def draw(
        self,
        key: PRNGKeyArray,
        latent: Any,
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> MDP:
        """`n` posterior draws of these rows of the MDP, given the latent state."""
        ...
