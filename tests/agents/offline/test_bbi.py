import itertools

import numpy as np
import pytest

import induct as ii
from induct.priors import BetaBernoulli, KnownTransitions, Prior, Structure


def two_stages(cells):
    """Cells of (state, action, wins, trials). The stages are 0 and 1, and 2 ends."""
    s, a, r = np.transpose([(s, a, i < wins) for s, a, wins, n in cells for i in range(n)])
    prior = Prior(
        KnownTransitions(lambda s, a: {s + 1: 1}), BetaBernoulli(), Structure(terminal=2, start=0)
    )
    return ii.fit(ii.read_log(state=s, action=a, reward=r, next_state=s + 1), prior)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cells",
    [
        [(0, 0, 120, 200), (0, 1, 3, 3), (1, 0, 100, 200), (1, 1, 0, 200)],
        # Stage 1 alone would shun the rare action. Beside the doubt of stage 0, it adds little risk.
        [(0, 0, 1, 2), (0, 1, 0, 200), (1, 0, 114, 200), (1, 1, 8, 10)],
    ],
)
def test_each_objective_chooses_as_enumeration_does(cells):
    rng = np.random.default_rng(0)
    chance = {(s, a): rng.beta(1 + wins, 1 + n - wins, 100_000) for s, a, wins, n in cells}
    values = {
        (a, b): np.sort(chance[0, a] + chance[1, b]) for a, b in itertools.product((0, 1), repeat=2)
    }
    scores = {
        "mean": np.mean,
        "cvar:0.1": lambda v: v[:10_000].mean(),
        "quantile:0.05": lambda v: v[5000],
    }
    chosen = {}
    for objective, score in scores.items():
        chosen[objective] = tuple(
            ii.plan(two_stages(cells), discount=1, objective=objective).policy["action"]
        )
        assert chosen[objective] == max(values, key=lambda policy: score(values[policy]))
    assert (chosen["mean"] != chosen["cvar:0.1"]) == (cells[1][3] == 3)
