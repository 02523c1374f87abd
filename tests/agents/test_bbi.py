import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles.policy_worth import planned, worth
from quick_compile import leaning_link, quick_compile  # noqa: F401

import induct as ii
from induct.agents import BBI
from induct.agents.base import Task
from induct.agents.bbi import _mean_is_settled, greedy_choice
from induct.agents.objectives import Mean
from induct.inference.backward import backward_pass_until
from induct.inference.methods.method1 import CoupledInduction
from induct.mdp.core import MDP
from induct.mdp.space import Space


@jax.jit
def settled_pass(mdp, discount, horizon):
    task = Task(Space.of(mdp.n_states, 3), discount, None)
    return backward_pass_until(
        jax.random.key(0),
        CoupledInduction(mdp, discount),
        horizon,
        greedy_choice(Mean(), mdp.rows, task.space),
        lambda *state: _mean_is_settled(mdp, task, *state),
    )


def by_numpy(P, R, discount, horizon):
    V = np.zeros(R.shape[:2])
    for _ in range(horizon):
        Q = R + discount * np.einsum("jsat,jt->jsa", P, V)
        policy = Q.mean(0).argmax(1)
        V = Q[:, np.arange(len(policy)), policy]
    return policy, V


def particles(seed, concentration):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(15, concentration), (2, 15, 3)), rng.normal(size=(2, 15, 3))


@given(
    st.integers(0, 10**6),
    st.sampled_from([0.003, 0.05, 1]),
    st.sampled_from([0.5, 0.99, 1.0]),
    st.integers(1, 100),
)
def test_stopping_early_never_changes_the_policy(seed, concentration, discount, horizon):
    P, R = particles(seed, concentration)
    with jax.enable_x64(True):
        found = settled_pass(MDP.from_arrays(P, R), discount, horizon).policy
    assert (
        np.asarray(found).reshape(15, 3).argmax(1).tolist()
        == by_numpy(P, R, discount, horizon)[0].tolist()
    )


def test_a_chain_that_mixes_fast_is_settled_in_a_few_stages(x64):
    P, R = particles(0, 1)
    values = settled_pass(MDP.from_arrays(P, R), 0.99, 100).psi.T
    assert any(np.allclose(values, by_numpy(P, R, 0.99, n)[1]) for n in (4, 8, 12))


def test_bbi_plans_from_method_3():
    belief = ii.fit(
        ii.simulate("nchain", steps=50_000), ii.priors.paper().replace(link=leaning_link)
    )
    assert worth("nchain", [planned(BBI(method="3", horizon=30), belief)]) == pytest.approx(1)
