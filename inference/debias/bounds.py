"""The range that a log's rewards allow a value, where that is plain."""

import math
from dataclasses import replace

import jax
import numpy as np

from induct.inference.query import ValueDraws
from induct.mdp.graphs import reachable_from
from induct.mdp.space import Space
from induct.mdp.steps import Steps


def clipped(draws: ValueDraws, low: float, high: float) -> ValueDraws:
    """The draws within these bounds. This comes last, since a sum of clipped values would be biased."""
    values = jax.tree.map(lambda x: np.clip(x, low, high, out=x), draws.values)
    if "gain" not in draws.extra:
        return replace(draws, values=values)
    reference = np.clip(draws.extra["reference_value"], low, high)
    extra = {**draws.extra, "reference_value": reference, "gain": values.start_value - reference}
    return replace(draws, values=values, extra=extra)


def value_bounds(
    space: Space, steps: Steps, discount: float, horizon: int | None
) -> tuple[float, float]:
    """The least and the greatest value, either of which may be infinite.

    Rewards of one sign give values of that sign. Rewards that are all of one size, or 0, mark events
    such as a success: if an episode can have only one, that size is the limit. If it can have
    several, and the size is 1, the limit is one in every step.
    """
    paid = steps.reward != 0
    sizes = abs(steps.reward[paid])
    size, limit = sizes.max() if paid.any() else 1.0, math.inf
    if (sizes == size).all():
        if paid.any() and _is_paid_at_most_once(space, steps):
            limit = size
        elif size == 1:
            n = horizon or math.inf
            limit = n if discount == 1 else (1 - discount**n) / (1 - discount)
    has_losses, has_gains = (steps.reward < 0).any(), (steps.reward > 0).any()
    return (-limit if has_losses else 0.0), (limit if has_gains or not has_losses else 0.0)


def _is_paid_at_most_once(space: Space, steps: Steps) -> bool:
    """Whether no logged moves lead from one reward to another."""
    paid, state, seen = steps.reward != 0, steps.pair // space.n_actions, steps.seen
    if (paid & ~seen).any():
        return False
    after_reward = np.bincount(steps.next_state[paid], minlength=space.n_states) > 0
    reached = reachable_from(after_reward, state[seen], steps.next_state[seen])
    # A state that is not terminal and has no logged step may lead anywhere.
    is_open = np.asarray(space.allowed).any(1) & (
        np.bincount(state[seen], minlength=len(reached)) == 0
    )
    return not (reached[state[paid]].any() or (reached & is_open).any())
