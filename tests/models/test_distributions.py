import jax
import numpy as np
import pytest
from scipy import stats
from statistics_checks import assert_follows

from induct.models.distributions import Beta, CountDirichlet, Gamma, Normal, SupportDirichlet

pytestmark = pytest.mark.usefixtures("x64")


def sampled(make):
    return np.asarray(jax.jit(lambda key: make().sample(key, (20_000,)))(jax.random.key(0)))


@pytest.mark.parametrize(
    ("make", "reference"),
    [
        (lambda: Normal(1.0, 3.0), stats.norm(1, 3)),
        (lambda: Gamma(2.5, 4.0), stats.gamma(2.5, scale=1 / 4)),
        (lambda: Beta(0.4, 3.0), stats.beta(0.4, 3)),
    ],
    ids=["normal", "gamma", "beta"],
)
def test_the_fast_samplers_keep_numpyros_parameters(make, reference):
    assert_follows(sampled(make), reference)


def test_a_count_dirichlet_adds_the_counts_to_the_prior():
    prior, counts = np.array([[0.3, 1.0, 2.0], [0.7, 0.7, 0.7]]), np.array([[4, 0, 1], [0, 0, 0]])
    point = np.array([0.2, 0.5, 0.3])
    found = jax.jit(lambda: CountDirichlet.of(prior, counts).log_prob(point))()
    np.testing.assert_allclose(found, [stats.dirichlet.logpdf(point, a) for a in prior + counts])


def test_a_support_dirichlet_is_a_dirichlet_on_its_positive_entries():
    alpha, point = np.array([0.5, 0.0, 3.0, 2.0]), np.array([0.1, 0.0, 0.6, 0.3])
    found = jax.jit(lambda: SupportDirichlet(alpha).log_prob(point))()
    assert found == pytest.approx(stats.dirichlet.logpdf(point[alpha > 0], alpha[alpha > 0]))
    draws = sampled(lambda: SupportDirichlet(alpha))
    assert not draws[:, 1].any()
    assert_follows(draws[:, 2], stats.beta(3, 2.5))
