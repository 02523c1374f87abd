import jax
import numpy as np
import pytest
from scipy import special, stats
from statistics_checks import LEVEL, assert_follows

from induct.mdp.numerics import variates

KEY = jax.random.key(3)
N = 200_000
gamma = jax.jit(lambda alpha: variates.gamma(KEY, alpha, (N,)))


def test_uniforms_are_independent_along_the_counter_and_between_streams_and_keys():
    draw = jax.jit(lambda key, stream: variates.uniform(key, (N,), stream))
    base = np.asarray(draw(KEY, 0))
    assert_follows(base, stats.uniform)
    others = [np.roll(base, lag) for lag in (1, 2, 264, 4096)]
    others += [
        draw(KEY, 1),
        draw(KEY, 2),
        draw(jax.random.key(4), 0),
        draw(jax.random.fold_in(KEY, 1), 0),
    ]
    for other in others:
        cells = np.histogram2d(base, other, 32, [[0, 1]] * 2)[0]
        assert stats.chisquare(cells.ravel()).pvalue > LEVEL / len(others)


def test_normal_quantile_is_exact_to_float32():
    levels = np.append((np.arange(0, 2**23, 257) + 0.5), 2**23 - 0.5) / 2**23
    ours = variates.normal_quantile(levels.astype(np.float32))
    np.testing.assert_allclose(ours, special.ndtri(levels), rtol=2e-6)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 1.0, 1.01, 2.0, 2.99, 37.5, 1e4, 1e7, 1, 2, 3, 50])
def test_gamma(alpha):
    assert_follows(gamma(alpha), stats.gamma(alpha))


def test_gamma_quantile_is_within_a_millionth_of_its_level():
    alpha, z = np.meshgrid(np.geomspace(3, 100, 97), np.linspace(-5.3, 5.3, 401))
    with jax.enable_x64(True):
        ours = np.asarray(variates.gamma_quantile(alpha**2 / 3, z))
    level = special.gammainc(alpha**2 / 3, ours)
    np.testing.assert_allclose(level, special.ndtr(z), atol=1e-6)
    np.testing.assert_allclose(np.minimum(level, 1 - level), special.ndtr(-abs(z)), rtol=0.01)


def test_half_gammas_that_share_an_exponential_are_independent():
    first, second = np.asarray(variates.half_gamma(KEY, (2, N)))
    assert_follows(second, stats.gamma(0.5))
    cells = np.histogram2d(*stats.gamma(0.5).cdf([first, second]), 32, [[0, 1]] * 2)[0]
    assert stats.chisquare(cells.ravel()).pvalue > LEVEL
    assert variates.half_gamma(KEY, (3, 5, 7)).min() > 0


def test_gamma_of_nothing_is_zero_and_of_nan_is_nan():
    assert not gamma(0.0).any()
    assert not gamma(0).any()
    assert np.isnan(gamma(np.nan)).all()


def test_log_gamma_survives_tiny_shapes():
    assert_follows(variates.log_gamma(KEY, 1e-3, (N,)), stats.loggamma(1e-3))
