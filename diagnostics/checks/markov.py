"""Do the outcomes in a log depend only on the state and the action?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.data.log import Log
from induct.data.reading import read_log
from induct.diagnostics.findings import Finding
from induct.diagnostics.paths import NO_SEQUENCE, joint_codes, steps_since
from induct.diagnostics.replicates import (
    Statistics,
    compare_with_replicates,
    plot_replicates,
    subsample,
)
from induct.mdp.steps import Steps

# To test for drift, a pair's visits are cut into this many consecutive periods. More periods
# resolve a shorter change, with fewer visits in each.
DRIFT_PERIODS = 4
# In few episodes, a pair's visits are late because of its own earlier outcomes, such as staying put.
MIN_EPISODES_FOR_TIME = 20
# A statistic that exceeds its replicates by less than this does so by rounding error.
ROUNDING_ERROR = 1e-9

# A whole number for each step, from 0, which is the same for the steps of one group.
Groups = Int[np.ndarray, "steps"]


def check_markov(log: Any, *, replicates: int = 200, seed: int = 0) -> Finding:
    """Test whether the outcomes in a log depend on the step before or on the time, or drift.

    In any MDP the outcomes of one (state, action) pair are exchangeable, so this is a permutation
    test: each replicate shuffles the outcomes within each pair. It needs no prior.

    The statistics say how much a context adds to the pair in predicting the outcome. The contexts
    are the pair of the step before, the quarter of the pair's visits that the step falls in, and the
    time since the episode began, in quarters too. The last is for pairs seen in 20 episodes or more.
    For the next state the statistic is the conditional mutual information, in nats. For the reward
    it is the share of the variance of the rewards' ranks that the context explains.

    It warns if a statistic is above all its replicates, and over 3.5 of their sds from their mean.
    A log of over 50,000 steps is tested on that many, chosen at random.

    Args:
        log: A belief, a `Log`, or anything that `read_log` reads.
        replicates: The number of shuffles, at least 20.
        seed: The same seed gives the same shuffles.

    Returns:
        A finding whose table sets each statistic beside its replicates, which are its `data`.
            `passed` is None if no pair is visited three times.

    Raises:
        ValueError: If the log has no transition whose outcome was seen.
    """
    log = log.ends.log if isinstance(log, Belief) else read_log(log)
    if log.count is not None or log.is_model:
        return Finding.not_run("Markov", NO_SEQUENCE)
    log = log.select(log.decisions)
    if log.censored.all():
        raise ValueError("The log has no transition whose outcome was seen.")
    replicates = validation.whole("replicates", replicates, 20, 100_000)
    rng = np.random.default_rng(validation.seed(seed))
    views = {
        name: _testable_steps(log, *view, rng) for name, view in _outcomes_to_test(log).items()
    }
    if not (views := {name: view for name, view in views.items() if len(view[0].pair)}):
        sentence = "No action is taken three times in one state, so there is nothing to test."
        return Finding.not_run("Markov", sentence)
    observed: Statistics = {}
    replicated = []
    for name, (steps, contexts) in views.items():
        observed |= _information_gains(name, steps, contexts)
        shuffled = (_shuffle_within_pairs(steps, rng) for _ in range(replicates))
        replicated.append(
            pd.DataFrame([_information_gains(name, each, contexts) for each in shuffled])
        )
    return _finding(observed, pd.concat(replicated, axis=1))


def _outcomes_to_test(log: Log) -> dict[str, tuple[Steps, Bool[np.ndarray, "steps"]]]:
    """By name, an outcome of each step, and the steps among which it is exchangeable."""
    # All ends of an episode count as one next state.
    next_state = np.where(log.terminated, len(log.states), log.next_state)
    steps = Steps(log.pair, next_state, np.nan_to_num(log.reward))
    if not log.terminated.any() or log.censored.sum() < 2:
        return {"next state": (steps, ~log.censored)}
    # A censored step never ends, so leaving those out would make ends look likelier where they were.
    # Ends are tested apart, on all steps that would have shown one.
    ends = Steps(log.pair, log.terminated * 1, np.zeros(len(log)))
    shows_end = ~log.censored | log.had_column("terminated") | ~log.last
    return {"next state": (steps, ~log.censored & ~log.terminated), "end": (ends, shows_end)}


def _testable_steps(
    log: Log, steps: Steps, usable: Bool[np.ndarray, "steps"], rng: np.random.Generator
) -> tuple[Steps, dict[str, Groups]]:
    """Choose the steps to test, among the usable ones.

    Returns:
        The steps, sorted by pair and with the pairs renumbered from 0; and for each context, the
            groups of steps that share both their pair and that context.
    """
    # All starts, and all steps after an unseen one, count as having one previous pair.
    previous_pair = np.where(log.first | np.roll(log.censored, 1), 0, np.roll(steps.pair, 1) + 1)
    steps, previous_pair = steps.select(usable), previous_pair[usable]
    time = _period_in_episode(steps.pair, log.episode[usable], steps_since(log.first)[usable])

    # Clock time will not do for drift: visits that loop back fall close together. Counting a pair's
    # own visits does, once its last is left out, whose outcome is what made it the last.
    visits = pd.Series(steps.pair).groupby(steps.pair)
    earlier, later = visits.cumcount().to_numpy(), visits.cumcount(ascending=False).to_numpy()
    other_visits = earlier + later
    kept = np.flatnonzero((later > 0) & (other_visits > 1))
    kept = kept[subsample(len(kept), rng)]
    kept = kept[np.argsort(steps.pair[kept], kind="stable")]

    pair = pd.factorize(steps.pair[kept])[0]
    period = DRIFT_PERIODS * earlier[kept] // other_visits[kept]
    contexts = {
        "the step before": joint_codes(pair, previous_pair[kept]),
        "the place in the log": joint_codes(pair, period),
    }
    if time.any():
        contexts["the time in the episode"] = joint_codes(pair, time[kept])
    steps = steps.select(kept)
    return steps._replace(pair=pair, reward=_standardized_ranks(steps.reward)), contexts


def _period_in_episode(
    pair: Groups, episode: Groups, step: Int[np.ndarray, "steps"]
) -> Int[np.ndarray, "steps"]:
    """The quarter of its pair's step numbers that each step's is in; 0 for a pair of few episodes."""
    by_pair = pd.DataFrame({"episode": episode, "step": step}).groupby(pair)
    earlier = (by_pair["step"].rank(method="min") - 1) / by_pair["step"].transform("size")
    is_testable = by_pair["episode"].transform("nunique") >= MIN_EPISODES_FOR_TIME
    return (DRIFT_PERIODS * earlier * is_testable).to_numpy(int)


def _standardized_ranks(reward: Float[np.ndarray, "steps"]) -> Float[np.ndarray, "steps"]:
    """Ranks with mean 0 and sd 1, so that one huge reward cannot decide the test. All 0 if all tie."""
    centred = pd.Series(np.nan_to_num(reward)).rank().to_numpy() - (len(reward) + 1) / 2
    return centred / (centred.std() or 1) if len(reward) else centred


def _shuffle_within_pairs(steps: Steps, rng: np.random.Generator) -> Steps:
    """The steps must be sorted by pair. Noise below 1 then reorders them only within a pair."""
    return steps.select(np.argsort(steps.pair + rng.random(len(steps.pair))))


def _information_gains(outcome: str, steps: Steps, contexts: Mapping[str, Groups]) -> Statistics:
    """How much each context lowers the next state's entropy, and the reward's variance, given (s, a)."""
    entropy_given_pair, variance_given_pair = _uncertainty_within(steps.pair, steps)
    statistics = {}
    for name, groups in contexts.items():
        entropy, variance = _uncertainty_within(groups, steps)
        statistics[f"{outcome} from {name}"] = entropy_given_pair - entropy
        if steps.reward.any():
            statistics[f"reward from {name}"] = variance_given_pair - variance
    return statistics


def _uncertainty_within(groups: Groups, steps: Steps) -> tuple[float, float]:
    """The conditional entropy of the next state, and the reward's residual variance, given the group."""
    entropy = _entropy(joint_codes(groups, steps.next_state)) - _entropy(groups)
    mean_reward = np.bincount(groups, steps.reward) / np.bincount(groups)
    return entropy, float(np.mean((steps.reward - mean_reward[groups]) ** 2))


def _entropy(groups: Groups) -> float:
    share = np.bincount(groups) / len(groups)
    return float(-(share * np.log(share)).sum())


def _finding(observed: Statistics, replicated: pd.DataFrame) -> Finding:
    tolerance = dict.fromkeys(observed, ROUNDING_ERROR)
    table = compare_with_replicates(observed, replicated, tolerance, one_sided=True)
    misfits = list(table.index[table["misfit"]])
    if misfits:
        sentence = (
            "The log is not Markov: beyond the state and action, one can predict the "
            f"{', and the '.join(misfits)}. Add what is missing to the state, or split the log."
        )
    else:
        sentence = (
            "Given the state and action, outcomes show no sign of depending on the step before or on "
            "the time in the episode, or of drifting along the log."
        )
    plot = partial(plot_replicates, table, replicated)
    return Finding("Markov", not misfits, sentence, table, plot, replicated)
