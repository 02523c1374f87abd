"""Each check catches a planted fault, and passes a sound case."""

import arviz_base
import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln

import induct as ii
from induct.diagnostics.checks import power_scaling  # keep
from induct.diagnostics.checks.loo import psis_loo
from induct.diagnostics.distances import kuiper_distance
from induct.diagnostics.replicates import draw_successors
from induct.mdp.stats import tabulate

STUBBORN = ii.priors.paper().replace(transitions=ii.priors.Dirichlet(50.0))


def test_weights_catch_collapse_and_chains_that_disagree(exact):
    assert ii.check_weights(exact).passed
    collapsed = exact.copy(deep=True)
    collapsed["weights"].dataset = collapsed["weights"].to_dataset().assign(ess=1.3, khat=4.0)
    table = ii.check_weights(collapsed).table
    assert list(table.index[~table["ok"]]) == ["weight ESS", "Pareto k-hat"]
    stuck = exact.copy(deep=True)
    draws = stuck["posterior"]["start_value"]
    stuck["posterior"]["start_value"] = draws + (draws["chain"] == 0) * 3 * draws.std()
    found = ii.check_weights(stuck)
    assert found.passed is False and "R-hat" in found.sentence


def test_the_printed_algorithm_is_too_narrow(exact, printed, belief):
    assert ii.check_method(exact, belief).passed
    found = ii.check_method(printed, belief)
    assert found.passed is False and "too narrow" in found.sentence
    assert found.table.loc["start value", "sd ratio"] < 0.3


def test_a_shifted_posterior_is_off_centre(exact, belief):
    shifted, draws = exact.copy(), exact["posterior"]["start_value"]
    shifted["posterior"]["start_value"] = draws + draws.std()
    assert "off centre" in ii.check_method(shifted, belief).sentence


def test_calibration(exact, printed, belief):
    assert ii.check_calibration(exact, belief, simulations=60, progress=False).passed
    found = ii.check_calibration(printed, belief, simulations=15, draws=400, progress=False)
    assert found.passed is False and "too narrow" in found.sentence
    assert found.data["prior_sbc"]["start_value"].shape == (1, 15)
    assert found.plot().axes


def test_posterior_predictive(belief):
    assert ii.check_predictive(belief).passed
    found = ii.check_predictive(ii.fit(belief.log, STUBBORN))
    assert (
        found.passed is False and found.table.loc["share of steps that go the usual way", "misfit"]
    )


def test_prior_predictive_catches_rewards_in_the_wrong_unit(belief):
    prior = ii.priors.Prior(ii.priors.Dirichlet(0.15), ii.priors.NormalGamma(1, 1, 3, 3))
    assert ii.check_predictive(ii.fit(belief.log, prior), "prior").passed
    in_cents = belief.log.to_frame().eval("reward = 100 * reward")
    found = ii.check_predictive(ii.fit(in_cents, prior), "prior")
    assert found.passed is False and found.table.loc["mean reward", "misfit"]


def test_a_log_that_hides_part_of_the_state_is_not_markov(belief):
    assert ii.check_markov(belief).passed
    merged = belief.log.to_frame().astype({"state": int, "next_state": int})
    merged[["state", "next_state"]] = merged[["state", "next_state"]].clip(upper=1)
    found = ii.check_markov(merged)
    assert found.passed is False and found.table.loc["reward from the step before", "misfit"]


def test_a_log_whose_world_changes_drifts():
    logs = [ii.simulate(ii.environments.nchain(slip=slip), steps=1500) for slip in (0.1, 0.3)]
    frame = pd.concat(log.to_frame().assign(episode=i) for i, log in enumerate(logs))
    assert ii.check_markov(frame).table.loc["next state from the place in the log", "misfit"]


@pytest.fixture(scope="module")
def sepsis():
    return ii.simulate("icu-sepsis", ii.environments.clinicians(), episodes=150)


def test_a_sparse_log_with_self_loops_is_markov(sepsis):
    assert ii.check_markov(sepsis).passed


def test_the_papers_prior_dominates_icu_sepsis(sepsis):
    belief = ii.fit(sepsis, "paper")
    posterior = ii.evaluate(belief, discount=1, draws=4, q=False, progress=False)
    found = ii.check_prior_share(posterior, belief, draws=40)
    assert found.passed is False and "prior-dominated" in found.sentence
    # For the logged policy, the log alone gives the plain mean return.
    alone = found.table.loc["log alone"]
    assert abs(alone["mean"] - sepsis.returns().mean()) < 4 * alone["sd"] / np.sqrt(40)
    assert ii.diagnose(posterior)["returns"].passed is False
    for refused in (ii.check_calibration, ii.check_power_scaling):
        with pytest.raises(ValueError, match="outcomes"):
            refused(posterior, belief)


def test_a_long_log_outweighs_a_weak_prior_but_not_a_strong_one(ask, exact, belief):
    assert ii.check_prior_share(exact, belief).passed
    stubborn = ii.fit(belief.log, STUBBORN)
    assert ii.check_prior_share(ask(stubborn), stubborn).passed is False


def test_sensitivity(exact, belief):
    assert ii.check_sensitivity(
        exact, belief, ii.priors.Prior(ii.priors.Dirichlet(0.2), ii.priors.NormalGamma())
    ).passed
    found = ii.check_sensitivity(exact, belief, {"stubborn": STUBBORN})
    assert found.passed is False and list(found.table.index) == ["current", "stubborn"]
    assert found.plot().axes


def test_power_scaling(ask, belief):
    def scaled(kappa):
        rewards = ii.priors.NormalGamma(5, kappa)
        fitted = ii.fit(belief.log, ii.priors.Prior(ii.priors.Dirichlet(1.0), rewards))
        return ii.check_power_scaling(ask(fitted), fitted, draws=4000)

    assert scaled(0.01).passed
    found = scaled(100)
    assert found.passed is False and found.plot().axes


def test_a_flat_prior_has_no_sensitivity():
    value = np.random.default_rng(0).normal(size=(1, 1000))
    groups = {
        "posterior": {"start_value": value},
        "log_prior": {"mdp": 0 * value},
        "log_likelihood": {"log": -(value**2) / 2},
    }
    found = power_scaling._finding(arviz_base.from_dict(groups), seed=0)
    assert found.passed and found.table.loc["prior", "sensitivity"] == 0


def test_a_prior_that_predicts_worse_loses(belief):
    found = ii.compare_priors(ii.fit(belief.log, STUBBORN), "paper")
    assert found.passed is False and list(found.table.index) == ["paper", "current"]
    assert ii.compare_priors(belief, {"stubborn": STUBBORN}).passed
    assert found.plot().axes


def test_loo_matches_the_closed_form_and_knows_when_it_fails():
    """Episodes of 10 coin flips, under a uniform prior."""
    rng = np.random.default_rng(0)
    heads = rng.binomial(10, 0.3, 50)

    def log_likelihood(heads):
        p = rng.beta(1 + heads.sum(), 1 + (10 - heads).sum(), 4000)
        return np.outer(heads, np.log(p)) + np.outer(10 - heads, np.log1p(-p))

    def evidence(heads, flips):
        return gammaln(1 + heads) + gammaln(1 + flips - heads) - gammaln(2 + flips)

    drawn = log_likelihood(heads)
    left_out = evidence(heads.sum(), 500) - evidence(heads.sum() - heads, 490)
    assert np.all(abs(psis_loo(drawn) - left_out) < 5 * drawn.std(1) / np.sqrt(4000))
    assert psis_loo(log_likelihood(np.array([0, 0, 10]))) is None


def test_the_starved_pair_is_the_source_of_uncertainty(ask, exact, belief):
    found = ii.uncertainty_sources(exact, belief, draws=4000)
    # Rows are independent under this prior, so their variances add up to the value's.
    draws = ask(belief, draws=4000)["posterior"]["start_value"].values.ravel()
    error = np.std((draws - draws.mean()) ** 2) * np.sqrt(2 / len(draws))
    assert abs(found.table["variance"].sum() - draws.var()) < 4 * error
    assert found.table.loc[(1, 1), "share"] < 0.2
    frame = belief.log.to_frame().drop(columns=["episode", "truncated", "terminated"])
    starved = ii.fit(frame.drop(frame.query("state == 1 and action == 1").index[3:]), "paper")
    table = ii.uncertainty_sources(ask(starved), starved).table
    assert table.index[0] == (1, 1) and table["share"].iloc[0] > 0.5


def test_an_untried_action_is_flagged(ask, exact, belief):
    assert ii.diagnose(exact).passed
    frame = belief.log.to_frame().drop(columns=["episode", "truncated", "terminated"])
    blind = ii.fit(frame.query("state != 1 or action != 1"), "paper")
    assert ii.diagnose(ask(blind)).failed == ["coverage"]


def test_the_plain_mean_return_stands_beside_the_posterior(belief):
    frame = belief.log.to_frame().assign(episode=np.arange(3000) // 30)
    question = {"discount": 0.95, "horizon": 30, "draws": 400, "progress": False}
    found = ii.diagnose(ii.evaluate(ii.fit(frame, "paper"), **question))["returns"]
    by_hand = (frame["reward"].to_numpy().reshape(-1, 30) @ 0.95 ** np.arange(30)).mean()
    assert found.passed and found.table.loc["plain mean return", "mean"] == pytest.approx(by_hand)
    assert "returns" in ii.diagnose(ii.evaluate(ii.fit(frame, STUBBORN), **question)).failed


def test_the_verdict(exact, printed, belief):
    sound = ii.diagnose(exact, belief)
    assert sound.passed and "None of these checks found a problem" in repr(sound)
    assert {"prior share", "posterior predictive", "Markov", "uncertainty"} < set(sound.findings)
    assert ii.diagnose(printed, belief).failed == ii.diagnose(printed).failed == ["method"]


def test_mistakes_are_named(exact, belief):
    other = ii.fit(ii.simulate("nchain", steps=100), "paper")
    mistakes = {
        "not computed from this belief": lambda: ii.diagnose(exact, other),
        "result of evaluate": lambda: ii.diagnose(belief, exact),
        "Expected a belief": lambda: ii.check_predictive(belief.log),
        "Unknown group": lambda: ii.check_predictive(belief, "both"),
        "at least one prior": lambda: ii.compare_priors(belief, []),
        "simulations": lambda: ii.check_calibration(exact, belief, simulations=1),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()


def test_a_thinned_table_is_that_of_the_steps_kept(belief):
    encoded = belief.padded
    log = encoded.log
    kept = (log.action == 1) | (np.arange(len(log)) < 5)
    part = log.select(kept)
    with jax.enable_x64(True):
        ours = jax.device_get(encoded.with_only(kept).stats)
        theirs = tabulate(encoded.space, part.steps())
    live = np.flatnonzero(ours.count)
    for name in ("next_state", "count", "mean", "scatter"):
        np.testing.assert_allclose(getattr(ours, name)[live], getattr(theirs, name)[: len(live)])
    np.testing.assert_array_equal(
        ours.representative[live], live[np.asarray(theirs.representative)[: len(live)]]
    )


def test_successors_follow_their_row():
    transition, row = np.array([[0, 0.25, 0.75], [0.5, 0.5, 0]]), np.arange(20_000) % 2
    after = draw_successors(np.random.default_rng(0), transition, row)
    share = np.bincount(3 * row + after, minlength=6).reshape(2, 3) / 10_000
    assert np.all(abs(share - transition) <= 4 * np.sqrt(transition * (1 - transition) / 10_000))


def test_apart_is_the_total_variation():
    grid = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    assert kuiper_distance(grid, grid + 1) == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1, abs=2 / 2000
    )
    assert kuiper_distance(grid, grid / 1000) > 0.99
