"""Censored steps and gaps, against importance sampling from the prior with the likelihood in NumPy."""

import itertools

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import softmax
from statistics_checks import mean_and_error

import induct as ii
from induct.priors import Dirichlet, KnownRewards, NormalGamma, Prior, Shared

# Two states and an end, 2. A state of None is missing. Every row pays its state, and True says that it ended.
CENSORED = [
    ([0, 1, 1], False),
    ([0, 0], False),
    ([1], False),
    ([1, 0], True),
    ([0], False),
    ([1], True),
    ([0, 1], False),
]
GAPPY = [
    *CENSORED,
    ([0, None, 1], False),
    ([1, None, None, 1], True),
    ([0, None, 0], False),
    ([0, None], True),
] + [([1, None, 0], False)] * 3
DISCOUNT = 0.9


def table_of(episodes):
    rows = [
        (number, state, None if state is None else state * 1.0, ended and step == len(states) - 1)
        for number, (states, ended) in enumerate(episodes)
        for step, state in enumerate(states)
    ]
    return pd.DataFrame(rows, columns=["episode", "state", "reward", "terminated"])


def likelihood(transition, episodes):
    """By summing over every way to fill in the missing states."""
    total = np.ones(len(transition))
    for states, ended in episodes:
        fillings = itertools.product(*[(0, 1) if state is None else (state,) for state in states])
        total *= sum(
            np.prod([transition[:, s, t] for s, t in itertools.pairwise(path)], 0)
            * (transition[:, path[-1], 2] if ended else 1 - transition[:, path[-1], 2])
            for path in fillings
        )
    return total


def assert_posterior(draws, transition, episodes):
    """The first two moments of V(0), to Monte Carlo error."""
    values = np.linalg.solve(np.eye(2) - DISCOUNT * transition[..., :2], [0.0, 1.0])[:, 0]
    weights = likelihood(transition, episodes)
    weights /= weights.sum()
    for power in (1, 2):
        right = weights @ values**power
        mean, error = mean_and_error(draws**power)
        right_error = np.sqrt(weights**2 @ (values**power - right) ** 2)
        assert abs(mean - right) < 4.5 * np.hypot(error, right_error), (power, mean, right)


def draws_under(transitions, episodes, draws=4000, **options):
    belief = ii.fit(table_of(episodes), Prior(transitions, KnownRewards(lambda s, a: s)))
    result = ii.evaluate(belief, discount=DISCOUNT, start=0, draws=draws, **options)
    return result.posterior["start_value"].values.ravel()


def logistic_normal(n_states):
    logits = numpyro.sample("logits", dist.Normal().expand([n_states, 1, n_states]).to_event(3))
    numpyro.deterministic("transition", jax.nn.softmax(logits))


def shared_moves(rng, n):
    """Stay, switch or end."""
    moves = rng.dirichlet([0.5] * 3, n)
    return np.stack([moves, moves[:, [1, 0, 2]]], 1)


def hierarchy(rng, n):
    def about(base):
        alpha = np.exp(rng.normal(0, 2, (n, 1, 1))) * base + 1e-300
        return softmax(np.log(rng.gamma(alpha + 1)) + np.log(rng.random(alpha.shape)) / alpha, -1)

    return about(about(np.repeat(rng.dirichlet([1 / 3] * 3, (n, 1)), 2, 1)))


PRIORS = {
    "dirichlet": (Dirichlet(0.5), lambda rng, n: rng.dirichlet([0.5] * 3, (n, 2))),
    "support": (
        Dirichlet(2.0, support=lambda s, a: [0, 1, None]),
        lambda rng, n: rng.dirichlet([2.0] * 3, (n, 2)),
    ),
    "shared": (Shared(lambda s, a: [s, 1 - s, None]), shared_moves),
    "numpyro": (logistic_normal, lambda rng, n: softmax(rng.normal(size=(n, 2, 3)), -1)),
}


@pytest.mark.parametrize("episodes", [CENSORED, GAPPY], ids=["censored", "gaps"])
@pytest.mark.parametrize(
    "name", [*list(PRIORS)[:3], pytest.param("numpyro", marks=pytest.mark.slow)]
)
def test_the_posterior_is_exact(name, episodes):
    transitions, from_prior = PRIORS[name]
    assert_posterior(
        draws_under(transitions, episodes), from_prior(np.random.default_rng(0), 400_000), episodes
    )


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [CENSORED * 8, GAPPY * 4], ids=["censored", "gaps"])
def test_the_default_prior_is_close_to_its_exact_posterior(episodes):
    """Its sampler takes "went on" for one more state when it shares strength, so it is not exact."""
    transition = hierarchy(np.random.default_rng(0), 400_000)
    values = np.linalg.solve(np.eye(2) - DISCOUNT * transition[..., :2], [0.0, 1.0])[:, 0]
    weights = likelihood(transition, episodes)
    mean = np.average(values, weights=weights)
    sd = np.average((values - mean) ** 2, weights=weights) ** 0.5
    draws = draws_under(ii.priors.Hierarchical(), episodes)
    assert abs(draws.mean() - mean) < 0.2 * sd
    assert draws.std() == pytest.approx(sd, rel=0.15)


def test_the_sparse_sampler_has_the_dense_ones_posterior(monkeypatch):
    monkeypatch.setattr("induct.priors.transitions.MAX_DENSE_STATES", 1)
    transition = np.random.default_rng(0).dirichlet([0.1] * 3, (400_000, 2))
    assert_posterior(draws_under(Dirichlet(total=0.3), CENSORED), transition, CENSORED)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["2b", "3b"])
def test_a_link_at_the_floor_gives_the_dirichlets_evidence(method):
    def link(given, q, v):
        numpyro.sample("transition", dist.Dirichlet(given.full_floor()))

    belief = ii.fit(table_of(CENSORED), Prior(Dirichlet(0.5), NormalGamma(), link=link))
    result = ii.evaluate(belief, discount=DISCOUNT, method=method, draws=64)
    weights = likelihood(np.random.default_rng(0).dirichlet([0.5] * 3, (400_000, 2)), CENSORED)
    error = weights.std() / weights.mean() / np.sqrt(len(weights))
    assert float(result.weights["log_evidence"]) == pytest.approx(
        np.log(weights.mean()), abs=4 * error
    )


@pytest.mark.parametrize(
    "rewards", [None, NormalGamma(per="outcome")], ids=["default", "by outcome"]
)
def test_a_censored_steps_reward_counts_and_is_not_taken_for_an_endings(rewards):
    """Nine in ten steps go on and pay N(1, 1), and the tenth ends and pays 50. Few that go on are followed."""
    rng = np.random.default_rng(0)
    ended = np.arange(2000) % 10 == 0
    episode = np.maximum(np.arange(2000), 2)
    paid = np.where(ended, 50, 1) + rng.normal(size=2000)
    belief = ii.fit(
        {"episode": episode, "state": "s", "reward": paid, "terminated": ended}, rewards
    )
    draws = ii.evaluate(belief, discount=1, horizon=1).posterior["start_value"]
    error = paid.std() / np.sqrt(2000)
    assert abs(draws.mean() - paid.mean()) < error / 2
    assert float(draws.std()) == pytest.approx(error, rel=0.15)


@pytest.mark.slow
def test_the_empirical_link_spreads_censored_steps_over_those_that_went_on():
    """In each state one step in seven ends. The others that are seen go 1:3 from 0, and 1:1 from 1."""
    link = ii.priors.ResidualLink(empirical=True)
    belief = ii.fit(
        table_of([([0, 1], False), *CENSORED] * 200),
        Prior(Dirichlet(0.5), NormalGamma(), link=link),
    )
    result = ii.evaluate(belief, discount=DISCOUNT, start=0, method="2b", draws=64)
    transition = 6 / 7 * np.array([[1 / 4, 3 / 4], [1 / 2, 1 / 2]])
    right = np.linalg.solve(np.eye(2) - DISCOUNT * transition, [0, 1])[0]
    assert float(result.posterior["start_value"].mean()) == pytest.approx(right, rel=0.01)
