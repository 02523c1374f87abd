import induct as ii
from induct.priors import KnownRewards, Prior, Shared, Structure

log = ii.simulate("nchain", steps=500)
prior = Prior(
    transitions=Shared(lambda state, action: [0, min(state + 1, 4)]),
    rewards=KnownRewards(lambda state, action, after: 2 if after == 0 else 10 * (state == 4)),
    structure=Structure(states=5),
)
posterior = ii.evaluate(ii.fit(log, prior), "uniform", discount=0.9)


import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist


def one_slip(n_states):
    slip = numpyro.sample("slip", dist.Beta(2, 2))
    ahead = jnp.eye(n_states)[jnp.minimum(jnp.arange(n_states) + 1, n_states - 1)]
    back = jnp.eye(n_states)[jnp.zeros(n_states, int)]
    moves = jnp.stack([ahead, back], 1)
    numpyro.deterministic("transition", (1 - slip) * moves + slip * moves[:, ::-1])


belief = ii.fit(log, one_slip)
