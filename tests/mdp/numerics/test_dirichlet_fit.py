import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statistics_checks import assert_mean

from induct.mdp.numerics.dirichlet_fit import KNOTS, expected_error, optimal_concentration

pytestmark = pytest.mark.usefixtures("x64")
STATES, ROWS = 6, 8


def objective(alpha, target, values, penalty):
    """Eq. 12 from the Dirichlet's covariance matrix, not from the sums that the solver uses."""
    mean = alpha / alpha.sum()
    covariance = (np.diag(mean) - np.outer(mean, mean)) / (alpha.sum() + 1)
    return (target - mean @ values) ** 2 + values @ covariance @ values + penalty * alpha @ alpha


def scipy_minimum(target, values, floor, penalty):
    bounds = [(least, None if least else 0) for least in floor]
    starts = [floor, 5.0 * (floor > 0)]
    arguments = (target, values, penalty)
    return min(optimize.minimize(objective, x, arguments, bounds=bounds).fun for x in starts)


def random_rows(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    return rng.standard_t(3, rows).clip(-20, 20), stats.zscore(rng.standard_t(4, STATES))


@pytest.mark.parametrize(("least", "penalty"), [(0.5, 0.2), (0.5, 0.002), (0.05, 0.02)])
def test_it_matches_scipy_on_rows_with_their_own_supports(least, penalty):
    target, values = random_rows(int(1000 * penalty))
    floor = least * (np.random.default_rng(0).random((ROWS, STATES)) < 0.7)
    floor[:, 0] = least
    alpha = np.asarray(optimal_concentration(target, values, floor, penalty))
    assert np.array_equal(alpha > 0, floor > 0)
    for row in range(ROWS):
        reference = scipy_minimum(target[row], values, floor[row], penalty)
        assert objective(alpha[row], target[row], values, penalty) <= reference * (1 + 1e-6)


def test_many_rows_are_interpolated_with_little_loss():
    target, values = random_rows(0, len(KNOTS) + 1)
    floor = np.full((1, STATES), 0.4)
    alpha = np.asarray(optimal_concentration(target, values, floor, 0.2))
    for row in range(12):
        reference = scipy_minimum(target[row], values, floor[0], 0.2)
        assert objective(alpha[row], target[row], values, 0.2) <= reference * (1 + 1e-3)


@given(st.integers(0, 2**31), st.floats(0.02, 1), st.floats(0.003, 3))
def test_no_nearby_concentration_is_better(seed, least, penalty):
    target, values = random_rows(seed)
    alpha = np.asarray(
        optimal_concentration(target, values, np.full((ROWS, STATES), least), penalty)
    )
    assert alpha.min() >= least
    nearby = np.maximum(alpha + np.random.default_rng(seed).normal(0, 0.02, alpha.shape), least)
    for ours, other, aim in zip(alpha, nearby, target, strict=True):
        assert (
            objective(ours, aim, values, penalty) <= objective(other, aim, values, penalty) + 1e-7
        )


def test_the_expectation_matches_monte_carlo():
    rng = np.random.default_rng(0)
    (target, values), alpha = random_rows(1), rng.gamma(1, 1, (ROWS, STATES)) + 0.05
    drawn = np.stack([rng.dirichlet(row, 40_000) @ values for row in alpha], 1)
    assert_mean((target - drawn) ** 2, expected_error(alpha, target, values))
