import numpy as np
import pytest
from oracles import baseline
from statistics_checks import assert_same_distribution, assert_same_moments, is_uniform

import induct as ii

LOG = ii.simulate("nchain", steps=300, seed=1)
BELIEF = ii.fit(LOG, "paper")
ORACLE = baseline.Belief(5, 2)
ORACLE.update(LOG.state, LOG.action, LOG.reward, LOG.next_state)


def draws(tree, name="value"):
    values = tree.posterior[name].values
    return values.reshape(-1, *values.shape[2:])


@pytest.mark.parametrize("horizon", [None, 4])
@pytest.mark.parametrize("q", [True, False])
def test_draws_agree_with_the_numpy_oracle(horizon, q):
    policy = np.array([0, 0, 1, 0, 0])
    ours = ii.evaluate(BELIEF, policy, discount=0.9, horizon=horizon, draws=4000, q=q)
    theirs = baseline.value_draws(ORACLE, policy, 0.9, 4000, np.random.default_rng(0), horizon)
    assert_same_distribution(draws(ours), theirs)
    np.testing.assert_allclose(draws(ours, "start_value"), draws(ours)[:, 0])


def test_a_stochastic_policy_that_depends_on_time():
    rng = np.random.default_rng(0)
    policy = rng.dirichlet([0.3, 0.3], (4, 5))
    P, R, _ = ORACLE.sample(rng, 4000)
    V, by_step = np.zeros((4000, 5)), []
    for step in reversed(range(4)):
        Q = R + 0.9 * np.einsum("nsat,nt->nsa", P, V)
        V = (policy[step] * Q).sum(-1)
        by_step.insert(0, V[:, 0])
    ours = ii.evaluate(BELIEF, policy, discount=0.9, horizon=4, draws=4000)
    assert_same_distribution(draws(ours), V)
    assert_same_distribution(draws(ours, "q"), Q)
    assert_same_distribution(
        ours["stages"]["start_value"].values.reshape(4000, 4), np.transpose(by_step)
    )


def test_the_logged_policy_and_the_start_are_uncertain_too():
    """With sure rewards and transitions, all the doubt is in those two: Beta(3, 7) each."""
    ten = {"reward": [1] * 3 + [0] * 7, "terminated": [True] * 10}
    for which in ("action", "state"):
        log = ii.read_log(**ten, **{"state": [0] * 10, "action": [0] * 10, which: ten["reward"]})
        sure = ii.priors.Prior(ii.priors.Dirichlet(1e-6), ii.priors.NormalGamma(0, 1e-6, 1e6, 1e-6))
        ours = ii.evaluate(ii.fit(log, sure), discount=0.5, draws=4000, q=False)
        assert_same_moments(draws(ours, "start_value"), np.random.default_rng(0).beta(3, 7, 4000))


@pytest.mark.parametrize(
    ("method", "calibrated"), [("1", True), ("1b", True), ("mean-field", False)]
)
def test_simulation_based_calibration(method, calibrated):
    rng = np.random.default_rng(1)
    horizon = None if method == "1b" else 4
    s, a = np.divmod(np.arange(30) % 10, 2)
    ranks = []
    for seed in range(150):
        (P,), (R,), (precision,) = baseline.Belief(5, 2).sample(rng, 1)
        after = [rng.choice(5, p=row) for row in P[s, a]]
        log = ii.read_log(
            state=s,
            action=a,
            reward=rng.normal(R, precision**-0.5, (3, 5, 2)).ravel(),
            next_state=after,
        )
        step = 0.9 * P.mean(1)
        truth = sum(np.linalg.matrix_power(step, k) for k in range(horizon or 200)) @ R.mean(1)
        tree = ii.evaluate(
            ii.fit(log, "paper"),
            "uniform",
            discount=0.9,
            horizon=horizon,
            start=0,
            method=method,
            draws=128,
            seed=seed,
        )
        ranks.append(((draws(tree)[:, 2] < truth[2]).sum() + rng.random()) / 129)
    assert is_uniform(ranks) == calibrated
