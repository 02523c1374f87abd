"""Algorithm 1 as printed, and its limit with uniform weights."""

import jax
import numpy as np
import pytest
from scipy import special

import induct as ii
from induct.inference.methods.printed_ops import kernel_weights

BELIEF = ii.fit(ii.simulate("nchain", steps=300, seed=1), "paper")
N_MDPS, N_VALUES = 10, 20


def evaluate(method):
    return ii.evaluate(BELIEF, "uniform", discount=0.99, horizon=100, method=method)


def line_7(values, utilities, width):
    """w_jk ∝ Σ_s exp(-(V^(k)(s) - u_j(s))² / 2σ²), normalised over j. Each k has an equal share."""
    log_kernel = [
        [special.logsumexp(-((value - utility) ** 2) / (2 * width**2)) for value in values]
        for utility in utilities
    ]
    return special.softmax(log_kernel, axis=0) / len(values)


# At the smallest width, every term of the plain formula underflows.
@pytest.mark.parametrize("width", [3.0, 0.3, 1e-5])
def test_the_weights_are_those_of_line_7(x64, width):
    rng = np.random.default_rng(0)
    values, utilities = rng.normal(size=(N_VALUES, 5)), rng.normal(size=(N_MDPS, 5))
    found = jax.jit(kernel_weights)(values.T, utilities, width)
    np.testing.assert_allclose(found, line_7(values, utilities, width), rtol=1e-9, atol=1e-20)


def test_only_mean_field_has_uniform_weights():
    uniform, weighted = (evaluate(method)["weights"] for method in ("mean-field", "1-paper"))
    np.testing.assert_allclose(uniform["stage_ess"], N_MDPS * N_VALUES, rtol=1e-12)
    assert uniform["ess"] == pytest.approx(N_MDPS * N_VALUES, rel=1e-12)
    # After the last step all values and all returns are 0, so the kernel tells no MDP apart.
    *earlier, last = weighted["stage_ess"].values
    assert last == pytest.approx(N_MDPS * N_VALUES, rel=1e-12)
    assert max(earlier) < N_MDPS * N_VALUES - 1e-6
    assert weighted["ess"] == min(earlier)


@pytest.mark.parametrize("method", ["1-paper", "mean-field"])
def test_the_refitted_methods_get_the_mean_and_lose_the_spread(method):
    exact, refit = evaluate("1").posterior, evaluate(method).posterior
    truth, found = exact["start_value"].values, refit["start_value"].values
    # The mean rests on 10 MDPs, and the kernel may put its weight on a few of them.
    assert abs(found.mean() - truth.mean()) < 2 * truth.std()
    assert 0.02 < found.std() / truth.std() < 0.25
    np.testing.assert_allclose(found, refit["value"].sel(state=0))
