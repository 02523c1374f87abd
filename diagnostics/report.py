"""A result as one HTML page, which loads nothing and runs no script."""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from induct import __version__
from induct.beliefs.belief import Belief
from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import Verdict, html_table
from induct.diagnostics.plots.actions import plot_best_action, plot_q
from induct.diagnostics.plots.canvas import png
from induct.diagnostics.plots.learning import plot_learning
from induct.diagnostics.plots.values import plot_stages, plot_states, plot_value
from induct.diagnostics.results import acting_states, draws_of, is_plan, state_table
from induct.diagnostics.summaries import run_table

MOST_ROWS = 50
DPI = 144


class Section(NamedTuple):
    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def render(
    title: str,
    numbers: Mapping[str, Estimate],
    verdict: Verdict | None,
    sections: Iterable[Section],
    settings: Mapping[str, Any],
) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["png"] = lambda figure: b64encode(png(figure, DPI)).decode()
    environment.filters["table"] = lambda table: html_table(table.head(MOST_ROWS))
    template = files("induct.diagnostics").joinpath("report.html").read_text(encoding="utf-8")
    shown = {
        name: json.dumps(value, indent=2, ensure_ascii=False).replace("\\n", "\n    ")
        if isinstance(value, dict)
        else value
        for name, value in settings.items()
        if value is not None
    }
    return environment.from_string(template).render(
        title=title, numbers=numbers, verdict=verdict, sections=sections, settings=shown
    )


def _settings(result: xr.DataTree | xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs["settings"]) | {"induct": result.attrs["induct_version"]}


def posterior_page(tree: xr.DataTree, verdict: Verdict) -> str:
    planned, n_states = is_plan(tree), len(acting_states(tree))
    names = {"start_value": "Start value", "reference_value": "Reference policy", "gain": "Gain"}
    numbers = {
        title: Estimate.of_draws(draws_of(tree, name))
        for name, title in names.items()
        if name in tree["posterior"]
    }
    if "logged_return" in tree["constant_data"]:
        numbers["Mean logged return"] = Estimate.of_mean(tree["constant_data"]["logged_return"])
    some = f"The table has the {MOST_ROWS} most visited of {n_states:,} states. "
    text = some * (n_states > MOST_ROWS) + "Actions are for the first step." * ("stages" in tree)
    sections = [
        Section("Start value", "The shaded part holds 90% of the draws.", plot_value(tree)),
        Section("States and policy", text, plot_states(tree), state_table(tree, MOST_ROWS)),
    ]
    if "stages" in tree:
        sections.append(Section("Stages", figure=plot_stages(tree)))
    if planned or "q" in tree["posterior"]:
        text = "An action is best if it has the highest Q when the policy is followed after it."
        sections.append(Section("Best actions", text, plot_best_action(tree)))
    if "q" in tree["posterior"]:
        sections.append(Section("Actions at the start", figure=plot_q(tree)))
    title = "A plan from a log" if planned else "The value of a policy"
    return render(title, numbers, verdict, sections, _settings(tree))


def run_page(results: xr.Dataset) -> str:
    figure, table = plot_learning(results), run_table(results).rename_axis("agent")
    text = (
        f"Totals after {results.attrs['steps']:,} steps: the mean over {results.sizes['seed']:,} "
        "seeds, and its 90% interval."
    )
    sections = [Section("Totals", text, table=table), Section("Learning curves", figure=figure)]
    title = f"Agents in {results.attrs['environment']}"
    return render(title, {}, None, sections, _settings(results))


def belief_page(belief: Belief, verdict: Verdict) -> str:
    """The page for a belief: its checks, and a summary of its log."""
    counts = Section("The log", table=belief.log.summary().rename_axis("item").to_frame())
    return render(
        "A belief", {}, verdict, [counts], {"prior": repr(belief.prior), "induct": __version__}
    )
