"""A known model as a prior with no doubt, so that every method and planner can take it."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from induct.inference.samplers.base import MDPPrior
from induct.inference.samplers.conjugate_rewards import KnownRewardSampler
from induct.inference.samplers.listed import KnownTransitionSampler
from induct.inference.samplers.product import ProductPrior
from induct.priors.context import BuildContext
from induct.priors.prior import Prior
from induct.priors.rewards import HierarchicalRewards, KnownRewards, require_rewards
from induct.priors.supports import pack_successors
from induct.priors.transitions import Hierarchical


def build_known_model(rewards: Any, context: BuildContext) -> MDPPrior:
    """The samplers of the model whose outcomes are the rows of `context.log`.

    Args:
        rewards: The prior's declaration. It is used only if the model has no rewards of its own.
        context: The problem.
    """
    model, shape = context.log, context.space.allowed.shape
    assert model is not None and model.probability is not None
    entries = np.array([model.state, model.action, model.next_state, model.probability], float)
    successor, filled, probability = pack_successors(entries, context, "The model")
    # Rows that are never used still have to be distributions.
    probability[~filled.any(-1), 0] = 1
    transitions = KnownTransitionSampler(jnp.asarray(successor), jnp.asarray(probability))
    if isinstance(rewards, KnownRewards):
        return ProductPrior(transitions, rewards.build(replace(context, transitions=transitions)))
    require_rewards(context)
    expected = np.bincount(model.pair, model.probability * model.reward, context.space.n_pairs)
    return ProductPrior(transitions, KnownRewardSampler(jnp.asarray(expected.reshape(*shape, 1))))


def require_no_doubt(prior: Prior) -> None:
    """Raise `ValueError` if a prior declares something that a known model would leave unused."""
    if not isinstance(prior.transitions, Hierarchical) or not isinstance(
        prior.rewards, HierarchicalRewards | KnownRewards
    ):
        raise ValueError(
            "This table has probabilities, so it is a known model and takes no prior on transitions or "
            "rewards. If it is a log, pass probability=None (--column probability=)."
        )
