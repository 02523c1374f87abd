"""Policy evaluation by the two methods that refit a Gaussian: `1-paper` and `mean-field`."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Array, Float

from induct.inference.backward import Stage, backward_pass
from induct.inference.methods import induction_for
from induct.inference.posterior import MDPPosterior
from induct.inference.printed import N_MDPS, Gaussian
from induct.inference.query import Answer, Query, ValueDraws, policy_at
from induct.inference.weights import effective_size


@partial(jax.jit, static_argnames=("method", "draws", "n_mdps"))
def _refit(
    seed: Array, posterior: MDPPosterior, query: Query, method: str, draws: int, n_mdps: int
) -> tuple[ValueDraws, Float[Array, "steps"]]:
    assert query.horizon is not None
    mdp_key, policy_key, pass_key, noise_key, pick_key = jax.random.split(jax.random.key(seed), 5)
    induction = induction_for(
        method, mdp_key, posterior, query.rows, query.discount, query.horizon, n_mdps
    )
    policy = query.draw_policy(policy_key, n_mdps)
    start = query.start / query.start.sum()

    def keep(stage: Stage) -> tuple[Array, Array]:
        mean, factor = stage.psi.gaussian
        at_start = Gaussian((mean @ start)[None], (start @ factor)[None])
        return at_start.sample(noise_key, draws)[0], effective_size(stage.psi.weights.ravel())

    first, (stages, ess) = backward_pass(
        pass_key, induction, query.horizon, lambda step, q, weights: policy_at(policy, step), keep
    )
    # One key for every stage and for the values, so that the first stage is their start value.
    value = first.psi.gaussian.sample(noise_key, draws)
    q = first.q[:, jax.random.choice(pick_key, n_mdps, (draws,), p=first.weights)]
    return ValueDraws(value, q, stages[0], stages), ess


def refitted_draws(
    seed: int,
    posterior: MDPPosterior,
    query: Query,
    method: str,
    draws: int,
    chains: int,
    with_q: bool,
    n_mdps: int = N_MDPS,
) -> Answer:
    """Draws from ψ_1 of one backward pass. `q` is resampled from its `n_mdps` particles."""
    drawn, ess = jax.tree.map(np.asarray, _refit(seed, posterior, query, method, draws, n_mdps))
    drawn = drawn if with_q else drawn._replace(q=None)
    return Answer(drawn, chains, weights={"ess": ((), ess.min()), "stage_ess": (("step",), ess)})
