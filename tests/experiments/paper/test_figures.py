import numpy as np
import xarray as xr

from induct.experiments.paper.figures import smoothed_reward


def test_smoothing_is_the_exponential_mean_of_the_rewards():
    rewards = np.repeat([1.0, 5.0, -2.0], [10, 30, 5])
    steps = np.array([10, 25, 40, 45])
    results = xr.Dataset(
        {"cumulative_reward": ("step", rewards.cumsum()[steps - 1])}, {"step": steps}
    )
    expected = [np.average(rewards[:n], weights=0.5 ** (np.arange(n)[::-1] / 7)) for n in steps]
    np.testing.assert_allclose(smoothed_reward(results, 7), expected)
