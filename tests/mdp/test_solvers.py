import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import baseline

from induct.mdp import control, solvers
from induct.mdp.core import MDP
from induct.mdp.space import Space

value = jax.jit(solvers.policy_value)
optimal = jax.jit(control.optimal_policy)


@given(st.integers(0, 10**6), st.sampled_from([4, 60]), st.sampled_from([0.5, 0.99, 0.9999]))
def test_values_and_optimal_policies_equal_numpy(seed, n_states, discount):
    rng = np.random.default_rng(seed)
    P, R = rng.dirichlet(np.full(n_states, 0.05), (n_states, 3)), rng.normal(size=(n_states, 3))
    policy = rng.dirichlet(np.ones(3), n_states)
    chain = np.einsum("sa,sat->st", policy, P)
    expected = np.linalg.solve(np.eye(n_states) - discount * chain, (policy * R).sum(1))
    with jax.enable_x64(True):
        mdp = MDP.from_arrays(P, R)
        found = value(mdp, policy.reshape(-1, 1), discount)
        best = value(
            mdp, optimal(mdp, Space.of(n_states, 3), discount, policy.ravel())[:, None], discount
        )
    np.testing.assert_allclose(np.ravel(found), expected, atol=1e-5 * abs(expected).max())
    np.testing.assert_allclose(np.ravel(best), baseline.solve(P, R, discount)[0], rtol=1e-5)


@pytest.mark.parametrize("fallback_entries", [0, solvers.FALLBACK_ENTRIES])
def test_a_long_cycle_defeats_krylov_and_is_still_solved(x64, monkeypatch, fallback_entries):
    monkeypatch.setattr(solvers, "FALLBACK_ENTRIES", fallback_entries)
    monkeypatch.setattr(solvers, "MAX_KRYLOV_STEPS", 20)
    n, discount = 100, 0.99
    mdp = MDP.from_arrays(np.roll(np.eye(n), 1, 1)[:, None], np.eye(n)[:, :1])
    found = jax.jit(lambda mdp: solvers.policy_value(mdp, jnp.ones((n, 1)), discount))(mdp)
    np.testing.assert_allclose(
        found[:, 0], discount ** (-np.arange(n) % n) / (1 - discount**n), 1e-6
    )


def test_many_large_batches_at_once_do_not_deadlock():
    """In a process of its own, since a deadlock cannot be interrupted."""
    program = """
import jax, numpy as np
from induct.inference.parallel import cores, in_threads
from induct.mdp.core import MDP
from induct.mdp.solvers import policy_value

mdp = MDP.from_arrays(np.full((512, 32, 1, 32), 1 / 32), np.ones((512, 32, 1)))
solve = jax.jit(lambda mdp: policy_value(mdp, np.ones((32, 1)), 0.5))
print(round(np.mean(in_threads(lambda *_: np.mean(solve(mdp)), range(40 * cores()), int)), 3))
"""
    assert (
        float(
            subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120).stdout
        )
        == 2
    )
