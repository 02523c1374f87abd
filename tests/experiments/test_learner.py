import induct as ii


def test_seeds_use_all_32_bits():
    def actions(seed):
        learner = ii.Learner("bql", 20, 4, seed=seed)
        return [learner.act(state) for state in range(20)]

    assert actions(2**32 - 1) == actions(2**32 - 1) != actions(2**31 - 1)


def test_at_discount_0_the_first_reward_decides():
    learner = ii.Learner("bql", 2, 2, discount=0)
    for _ in range(100):
        for step in [(0, 0, 1, 0), (0, 1, 0, 1), (1, 0, 100, 1)]:
            learner.observe(*step)
    assert learner.act(0) == 0
