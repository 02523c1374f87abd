import jax
import jax.numpy as jnp
import numpy as np
from scipy import special
from statistics_checks import assert_mean

from induct.inference.samplers.chinese_restaurant import log_gamma_ratio, sample_table_counts

KEY = jax.random.key(0)


def test_log_gamma_ratio_keeps_its_precision_at_large_counts():
    x = np.array([1e-12, 0.01, 1, 7.5, 1e3, 1e7])
    step = np.array([1e-12, 2, -0.7, 30, -5, 0.25])
    found = log_gamma_ratio(*(jnp.asarray(v, jnp.float32) for v in (x, step, x + step)))
    np.testing.assert_allclose(
        found, special.gammaln(x + step) - special.gammaln(x), rtol=2e-5, atol=2e-5
    )


def test_tables_have_the_moments_of_their_coins():
    counts, mass = (
        np.array([0, 1, 5, 9, 40, 40, 5000, 5000]),
        np.array([1, 1e-9, 2, 50, 0.3, 200, 0.05, 12]),
    )
    drawn = np.asarray(
        jax.jit(sample_table_counts)(KEY, np.tile(counts, (8000, 1)), np.tile(mass, (8000, 1)))
    )
    chances = [m / (m + np.arange(n)) for n, m in zip(counts, mass, strict=True)]
    mean, variance = np.transpose([(p.sum(), (p * (1 - p)).sum()) for p in chances])
    assert_mean(drawn, mean)
    assert_mean((drawn - mean) ** 2, variance)
