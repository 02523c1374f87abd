"""The posterior as the log arrives."""

from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from induct.beliefs.belief import Belief
from induct.data import validation
from induct.diagnostics.plots import canvas
from induct.diagnostics.result_context import ResultContext
from induct.inference.methods import exact_method
from induct.inference.methods.base import EvaluationJob
from induct.inference.query import ValueRequest


def plot_tightening(posterior: Any, belief: Belief, *, points: int = 8, draws: int = 400) -> Figure:
    """The exact posterior of the start value after longer and longer beginnings of the log."""
    context = ResultContext.of(posterior, belief)
    spec, points = context.spec(draws), validation.whole("points", points, 2, 1000)
    n = len(spec.encoded.log)
    sizes = np.unique(np.geomspace(max(n / 100, min(10, n / 2), 1), n, points).round().astype(int))
    with jax.enable_x64(True):
        request, start_values = ValueRequest(context.query(spec, as_known=True), with_q=False), []
        for size in sizes:
            job = EvaluationJob(
                spec.encoded.with_only(np.arange(n) < size), request, spec.draws, spec.seed
            )
            start_values.append(exact_method(spec.horizon).evaluate(job).values.start_value)
    figure, (axes,) = canvas.panels()
    canvas.fan(axes, sizes, np.transpose(start_values))
    axes.set(xscale="log", xlabel="transitions seen", ylabel="start value")
    canvas.title(axes, "The posterior as the log arrives")
    return figure
