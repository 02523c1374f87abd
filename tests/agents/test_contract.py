"""What holds for every agent, and what sets the default one apart."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import induct as ii
from induct.priors import BetaBernoulli, Dirichlet, Prior

# Waiting pays, but only for who then leaves. The bribe is not allowed at the door.
ERRAND = {
    "state": ["door", "door", "door", "hall", "hall", "hall"],
    "action": ["leave", "wait", "wait", "leave", "wait", "bribe"],
    "probability": [1, 0.9, 0.1, 1, 1, 1],
    "next_state": ["out", "hall", "door", "out", "hall", "door"],
    "reward": [0.5, 0, 0, 3, -1, -2],
    "terminated": [True, False, False, True, False, False],
}


@pytest.mark.parametrize("agent", ["psrl", "bql", "vdqn"])
def test_an_agent_learns_an_episodic_task_with_masks(agent):
    results = ii.run(
        ERRAND, agent, prior="paper", discount=0.9, steps=10_000, seeds=8, replan=10
    ).isel(agent=0)
    policy = results["policy"].mean("seed")
    assert policy.sel(state="door", action="bribe") == 0
    assert (
        min(policy.sel(state="door", action="wait"), policy.sel(state="hall", action="leave"))
        >= 0.75
    )


@pytest.mark.parametrize("scale", [1, 1000, 0.001])
def test_the_default_agent_finds_a_far_reward_whatever_its_unit(scale):
    """The near bank pays 200 times less, and is all that sets the prior's scale."""
    river = ii.environment("riverswim:12")
    results = ii.run(replace(river, reward=scale * river.reward), steps=8000, seeds=8)
    # A state may still mix in the other action to explore.
    upstream = results["policy"].sel(action=1)
    assert upstream.min() >= 0.5 and upstream.mean() > 0.95
    assert results["regret"][..., -1].max() < 800 * scale


class Confused:
    def init(self, key, task):
        return ()

    def observe(self, task, state, batch):
        return state

    def replan(self, key, task, state):
        return state, jnp.ones(task.space.allowed.shape)


def test_a_policy_that_is_no_distribution_is_an_error():
    with pytest.raises(ii.InferenceError, match="does not sum to 1"):
        ii.Learner(Confused(), 2, 2).act(0)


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
        ii.Learner(Confused(), 2, 2, prior=prior).observe(0, 0, np.float32(2), 1)


def test_with_known_rewards_the_default_agent_crosses_a_long_river():
    results = ii.run("riverswim:20", steps=5000, seeds=2, known_rewards=True)
    assert results["policy"].sel(action=1).mean() > 0.9
    assert results["regret"][..., -1].max() < 800


def test_varied_rewards_get_fewer_forced_tries():
    agents = {str(n): ii.agents.Explorer(tries_when_varied=n) for n in (0.0, 3.0, 8.0)}
    results = ii.run(ii.environments.random_mdp(6, 4, 2), agents, steps=5000, seeds=8)
    none, few, many = results["regret"].isel(step=-1).mean("seed")
    assert max(none, few) < 0.7 * many
