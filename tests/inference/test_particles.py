import jax
import numpy as np
import pytest
from statistics_checks import assert_same_moments

import induct as ii
from induct.inference.particles import draw_particles
from induct.mdp.rows import Rows


@pytest.mark.slow
def test_particles_have_the_posteriors_spread_and_not_that_of_one_sampler_state(x64):
    """Half of 40 actions are seen three times, so their means rest on the shared hyperparameters."""
    rng, action = np.random.default_rng(0), np.repeat(np.arange(40), [60, 3] * 20)
    log = {
        "state": 0 * action,
        "action": action,
        "reward": rng.normal(rng.normal(0, 0.2, 40)[action]),
    }
    belief = ii.fit(log | {"next_state": 1 + 0 * action, "terminated": action >= 0})
    posterior = ii.evaluate(belief, discount=0, debias=False, draws=4000).posterior
    q, encoded = posterior["q"].values.reshape(-1, 2, 40)[:, 0], belief.padded
    mdp = draw_particles(1, encoded.chain(1), Rows.all(encoded.space, encoded.stats), 512)
    assert_same_moments(np.asarray(mdp.reward)[1:40:2].mean(0), q[:, 1::2].mean(1))
    values = jax.random.normal(jax.random.key(0), (mdp.n_states, 512))
    dense = np.einsum("drs,sd->rd", mdp.kernel.dense(), values)
    np.testing.assert_allclose(mdp.kernel.expect(values), dense, atol=1e-9)

    def cvar(draws):
        return np.sort(draws, 0)[: len(draws) // 10].mean(0)

    for seed in range(4):
        (chosen,) = ii.plan(belief, discount=0, objective="cvar:0.1", seed=seed, draws=32).policy[
            "action"
        ]
        # The mean of the worst 51 of 512 particles has a standard error of 0.09 sds.
        assert cvar(q)[chosen] > cvar(q).max() - 0.4 * q[:, chosen].std()
