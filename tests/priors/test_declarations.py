import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer import Predictive
from statistics_checks import assert_same_distribution, assert_same_moments

import induct as ii
from induct.priors import (
    BetaBernoulli,
    Dirichlet,
    KnownRewards,
    KnownTransitions,
    NormalGamma,
    Prior,
    Shared,
    Structure,
)

LOG = ii.simulate("nchain", steps=60, seed=2)
COUNTS = np.zeros((5, 2, 5))
np.add.at(COUNTS, (LOG.state, LOG.action, LOG.next_state), 1)
FIVE = Structure(states=5)
RNG, N = np.random.default_rng(0), 2000
STATE = np.arange(5)
AHEAD = np.minimum(STATE + 1, 4)
TO_START = KnownRewards(lambda s, a, after: after == 0)


def q_draws(prior, log=LOG):
    """With one step to go, Q is the expected reward."""
    tree = ii.evaluate(ii.fit(log, prior), "uniform", discount=1, horizon=1, draws=N)
    return tree.posterior["q"].values.reshape(N, *tree.posterior["q"].shape[2:])


def successors(state, action):
    return [0, min(state + 1, 4)]


BACK, ON = COUNTS[..., 0], COUNTS[..., 1:].sum(-1)
PER_ENTRY = np.broadcast_to([3.0, 1, 1, 1, 1], (5, 2, 5))
TABLE = pd.DataFrame(
    {
        "state": [*STATE, *STATE],
        "next_state": [0] * 5 + [*AHEAD],
        "concentration": [2] * 5 + [1] * 5,
    }
)


@pytest.mark.parametrize(
    ("transitions", "back", "on"),
    [
        (Dirichlet(2), BACK + 2, ON + 8),
        (Dirichlet(total=1), BACK + 0.2, ON + 0.8),
        (Dirichlet(PER_ENTRY), BACK + 3, ON + 4),
        (Dirichlet(TABLE), BACK + 2, ON + 1),
        (Dirichlet(total=3, support=successors), BACK + 1.5, ON + 1.5),
        (Shared(successors, 1), BACK.sum(0) + 1, ON.sum(0) + 1),
        (Shared(successors, 1, group=lambda s, a: "all"), BACK.sum() + 1, ON.sum() + 1),
    ],
)
def test_each_transition_prior_has_its_closed_form(transitions, back, on):
    assert_same_distribution(
        q_draws(Prior(transitions, TO_START, FIVE)), RNG.beta(back, on, (N, 5, 2))
    )


def test_a_total_concentration_on_many_states_is_sparse_and_has_the_same_moments():
    prior = Prior(
        Dirichlet(total=6),
        KnownRewards(pd.DataFrame({"next_state": range(300), "reward": np.arange(300) % 2})),
        Structure(states=300),
    )
    assert not ii.fit(LOG, prior).padded.prior.dense
    odd = COUNTS[..., 1::2].sum(-1)
    assert_same_moments(
        q_draws(prior)[:, :5], RNG.beta(odd + 3, COUNTS.sum(-1) - odd + 3, (N, 5, 2))
    )


def test_shared_moves_that_coincide_at_a_wall():
    """Left, stay or right on 0..2. At 0 left and stay look alike, so only their sum learns from it."""
    log = ii.read_log(state=[0] * 9 + [1] * 3, next_state=[0] * 8 + [1, 0, 2, 2])
    prior = Prior(Shared({"step": {"moves": [-1, 0, 1]}}, 1), TO_START, Structure(terminal="none"))
    assert_same_moments(q_draws(prior, log)[:, 1, 0], RNG.beta(11, 4, N) * RNG.beta(2, 1, N))


def test_known_transitions_and_rewards_leave_no_doubt():
    moves = KnownTransitions(lambda s, a: {0: 0.25, min(s + 1, 4): 0.75})
    costs = pd.DataFrame({"state": [None, 4, 4], "next_state": [None, None, 0], "cost": [1, 2, 6]})
    np.testing.assert_allclose(
        q_draws(Prior(moves, KnownRewards(cost=costs), FIVE))[0, :, 0], [-1, -1, -1, -1, -3]
    )


def test_rewards_per_outcome_and_bernoulli():
    log = ii.read_log(state=[0] * 5, next_state=[0, 0, 0, 0, 0], reward=[1, 1, 1, 0, 1])
    coin = KnownTransitions(lambda s, a: {0: 0.5, 1: 0.5})
    two = Structure(states=2)
    assert_same_distribution(
        q_draws(Prior(coin, BetaBernoulli(2, 1), two), log)[:, 0, 0], RNG.beta(6, 2, N)
    )
    mixed = (RNG.beta(6, 2, N) + RNG.beta(2, 1, N)) / 2
    assert_same_distribution(
        q_draws(Prior(coin, BetaBernoulli(2, 1, "outcome"), two), log)[:, 0, 0], mixed
    )
    seen = 4 / 6 + RNG.standard_t(7, N) * np.sqrt((1 + (0.8 + 5 / 6 * 0.64) / 2) / 3.5 / 6)
    mixed = (seen + RNG.standard_t(2, N)) / 2
    assert_same_distribution(
        q_draws(Prior(coin, NormalGamma(per="outcome"), two), log)[:, 0, 0], mixed
    )


TOML = """
[structure]
states = 5
start = 3
[transitions]
kind = "shared"
support = "moves.csv"
concentration = 1
[rewards]
kind = "known"
reward = "pay.csv"
"""


def test_toml_is_the_same_declaration(tmp_path):
    (tmp_path / "prior.toml").write_text("\ufeff" + TOML)
    TABLE.drop(columns="concentration").to_csv(tmp_path / "moves.csv", index=False)
    (tmp_path / "pay.csv").write_text("Next State;Reward\n;0\n0;1\n")
    np.testing.assert_allclose(
        q_draws(tmp_path / "prior.toml"), q_draws(Prior(Shared(successors, 1), TO_START, FIVE))
    )
    tree = ii.evaluate(ii.fit(LOG, tmp_path / "prior.toml"), "uniform", discount=1, horizon=1)
    np.testing.assert_allclose(tree.posterior["start_value"], tree.posterior["value"].sel(state=3))
    assert "Shared(support=<table" in tree.attrs["prior"]


@pytest.mark.parametrize(
    "transitions", [Dirichlet(support=successors), Shared(successors), ii.priors.Hierarchical()]
)
def test_every_prior_is_a_numpyro_model(transitions):
    belief = ii.fit(LOG, Prior(transitions, NormalGamma(), FIVE))
    predict = Predictive(belief.model, num_samples=200, parallel=True)
    drawn = jax.jit(lambda key: predict(key, observed=False))(jax.random.key(0))["transition"]
    np.testing.assert_allclose(drawn.sum(-1), 1, rtol=1e-4)
    assert bool((drawn[:, 0, 0, 2:] == 0).all()) == (transitions.kind != "hierarchical")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[transition]", "section 'transition'. Did you mean 'transitions'"),
        (
            '[transitions]\nkind = "dirichlet"\nconcentraton = 1',
            "'concentraton'. Did you mean 'concentration'",
        ),
        (
            '[transitions]\nkind = "dirichlet"\nconcentration = 0',
            "transitions.concentration must be positive",
        ),
        (
            '[transitions]\nkind = "dirichlet"\nconcentration = [[1, 2]]',
            r"concentration has the shape \(1, 2\)",
        ),
        ('[transitions]\nkind = "shared"', "needs the key 'support'"),
        (
            '[transitions]\nkind = "shared"\nsupport = {0 = {moves = [1]}, 1 = {to = [0]}}',
            r"row \d+: from state.*outside the support",
        ),
        ('[rewards]\nkind = "beta-bernoulli"', r"row \d+: the reward is 2"),
        ('[rewards]\nkind = "normal-gamma"\nmu = "0"', "rewards.mu must be a finite number"),
        ("[rewards]\nmu = 0", "needs the key 'kind'"),
        ("[structure]\nstates = 2", r"row \d+: not among the declared"),
        ("[structure]\nallowed = {0 = [0, 1]}", "allows no action in state 1"),
        ("[structure\n", "prior.toml.*line 1"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "prior.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        ii.fit(LOG, tmp_path / "prior.toml")
