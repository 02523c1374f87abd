"""What sets the default agent apart: it explores on purpose, whatever the rewards' unit."""

from dataclasses import replace

import pytest

import induct as ii


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 1000, 0.001])
def test_the_default_agent_finds_a_far_reward_whatever_its_unit(scale):
    """The near bank pays 200 times less, and is all that sets the prior's scale."""
    river = ii.environment("riverswim:12")
    results = ii.run(replace(river, reward=scale * river.reward), steps=8000, seeds=8)
    # A state may still mix in the other action to explore.
    upstream = results["policy"].sel(action=1)
    assert upstream.min() >= 0.5 and upstream.mean() > 0.95
    assert results["regret"][..., -1].max() < 800 * scale


@pytest.mark.slow
def test_with_known_rewards_the_default_agent_crosses_a_long_river():
    results = ii.run("riverswim:20", steps=5000, seeds=2, known_rewards=True)
    assert results["policy"].sel(action=1).mean() > 0.9
    assert results["regret"][..., -1].max() < 800


@pytest.mark.slow
def test_varied_rewards_get_fewer_forced_tries():
    agents = {str(n): ii.agents.Explorer(tries_when_varied=n) for n in (0.0, 3.0, 8.0)}
    results = ii.run(ii.environments.random_mdp(6, 4, 2), agents, steps=5000, seeds=8)
    none, few, many = results["regret"].isel(step=-1).mean("seed")
    assert max(none, few) < 0.7 * many
