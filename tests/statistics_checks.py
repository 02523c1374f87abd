"""Comparisons whose tolerance is the Monte Carlo error. Each fails a sound sampler once in 10,000."""

import numpy as np
from scipy import stats

LEVEL = 1e-4


def assert_same_distribution(ours, theirs):
    """Kolmogorov-Smirnov on each column of two sets of independent draws."""
    ours, theirs = (np.reshape(np.asarray(x), (len(x), -1)) for x in (ours, theirs))
    chances = stats.ks_2samp(ours, theirs, method="asymp").pvalue
    assert chances.min() > LEVEL / len(chances), chances


def assert_follows(draws, distribution):
    assert stats.kstest(np.ravel(draws), distribution.cdf).pvalue > LEVEL


def mean_and_error(draws, batches=40):
    """By batch means, so that the draws may come from a Markov chain."""
    draws = np.asarray(draws, float)
    means = np.array([batch.mean(0) for batch in np.array_split(draws, batches)])
    return draws.mean(0), means.std(0, ddof=1) / np.sqrt(batches)


def assert_same_moments(ours, theirs):
    """The mean and the variance of each column."""
    centre = np.mean(np.asarray(theirs, float), 0)
    for power in (1, 2):
        (a, a_error), (b, b_error) = (mean_and_error((x - centre) ** power) for x in (ours, theirs))
        limit = stats.t.isf(LEVEL / 4 / a.size, 39) * np.hypot(a_error, b_error) + 1e-7
        assert np.all(abs(a - b) <= limit), (power, a, b, limit)


def assert_mean(draws, truth):
    mean, error = mean_and_error(draws)
    assert np.all(abs(mean - truth) <= stats.t.isf(LEVEL / 2 / mean.size, 39) * error + 1e-7), (
        mean,
        truth,
    )


def is_uniform(fractions):
    """Tests the ranks, and their distance from the middle, which shows a wrong spread."""
    fractions = np.asarray(fractions)
    folded = 2 * abs(fractions - 0.5)
    return min(stats.kstest(x, "uniform").pvalue for x in (fractions, folded)) > LEVEL / 2
