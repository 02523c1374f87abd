"""The backward pass of Eq. 2, which every finite-horizon method and BBI share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from induct.models.control import STRIDE
from induct.models.mdp import MDP, RowPolicy, RowValues, Values
from induct.models.pytree import pytree

Weights = Float[Array, "draws"]
# The policy of a step (0 is the first), given that step's weighted Q particles.
Choice = Callable[[Int[Array, ""], RowValues, Weights], RowPolicy]


class Induction(Protocol):
    """A way to get P(V_i | V_i+1, D). `psi` is its representation of the value distribution."""

    def last(self) -> Any:
        """ψ after the last step, where every value is 0."""
        ...

    def backup(self, key: PRNGKeyArray, psi: Any) -> tuple[RowValues, Weights, Any]:
        """Weighted particles of Q_i, and whatever `advance` needs of the work."""
        ...

    def advance(self, key: PRNGKeyArray, work: Any, q: RowValues, policy: RowPolicy) -> Any:
        """ψ_i under the step's policy."""
        ...


class Stage(NamedTuple):
    psi: Any
    q: RowValues
    weights: Weights
    policy: RowPolicy


def _stage(key: PRNGKeyArray, induction: Induction, choose: Choice, psi: Any, step: Array) -> Stage:
    backup_key, advance_key = jax.random.split(jax.random.fold_in(key, step))
    q, weights, work = induction.backup(backup_key, psi)
    # The barriers keep XLA from computing these again for each of their uses.
    q, weights = lax.optimization_barrier((q, weights))
    policy = lax.optimization_barrier(choose(step, q, weights))
    return Stage(induction.advance(advance_key, work, q, policy), q, weights, policy)


def _beyond_last(stage: Callable[[Any, Array], Stage], psi: Any) -> Stage:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(stage, psi, jnp.int32(0)))._replace(psi=psi)


def backward_pass(
    key: PRNGKeyArray,
    induction: Induction,
    horizon: int,
    choose: Choice,
    keep: Callable[[Stage], Any] = lambda stage: None,
) -> tuple[Stage, Any]:
    """The first step's stage, and `keep` of every stage, stacked with the first step first."""
    stage = partial(_stage, key, induction, choose)

    def recede(later: Stage, step: Array) -> tuple[Stage, Any]:
        current = stage(later.psi, step)
        return current, keep(current)

    steps = jnp.arange(horizon, dtype=jnp.int32)
    return lax.scan(recede, _beyond_last(stage, induction.last()), steps, reverse=True)


def pass_until(
    key: PRNGKeyArray,
    induction: Induction,
    horizon: int,
    choose: Choice,
    is_final: Callable[[Any, Stage, Int[Array, ""]], Bool[Array, ""]],
) -> Stage:
    """The first step's stage, or an earlier result that `is_final(later ψ, stage, steps left)`."""
    stage = partial(_stage, key, induction, choose)

    def stride(state: tuple[Stage, Array]) -> tuple[Stage, Array]:
        later, left = state
        step = jnp.maximum(left - STRIDE, 0)
        psi = lax.fori_loop(1, left - step, lambda i, psi: stage(psi, left - i).psi, later.psi)
        current = stage(psi, step)
        return current, jnp.where(is_final(psi, current, step), 0, step)

    start = (_beyond_last(stage, induction.last()), jnp.int32(horizon))
    return lax.while_loop(lambda state: state[1] > 0, stride, start)[0]


@pytree
class Coupled:
    """Method 1 with (MDP, V) pairs as particles, so that P(μ | V_i+1, D) of Eq. 3 is exact."""

    mdp: MDP
    discount: ArrayLike

    def last(self) -> Values:
        return self.mdp.zero_values()

    def backup(self, key: PRNGKeyArray, psi: Values) -> tuple[RowValues, Weights, None]:
        n = self.mdp.n_draws
        return self.mdp.q_values(psi, self.discount), jnp.full(n, 1 / n), None

    def advance(self, key: PRNGKeyArray, work: None, q: RowValues, policy: RowPolicy) -> Values:
        return self.mdp.average(policy, q)
