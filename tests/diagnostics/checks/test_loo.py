import numpy as np
from scipy.special import gammaln

import induct as ii
from induct.diagnostics.checks.loo import psis_loo


def test_a_prior_that_predicts_worse_loses(belief, stubborn):
    found = ii.compare_priors(ii.fit(belief.log, stubborn), "paper")
    assert found.passed is False and list(found.table.index) == ["paper", "current"]
    assert ii.compare_priors(belief, {"stubborn": stubborn}).passed
    assert found.plot().axes


def test_loo_matches_the_closed_form_and_knows_when_it_fails():
    """Episodes of 10 coin flips, under a uniform prior."""
    rng = np.random.default_rng(0)
    heads = rng.binomial(10, 0.3, 50)

    def log_likelihood(heads):
        p = rng.beta(1 + heads.sum(), 1 + (10 - heads).sum(), 4000)
        return np.outer(heads, np.log(p)) + np.outer(10 - heads, np.log1p(-p))

    def evidence(heads, flips):
        return gammaln(1 + heads) + gammaln(1 + flips - heads) - gammaln(2 + flips)

    drawn = log_likelihood(heads)
    left_out = evidence(heads.sum(), 500) - evidence(heads.sum() - heads, 490)
    assert np.all(abs(psis_loo(drawn) - left_out) < 5 * drawn.std(1) / np.sqrt(4000))
    assert psis_loo(log_likelihood(np.array([0, 0, 10]))) is None
