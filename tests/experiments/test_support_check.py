import numpy as np
import pytest

import induct as ii
from induct.priors import BetaBernoulli, Dirichlet, Prior


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Prior(Dirichlet(support=lambda s, a: [0])), "next state 1 is outside"),
        (BetaBernoulli(), "reward is 2"),
    ],
)
def test_a_prior_that_the_environment_contradicts_is_an_error(prior, message):
    with pytest.raises(ValueError, match=message):
        ii.run("nchain", prior=prior, steps=10)
    with pytest.raises(ValueError, match=message):
        ii.Learner("psrl", 2, 2, prior=prior).observe(0, 0, np.float32(2), 1)
