"""How the posterior of the start value narrows as the log grows."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Int
from matplotlib.figure import Figure

from induct.beliefs.belief import Belief, require_log
from induct.beliefs.evaluation import draw_values
from induct.data import validation
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.diagnostics.results import is_debiased
from induct.diagnostics.terms import Terms


def plot_tightening(posterior: Any, belief: Belief, *, points: int = 8, draws: int = 400) -> Figure:
    """Plot the posterior of the start value given longer and longer beginnings of the log.

    It shows how fast more data narrows the answer. Each point is a fresh evaluation by the exact
    method, debiased if the result is, and drawn as a median with 50% and 90% intervals. The logging
    policy and the first states are held at their frequencies in the whole log.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`, whose question is evaluated again.
        belief: The belief that it came from.
        points: The number of lengths, at least 2. They are evenly spaced on a logarithmic scale,
            from a hundredth of the log (or 10 transitions, if that is more) to all of it.
        draws: The number of posterior draws at each length.

    Returns:
        A matplotlib figure.

    Raises:
        ValueError: If the result is not of this belief.
    """
    context = ResultContext.of(posterior, belief)
    spec, points = context.spec(draws), validation.whole("points", points, 2, 1000)
    require_log(belief)
    steps, rng = spec.encoded.steps, np.random.default_rng(spec.seed)
    n_steps = int(steps.times.sum())
    lengths, start_values = _prefix_lengths(n_steps, points), []
    policy = spec.encode_policy(context.policy).as_known()
    for length in lengths:
        # Rows with counts are in no order of time, so a random part stands for a beginning.
        part = spec.encoded.part(
            np.arange(n_steps) < length
            if steps.count is None
            else rng.binomial(steps.count, length / n_steps)
        )
        question = replace(spec, encoded=part, start=spec.start.as_known())
        drawn, _ = draw_values(question, [policy], debias=is_debiased(context.tree))
        start_values.append(drawn.values.start_value)
    figure, (axes,) = canvas.panels()
    terms = Terms.of(context.tree)
    canvas.fan(axes, lengths, terms.sign * np.transpose(start_values))
    axes.set(xscale="log", xlabel="transitions seen")
    axes.set_ylabel(canvas.axis_label(terms, terms.start_value))
    canvas.title(axes, "The posterior as the log arrives")
    return figure


def _prefix_lengths(n_steps: int, points: int) -> Int[np.ndarray, "lengths"]:
    """At most `points` distinct lengths. A log of under 20 steps starts at half of them."""
    shortest = max(n_steps / 100, min(10, n_steps / 2), 1)
    return np.unique(np.geomspace(shortest, n_steps, points).round().astype(int))
