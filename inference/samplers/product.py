"""A prior under which transitions and rewards are independent."""

from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from induct.inference.samplers.base import MDPPrior, RewardSampler, TransitionSampler
from induct.mdp.core import MDP
from induct.mdp.numerics.pytree import pytree
from induct.mdp.rows import Rows
from induct.mdp.space import Space, Support, TransitionArray
from induct.mdp.stats import SufficientStats
from induct.models.likelihoods import RewardLikelihood


@pytree
class ProductPrior(MDPPrior):
    """Two samplers run side by side. The latent state is the pair of theirs."""

    transitions: TransitionSampler
    rewards: RewardSampler

    @property
    def warmup(self) -> int:
        return max(self.transitions.warmup, self.rewards.warmup)

    @property
    def conjugate(self) -> bool:
        return self.transitions.conjugate and self.rewards.conjugate

    @property
    def dense(self) -> bool:
        return self.transitions.dense or self.rewards.dense

    def support(self, space: Space) -> Support:
        return self.transitions.support(space)

    def run_model(self, space: Space) -> tuple[TransitionArray, RewardLikelihood]:
        return self.transitions.model(space), self.rewards.model(space)

    def guide(self, space: Space, stats: SufficientStats) -> None:
        self.transitions.guide(space, stats)
        self.rewards.guide(space, stats)

    def init(self, key: PRNGKeyArray, space: Space, stats: SufficientStats) -> tuple[Any, Any]:
        transition_key, reward_key = jax.random.split(key)
        return (
            self.transitions.init(transition_key, space, stats),
            self.rewards.init(reward_key, space, stats),
        )

    def sweep(
        self, key: PRNGKeyArray, latent: tuple[Any, Any], space: Space, stats: SufficientStats
    ) -> tuple[Any, Any]:
        transition_key, reward_key = jax.random.split(key)
        return (
            self.transitions.sweep(transition_key, latent[0], space, stats),
            self.rewards.sweep(reward_key, latent[1], space, stats),
        )

    def draw(
        self,
        key: PRNGKeyArray,
        latent: tuple[Any, Any],
        space: Space,
        stats: SufficientStats,
        rows: Rows,
        n: int,
    ) -> MDP:
        transition_key, reward_key = jax.random.split(key)
        kernel = self.transitions.draw(transition_key, latent[0], space, stats, rows, n)
        reward, reward_sd = self.rewards.draw(reward_key, latent[1], space, stats, rows, kernel, n)
        return MDP(rows, kernel, reward, reward_sd)
