import jax.numpy as jnp
import pytest

import induct as ii


class Confused:
    def init(self, key, task):
        return ()

    def observe(self, task, state, batch):
        return state

    def replan(self, key, task, state):
        return state, jnp.ones(task.space.allowed.shape)


def test_a_policy_that_is_no_distribution_is_an_error():
    with pytest.raises(ii.InferenceError, match="does not sum to 1"):
        ii.Learner(Confused(), 2, 2).act(0)
