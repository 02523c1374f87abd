from dataclasses import replace

import numpy as np
import pytest

from induct.inference.samplers.hierarchical_rewards import fit_reward_units
from induct.mdp.space import Space
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate

pytestmark = pytest.mark.usefixtures("x64")


def stats_of(rewards, n_outcomes):
    """Outcomes of unequal counts, whose means are rounded differently."""
    pair = np.random.default_rng(0).geometric(0.5, len(rewards)) % n_outcomes
    return tabulate(Space.of(2, 2), Steps(pair, 0 * pair, rewards))


@pytest.mark.parametrize("n_outcomes", [1, 4])
@pytest.mark.parametrize("count", [3, 1000, 300_000])
@pytest.mark.parametrize("reward", [0.1, 0.5, -1 / 3, 1e6 + 0.1, 1e-140, 1e-200, 1.1e100])
def test_equal_rewards_have_ten_times_their_size_as_scale(reward, count, n_outcomes):
    units = fit_reward_units(stats_of(np.full(count, reward), n_outcomes))
    np.testing.assert_allclose([units.location, units.scale], [reward, 10 * abs(reward)], 1e-9)
    assert 0 < units.noise <= 1


def test_equal_rewards_are_found_at_the_largest_count():
    count, mean = 2**31 - 1, 0.1 * (1 + 3e-8)
    stats = stats_of(np.array([mean]), 1)
    scatter = stats.scatter.at[0].set(count * (mean - 0.1) ** 2 * (1 + 3e-8))
    stats = replace(stats, count=stats.count.at[0].set(count), scatter=scatter)
    assert float(fit_reward_units(stats).scale) == pytest.approx(1)


@pytest.mark.parametrize("n_outcomes", [1, 4])
@pytest.mark.parametrize("location", [1e6, 1e9, 1e10])
def test_a_small_spread_is_kept(location, n_outcomes):
    rewards = np.random.default_rng(1).normal(location, 0.01, 300_000)
    assert float(fit_reward_units(stats_of(rewards, n_outcomes)).scale) == pytest.approx(0.01, 0.05)
