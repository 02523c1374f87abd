import arviz_base
import numpy as np

import induct as ii
from induct.diagnostics.checks import power_scaling


def test_power_scaling(evaluate_uniform, belief):
    def scaled(kappa):
        rewards = ii.priors.NormalGamma(5, kappa)
        fitted = ii.fit(belief.log, ii.priors.Prior(ii.priors.Dirichlet(1.0), rewards))
        return ii.check_power_scaling(evaluate_uniform(fitted), fitted, draws=4000)

    assert scaled(0.01).passed
    found = scaled(100)
    assert found.passed is False and found.plot().axes


def test_a_flat_prior_has_no_sensitivity():
    value = np.random.default_rng(0).normal(size=(1, 1000))
    groups = {
        "posterior": {"start_value": value},
        "log_prior": {"mdp": 0 * value},
        "log_likelihood": {"log": -(value**2) / 2},
    }
    found = power_scaling._finding(arviz_base.from_dict(groups), seed=0)
    assert found.passed and found.table.loc["prior", "sensitivity"] == 0
