"""The backward pass of Eq. 2, which every finite-horizon method and BBI share.

The paper writes ψ_i for a method's representation of the distribution of V_i. The pass starts
from ψ after the last step, and at each earlier step it does three things:

1. `Induction.backup` turns ψ_i+1 into weighted particles of Q_i.
2. A `PolicyChoice` gives the step's policy: a fixed one to evaluate, or the best one to plan.
3. `Induction.advance` turns Q_i and that policy into ψ_i.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from induct.inference.query import policy_at
from induct.mdp.control import BACKUPS_PER_CHECK
from induct.mdp.core import MDP, RowPolicy
from induct.mdp.kernels import RowValues

ParticleWeights = Float[Array, "draws"]
# Given a step (0 is the first) and its weighted Q particles, returns the step's policy.
PolicyChoice = Callable[[Int[Array, ""], RowValues, ParticleWeights], RowPolicy]


class Induction(Protocol):
    """One method's way to get P(V_i | V_i+1, D). It must be a pytree, to pass through `jit`."""

    @property
    def exact_mdps(self) -> MDP | None:
        """The MDPs, if ψ is just the value in each of them. BBI can then prove a policy final early."""
        return None

    def last(self) -> Any:
        """ψ after the last step, where every value is 0."""
        ...

    def backup(self, key: PRNGKeyArray, psi: Any) -> tuple[RowValues, ParticleWeights, Any]:
        """Back up ψ_i+1 by one step.

        Returns:
            Particles of Q_i, their weights, and any intermediate results that `advance` needs.
        """
        ...

    def advance(self, key: PRNGKeyArray, work: Any, q: RowValues, policy: RowPolicy) -> Any:
        """ψ_i under the step's policy, from what `backup` returned."""
        ...


class Stage(NamedTuple):
    """One step of the pass: ψ_i, the weighted particles of Q_i, and the policy π_i."""

    psi: Any
    q: RowValues
    weights: ParticleWeights
    policy: RowPolicy


def follow(policy: Float[Array, "#steps rows #draws"]) -> PolicyChoice:
    """The choice that evaluates a given policy."""
    return lambda step, q, weights: policy_at(policy, step)


def backward_pass(
    key: PRNGKeyArray,
    induction: Induction,
    horizon: int,
    choose: PolicyChoice,
    keep: Callable[[Stage], Any] = lambda stage: None,
) -> tuple[Stage, Any]:
    """Run all the steps, from the last to the first.

    Args:
        key: The random key.
        induction: The method's step.
        horizon: The number of steps.
        choose: Gives each step's policy.
        keep: Picks what to record of each stage.

    Returns:
        The first step's stage, and what was kept, stacked with the first step first.
    """
    stage = partial(_stage, key, induction, choose)

    def step_back(later: Stage, step: Array) -> tuple[Stage, Any]:
        current = stage(later.psi, step)
        return current, keep(current)

    steps = jnp.arange(horizon, dtype=jnp.int32)
    return lax.scan(step_back, _after_last(stage, induction.last()), steps, reverse=True)


def backward_pass_until(
    key: PRNGKeyArray,
    induction: Induction,
    horizon: int,
    choose: PolicyChoice,
    is_final: Callable[[Any, Stage, Int[Array, ""]], Bool[Array, ""]],
) -> Stage:
    """As `backward_pass`, but stop early once `is_final(ψ_i+1, stage i, steps left)` is true."""
    stage = partial(_stage, key, induction, choose)

    def several_steps(state: tuple[Stage, Array]) -> tuple[Stage, Array]:
        later, left = state
        step = jnp.maximum(left - BACKUPS_PER_CHECK, 0)
        psi = lax.fori_loop(1, left - step, lambda i, psi: stage(psi, left - i).psi, later.psi)
        current = stage(psi, step)
        return current, jnp.where(is_final(psi, current, step), 0, step)

    start = (_after_last(stage, induction.last()), jnp.int32(horizon))
    return lax.while_loop(lambda state: state[1] > 0, several_steps, start)[0]


def _stage(
    key: PRNGKeyArray, induction: Induction, choose: PolicyChoice, psi: Any, step: Array
) -> Stage:
    backup_key, advance_key = jax.random.split(jax.random.fold_in(key, step))
    q, weights, work = induction.backup(backup_key, psi)
    # The barriers keep XLA from computing these again for each of their uses.
    q, weights = lax.optimization_barrier((q, weights))
    policy = lax.optimization_barrier(choose(step, q, weights))
    return Stage(induction.advance(advance_key, work, q, policy), q, weights, policy)


def _after_last(stage: Callable[[Any, Array], Stage], psi: Any) -> Stage:
    """A stage that holds `psi`, and zeros of the right shapes elsewhere, to start a loop from."""
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(stage, psi, jnp.int32(0)))._replace(psi=psi)
