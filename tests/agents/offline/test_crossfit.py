import numpy as np
import pytest

import induct as ii


@pytest.mark.slow
def test_a_gain_by_luck_is_not_claimed_and_untried_actions_are_not_taken():
    claimed, flattered = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        state, action = rng.integers(6, size=(2, 400))
        action[action == state] = (state[action == state] + 1) % 6
        log = ii.read_log(
            state=state,
            action=action,
            reward=rng.normal(-1, 1, 400),
            next_state=0 * state + 6,
            terminated=[True] * 400,
        )
        belief = ii.fit(log, "paper")
        best = ii.plan(belief, discount=0.5, seed=seed, draws=200)
        assert (best.policy["state"] != best.policy["action"]).all()
        claimed.append(float((best.posterior.posterior["gain"] > 0).mean()))
        flattered.append(
            float(
                (
                    ii.compare(belief, best.policy, discount=0.5, draws=200).posterior["gain"] > 0
                ).mean()
            )
        )
    assert np.sum(np.array(claimed) > 0.95) <= 2
    assert np.mean(claimed) < 0.75 < 0.95 < np.mean(flattered)
