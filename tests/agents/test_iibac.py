import jax
import numpy as np
import pytest
from oracles.policy_worth import worth
from quick_compile import leaning_link, quick_compile  # noqa: F401

import induct as ii
from induct.agents import Task
from induct.agents.iibac import IIBAC, PrintedIIBAC
from induct.priors.values import GaussianValues

PRIOR = ii.priors.paper().replace(link=leaning_link)
BELIEF = ii.fit(ii.simulate("nchain", steps=50_000), PRIOR)


def climb(agent, updates, value=None):
    """The worth of the policy after each update on the same long log."""
    encoded = BELIEF.unpadded
    task = Task(
        encoded.space,
        0.99,
        encoded.prior,
        value_model=ii.priors.Prior(value=value, link=leaning_link).build_value_model(
            encoded.context
        ),
    )
    plan, policies = jax.jit(type(agent).plan), []
    with jax.enable_x64(True):
        memory = np.zeros((5, 2))
        for seed in range(updates):
            memory, policy = plan(agent, jax.random.key(seed), task, encoded.chain(0), memory)
            policies.append(np.asarray(policy))
    return worth("nchain", policies)


@pytest.mark.slow
@pytest.mark.parametrize("mean", [360, -3600])
def test_iibac_reaches_the_optimum_wherever_its_value_prior_lies(mean):
    assert climb(IIBAC(), 10, GaussianValues(mean, 10, 100))[-1] > 0.98


@pytest.mark.slow
def test_the_printed_agent_improves_on_its_first_policy():
    shares = climb(PrintedIIBAC(n_values=20, n_resampled=10), 30)
    assert shares[-1] > shares[0] + 0.1


def test_a_method_with_a_horizon_is_refused():
    with pytest.raises(ValueError, match="'2b' or '3b'"):
        IIBAC(method="2")
