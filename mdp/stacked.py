"""Several batches of MDP draws as one batch, whatever their kernels."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from induct.mdp.core import MDP
from induct.mdp.kernels import DenseKernel, Kernel, OutcomeProbabilities, RowValues, Values
from induct.mdp.numerics.pytree import pytree, static
from induct.mdp.rows import Rows
from induct.mdp.stats import SufficientStats


@pytree
class StackedKernel:
    """The kernels of equal batches, one after another.

    Attributes:
        batches: One kernel whose every array has a further first axis, the batch.
        n_batches: Its length.
    """

    batches: Kernel
    n_batches: int = static()

    def expect(self, values: Values) -> RowValues:
        by_batch = values.reshape(len(values), self.n_batches, -1).swapaxes(0, 1)
        expected = lax.map(lambda each: each[0].expect(each[1]), (self.batches, by_batch))
        return expected.swapaxes(0, 1).reshape(expected.shape[1], -1)

    def dense(self) -> Float[Array, "draws rows states"]:
        return lax.collapse(lax.map(lambda kernel: kernel.dense(), self.batches), 0, 2)

    def split(self, rows: Rows, stats: SufficientStats) -> OutcomeProbabilities:
        raise NotImplementedError("Each batch's rewards were averaged when it was drawn.")


@jax.jit
def stack_mdps(batches: list[MDP]) -> MDP:
    """Join batches of the same size and rows. The rewards' sds are dropped."""
    kernel: Kernel = StackedKernel(
        jax.tree.map(lambda *parts: jnp.stack(parts), *(mdp.kernel for mdp in batches)),
        len(batches),
    )
    if isinstance(batches[0].kernel, DenseKernel):
        kernel = DenseKernel(kernel.dense())
    reward = jnp.concatenate([mdp.reward for mdp in batches], 1)
    return MDP(batches[0].rows, kernel, reward, reward_sd=jnp.zeros((1, 1)))
