import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from induct.mdp.rows import Rows
from induct.mdp.space import Space
from induct.mdp.stats import SufficientStats, Transitions, widen
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate

SPACE = Space.of(4, 2)
add = jax.jit(SufficientStats.add)


def random_batch(rng, n=30, offset=0.0):
    state, action, after = (rng.integers(size, size=n, dtype=np.int32) for size in (4, 2, 4))
    reward = (offset + rng.normal(size=n)).astype(np.float32)
    return Transitions(state, action, reward, after, rng.integers(3, size=n, dtype=np.int32))


def as_dict(stats):
    columns = (stats.pairs.group, stats.next_state, stats.count, stats.mean, stats.scatter)
    return {
        (p, t): rest for p, t, *rest in zip(*(c.tolist() for c in columns), strict=True) if rest[0]
    }


@given(st.integers(0, 10**6), st.sampled_from([0.0, 1e4]))
def test_adding_batches_and_tabulating_agree_with_plain_sums(seed, offset):
    rng = np.random.default_rng(seed)
    batches = [random_batch(rng, offset=offset) for _ in range(3)]
    stats = SufficientStats.empty(SPACE, 4)
    for batch in batches:
        stats = add(stats, SPACE, batch)
    *columns, count = map(np.concatenate, zip(*batches, strict=True))
    s, a, r, t = (np.repeat(column, count) for column in columns)
    for made in (stats, tabulate(SPACE, Steps(2 * s + a, t, r))):
        found = as_dict(made)
        assert found.keys() == set(zip(2 * s + a, t, strict=True))
        for (pair, after), (n, mean, scatter) in found.items():
            rewards = r[(2 * s + a == pair) & (t == after)].astype(float)
            assert n == len(rewards)
            np.testing.assert_allclose(mean, rewards.mean(), rtol=1e-6, atol=1e-5)
            np.testing.assert_allclose(scatter, n * rewards.var(), atol=1e-4 + offset * 3e-6)


def test_widening_keeps_every_outcome():
    stats = add(SufficientStats.empty(SPACE, 4), SPACE, random_batch(np.random.default_rng(0)))
    wider = widen({"table": stats, "other": 3}, 8)
    assert as_dict(wider["table"]) == as_dict(stats)
    assert (wider["table"].pairs.width, wider["other"]) == (8, 3)


def test_counts_go_past_the_range_of_float32():
    one = np.zeros(1, np.int32)
    stats = SufficientStats.empty(SPACE, 4)
    for count in (2**24, 1):
        stats = add(stats, SPACE, Transitions(one, one, one + 0.1, one, one + count))
    assert as_dict(stats) == {(0, 0): [2**24 + 1, np.float32(0.1), 0]}


@given(st.integers(0, 10**6))
def test_chosen_rows_keep_their_own_counts(seed):
    rng = np.random.default_rng(seed)
    s, a, r, t, _ = random_batch(rng)
    stats = tabulate(SPACE, Steps(2 * s + a, t, r))
    used = rng.random((4, 2)) < 0.6
    rows = Rows.where(used, stats)
    visits = rows.to_pairs(rows.outcomes.sum(rows.of_slots(stats.count)), 0)
    np.testing.assert_array_equal(visits, stats.visits(SPACE) * used)
