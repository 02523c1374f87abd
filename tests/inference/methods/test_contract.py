"""Every method in the registry behaves as its traits say. A new entry is tested with no change here."""

import numpy as np
import numpyro
import pytest
import xarray as xr
from oracles import baseline
from statistics_checks import assert_same_distribution

import induct as ii
from induct.agents import BBI
from induct.inference.methods import METHODS
from induct.models.distributions import SupportDirichlet

LOG = ii.simulate("nchain", steps=300, seed=1)
BELIEF = ii.fit(LOG, "paper")
POLICY = np.array([0, 0, 1, 0, 0])
DISCOUNT, HORIZON = 0.9, 4
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def horizon_of(method):
    return HORIZON if method.has_horizon else None


def evaluate(method, belief=BELIEF, **changes):
    settings = {"discount": DISCOUNT, "horizon": horizon_of(method), "method": method.name}
    return ii.evaluate(belief, POLICY, **settings | changes)


@each_method
def test_it_either_needs_a_horizon_or_takes_none(method):
    if method.has_horizon:
        with pytest.raises(ValueError, match=f"Method {method.name} needs a horizon"):
            evaluate(method, horizon=None)
        assert BBI(method=method.name).method == method.name
    else:
        with pytest.raises(ValueError, match=f"Method {method.name} has no horizon"):
            evaluate(method, horizon=HORIZON)
        with pytest.raises(ValueError, match="BBI takes one of the methods"):
            BBI(method=method.name)


@each_method
def test_an_estimator_that_it_does_not_list_is_refused(method):
    if method.estimators:
        with pytest.raises(ValueError, match=f"Did you mean '{method.estimators[0]}'"):
            evaluate(method, estimator=method.estimators[0] + "s")
    else:
        with pytest.raises(ValueError, match="no choice of estimator"):
            evaluate(method, estimator="auto")


@pytest.mark.parametrize("name", [name for name in METHODS if METHODS[name].max_outcomes])
def test_a_dense_method_refuses_too_many_states(name):
    method = METHODS[name]
    n_states = int((method.max_outcomes / 2) ** 0.5) + 1
    belief = ii.fit(LOG, ii.priors.Prior(structure=ii.priors.Structure(states=n_states)))
    with pytest.raises(ValueError, match=f"Method {name} is dense.*{method.max_outcomes:,}"):
        ii.evaluate(belief, "uniform", discount=DISCOUNT, horizon=horizon_of(method), method=name)


@each_method
def test_it_runs_the_link_only_if_it_says_so(method):
    class LinkWasRun(Exception):
        pass

    def link(given, q, v):
        raise LinkWasRun

    belief = ii.fit(LOG, ii.priors.paper().replace(link=link))
    if method.uses_value_model:
        with pytest.raises(LinkWasRun):
            evaluate(method, belief)
    else:
        xr.testing.assert_equal(evaluate(method, belief).posterior, evaluate(method).posterior)


@pytest.mark.parametrize("name", [name for name in METHODS if not METHODS[name].uses_value_model])
def test_its_draws_are_exact_or_too_narrow_as_it_says(name):
    method, oracle = METHODS[name], baseline.Belief(5, 2)
    oracle.update(LOG.state, LOG.action, LOG.reward, LOG.next_state)
    rng = np.random.default_rng(0)
    theirs = baseline.value_draws(oracle, POLICY, DISCOUNT, 4000, rng, horizon_of(method))
    ours = evaluate(method).posterior["value"].values.reshape(-1, 5)
    if method.exact:
        assert_same_distribution(ours, theirs)
    else:
        with pytest.raises(AssertionError):
            assert_same_distribution(ours, theirs)
    assert (ours[:, 0].std() < 0.75 * theirs[:, 0].std()) == method.understates_spread


def independent_link(given, q, v):
    """The paper's prior on transitions, whatever the values. Every estimator can then succeed."""
    numpyro.sample("transition", SupportDirichlet(given.full_floor()))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The weights")
@pytest.mark.parametrize(
    ("name", "estimator"),
    [(name, estimator) for name in METHODS for estimator in METHODS[name].estimators],
)
def test_each_estimator_that_it_lists_gives_draws(name, estimator):
    belief = ii.fit(LOG, ii.priors.paper().replace(link=independent_link))
    tree = evaluate(METHODS[name], belief, estimator=estimator, draws=16)
    values = tree.posterior["value"].values.reshape(-1, 5)
    assert len(values) == 16 and np.isfinite(values).all()
    assert tree.attrs["estimator"] == estimator
