import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from quick_compile import quick_compile  # noqa: F401

import induct as ii
from induct.priors.links import AlphaLink, ResidualLink
from induct.priors.values import EmpiricalValues, GaussianValues, GPValues, StageValues

LOG = pd.DataFrame({"state": [0, 1], "action": 0, "reward": [1.0, 0], "next_state": [1, 0]})
CONTEXT = ii.fit(LOG, "paper").unpadded.context


def test_toml_declares_a_process_over_a_table_of_features(tmp_path):
    (tmp_path / "where.csv").write_text("state,x,y\n7,9,9\n1,3,4\n0,0,0\n")
    (tmp_path / "prior.toml").write_text(
        '[value]\nkind = "gp"\nfeatures = "where.csv"\nlength = 5\n'
        '[link]\nkind = "residual"\nempirical = true\n'
    )
    prior = ii.priors.from_toml(tmp_path / "prior.toml")
    linked = prior.build_value_model(CONTEXT)
    root, near = np.asarray(linked.value.root), np.exp(-0.5)
    np.testing.assert_allclose(root @ root.T, [[1, near], [near, 1]], atol=1e-6)
    assert linked.link.empirical


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: GaussianValues(sd=0), "value.sd must be positive"),
        (lambda: GaussianValues(level_sd=-1), "must not be negative"),
        (lambda: EmpiricalValues(StageValues()), "Gaussian or GP"),
        (lambda: AlphaLink(floor=0), "link.floor must be positive"),
        (lambda: AlphaLink(samples=1.5), "link.samples"),
        (lambda: ResidualLink(empirical="yes"), "true or false"),
        (lambda: GPValues(features=[1, 2, 3]).build(CONTEXT), "each of the 2 states"),
        (lambda: GPValues(features=pd.DataFrame({"state": [0], "x": 1})).build(CONTEXT), "no row"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(declare, message):
    with pytest.raises(ValueError, match=message):
        declare()


def misnamed(given, q, v):
    numpyro.sample("T", dist.Normal())


def misshapen(given, q, v):
    numpyro.sample("transition", dist.Dirichlet(np.ones(2)))


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        ({"value": StageValues()}, {}, "needs a horizon"),
        ({"value": lambda given: np.zeros(5)}, {}, "must return Q"),
        ({"link": misnamed}, {}, "site named 'transition'"),
        ({"link": misshapen}, {}, r"shape \(2, 1, 2\)"),
        ({}, {"estimator": "sms"}, "Did you mean 'smc'"),
    ],
)
def test_a_model_that_does_not_fit_the_method_is_refused(parts, options, message):
    belief = ii.fit(LOG, ii.priors.paper().replace(**parts))
    with pytest.raises(ValueError, match=message):
        ii.evaluate(belief, discount=0.9, method="2b", **options)
