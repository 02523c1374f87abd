import numpy as np
import pytest

from induct.inference.samplers.reward_units import fit_reward_units
from induct.mdp.space import Space
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate

pytestmark = pytest.mark.usefixtures("x64")
SPACE = Space.of(2, 2)


def stats_of(rewards, n_outcomes):
    """Outcomes of unequal counts, whose means are rounded differently."""
    pair = np.random.default_rng(0).geometric(0.5, len(rewards)) % n_outcomes
    return tabulate(SPACE, Steps(pair, 0 * pair, rewards))


@pytest.mark.parametrize("n_outcomes", [1, 4])
@pytest.mark.parametrize("count", [3, 1000, 300_000])
@pytest.mark.parametrize("reward", [0.1, 0.5, -1 / 3, 1e6 + 0.1, 1e-140, 1e-200, 1.1e100])
def test_equal_rewards_have_ten_times_their_size_as_scale(reward, count, n_outcomes):
    units = fit_reward_units(SPACE, stats_of(np.full(count, reward), n_outcomes))
    np.testing.assert_allclose([units.location, units.scale], [reward, 10 * abs(reward)], 1e-9)
    assert np.all((units.noise > 0) & (units.noise <= 1))


def test_equal_rewards_are_found_at_the_largest_count():
    steps = Steps(np.zeros(2, int), np.zeros(2, int), np.full(2, 0.1), np.array([2**31 - 4, 3]))
    assert float(fit_reward_units(SPACE, tabulate(SPACE, steps)).scale) == pytest.approx(1)


@pytest.mark.parametrize("n_outcomes", [1, 4])
@pytest.mark.parametrize("location", [1e6, 1e9, 1e10])
def test_a_small_spread_is_kept(location, n_outcomes):
    rewards = np.random.default_rng(1).normal(location, 0.01, 300_000)
    assert float(fit_reward_units(SPACE, stats_of(rewards, n_outcomes)).scale) == pytest.approx(
        0.01, 0.05
    )
