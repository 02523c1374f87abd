"""How the posterior of the start value narrows as the log grows."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Int
from matplotlib.figure import Figure

from induct.beliefs.belief import Belief, require_log
from induct.data import validation
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.inference.methods import exact_method
from induct.inference.methods.base import EvaluationJob
from induct.inference.query import ValueRequest


def plot_tightening(posterior: Any, belief: Belief, *, points: int = 8, draws: int = 400) -> Figure:
    """Plot the posterior of the start value given longer and longer beginnings of the log.

    It shows how fast more data narrows the answer. Each point is a fresh evaluation by the exact
    method, drawn as a median with 50% and 90% intervals. The logging policy and the first states
    are held at their frequencies in the whole log.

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
    with jax.enable_x64(True):
        request = ValueRequest(context.query(spec, as_known=True), with_q=False)
        for length in lengths:
            # Rows with counts are in no order of time, so a random part stands for a beginning.
            chains = spec.encoded.with_only(
                np.arange(n_steps) < length
                if steps.count is None
                else rng.binomial(steps.count, length / n_steps)
            )
            job = EvaluationJob(chains=chains, request=request, draws=spec.draws, seed=spec.seed)
            start_values.append(exact_method(spec.horizon).evaluate(job).values.start_value)
    figure, (axes,) = canvas.panels()
    canvas.fan(axes, lengths, np.transpose(start_values))
    axes.set(xscale="log", xlabel="transitions seen", ylabel="start value")
    canvas.title(axes, "The posterior as the log arrives")
    return figure


def _prefix_lengths(n_steps: int, points: int) -> Int[np.ndarray, "lengths"]:
    """At most `points` distinct lengths. A log of under 20 steps starts at half of them."""
    shortest = max(n_steps / 100, min(10, n_steps / 2), 1)
    return np.unique(np.geomspace(shortest, n_steps, points).round().astype(int))
