import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import induct as ii
from induct.environments.gym import IDS
from induct.environments.optimum import optimal_returns


@pytest.mark.parametrize("title", IDS)
def test_ours_pass_the_checker_and_come_back_the_same(title):
    env = gymnasium.make(f"induct/{title}-v0")
    check_env(env.unwrapped)
    there, back = ii.environment(IDS[title]), ii.environment(env)
    for name in ("probability", "next_state", "reward", "terminated", "start"):
        np.testing.assert_array_equal(getattr(there, name), getattr(back, name))


def test_tables_keep_endings_limits_starts_and_masks():
    assert optimal_returns(ii.environment("CliffWalking-v1"))[0, 36] == -13
    taxi = ii.environment("Taxi-v4")
    assert (taxi.time_limit, np.count_nonzero(taxi.start)) == (200, 300)
    assert (
        taxi.allowed[0].tolist()
        == gymnasium.make("Taxi-v4").unwrapped.action_mask(0).astype(bool).tolist()
    )
    log = ii.simulate("FrozenLake-v1", [3] * 16, steps=250)
    assert np.flatnonzero(log.truncated).tolist() == [99, 199, 249]


def test_a_wrapper_that_changes_rewards_is_not_bypassed():
    with pytest.raises(ValueError, match="no table"):
        ii.environment(
            gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), lambda r: -r)
        )


class Doors(gymnasium.Env):
    """Six rooms in random order. The paying door is the room's sign, and door 7 is locked."""

    observation_space = spaces.Tuple((spaces.Discrete(3, start=-1), spaces.Discrete(2, start=5)))
    action_space = spaces.Discrete(3, start=5)

    def _enter(self):
        self.room = (int(self.np_random.integers(-1, 2)), int(self.np_random.integers(5, 7)))
        return self.room, {"action_mask": np.array([1, 1, 0], np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._enter()

    def step(self, action):
        assert action in (5, 6)
        reward = float(action == self.room[1])
        room, info = self._enter()
        return room, reward, not reward, self.np_random.random() < 0.1, info


def test_an_agent_learns_step_by_step_with_tuples_offsets_masks_and_growing_tables():
    results = ii.run(Doors(), "psrl", prior="paper", discount=0.5, steps=3000).isel(agent=0, seed=0)
    assert results["policy"].idxmax("action").values.tolist() == [5, 6] * 3
    assert results["cumulative_reward"][-1] > 2700
    assert "regret" not in results
