import jax
import jax.numpy as jnp
import numpy as np
import pytest

import induct as ii
from induct.experiments import simulator


@pytest.mark.parametrize("capacity", [None, 80])
def test_the_blocks_of_a_gpu_take_the_same_steps(monkeypatch, capacity):
    monkeypatch.setattr(simulator, "UNROLLED_STEPS", 4)
    env = ii.environment("deepsea:5")
    compiled, keys = simulator.Simulator.of(env), jax.random.split(jax.random.key(0), 3)
    edges = jnp.stack([compiled.edges(env.agent_space().uniform_policy())] * 3)
    walks = []
    for cpu in (True, False):
        monkeypatch.setattr(simulator, "on_cpu", lambda cpu=cpu: cpu)
        walks.append(
            compiled.walk(keys, edges, jax.vmap(compiled.reset)(keys), 5, jnp.int32(71), capacity)
        )
    jax.tree.map(np.testing.assert_array_equal, *walks)
    assert walks[1][2].sum(1).tolist() == [71] * 3


def test_an_impossible_choice_among_many_has_no_chance():
    rng = np.random.default_rng(0)
    chances = (rng.random((200, 100)) * (rng.random((200, 100)) < 0.3)).astype(np.float32)
    widths = np.diff(simulator._upper_edges(jnp.asarray(chances)), prepend=0)
    assert not widths[chances == 0].any()
