"""A result as one HTML page, which loads nothing and runs no script.

Each kind of result has a function that chooses its sections. `report.html` lays them out.
"""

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
from induct.diagnostics.model_free import ESTIMATORS
from induct.diagnostics.plan_tables import changes_table
from induct.diagnostics.plots.actions import plot_best_action, plot_q
from induct.diagnostics.plots.canvas import to_png
from induct.diagnostics.plots.learning import plot_learning
from induct.diagnostics.plots.values import plot_stages, plot_states, plot_value
from induct.diagnostics.results import acting_states, is_plan
from induct.diagnostics.summaries import logged_returns, run_table, state_table
from induct.diagnostics.terms import Terms, shown_draws

# Longer tables are cut, to keep the page readable.
MAX_TABLE_ROWS = 50
# 1.5 times the 96 pixels an inch at which the page shows a figure, so that it is sharp when scaled.
DPI = 144


class Section(NamedTuple):
    """A heading of the page, followed by any of a paragraph, a figure and a table."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def posterior_page(tree: xr.DataTree, verdict: Verdict) -> str:
    """The page for a posterior or a plan: its values, its checks, and plots by state and action."""
    return _render(
        title="A plan from a log" if is_plan(tree) else f"The {Terms.of(tree).value} of a policy",
        numbers=_headline_numbers(tree, verdict),
        verdict=verdict,
        lead=[_changes_section(tree)] if is_plan(tree) else [],
        sections=_posterior_sections(tree),
        settings=_settings(tree),
    )


def run_page(results: xr.Dataset) -> str:
    """The page for the result of `run`: each agent's totals, and the learning curves."""
    # The plot comes first because it refuses a Dataset that is no such result.
    figure = plot_learning(results)
    text = (
        f"Totals after {results.attrs['steps']:,} steps: the mean over {results.sizes['seed']:,} "
        "seeds, and its 90% interval."
    )
    return _render(
        title=f"Agents in {results.attrs['environment']}",
        numbers=[],
        verdict=None,
        sections=[
            Section("Totals", text, table=run_table(results).rename_axis("agent")),
            Section("Learning curves", figure=figure),
        ],
        settings=_settings(results),
    )


def belief_page(belief: Belief, verdict: Verdict) -> str:
    """The page for a belief: its checks, and a summary of its log."""
    return _render(
        title="A belief",
        numbers=[],
        verdict=verdict,
        sections=[
            Section(
                "The log",
                f"{belief.log.columns_read()} {belief.ends.describe()}",
                table=belief.log.summary().rename_axis("item").to_frame(),
            )
        ],
        settings={"prior": repr(belief.prior), "induct": __version__},
    )


def _headline_numbers(tree: xr.DataTree, verdict: Verdict) -> list[tuple[str, Estimate]]:
    terms = Terms.of(tree)
    titles = {
        "start_value": tree.attrs.get("policy_name", terms.start_value.capitalize()),
        "reference_value": tree.attrs.get("reference_name", "Reference policy"),
        "gain": terms.gain.capitalize(),
    }
    numbers = [
        (title, Estimate.of_draws(shown_draws(tree, name)))
        for name, title in titles.items()
        if name in tree["posterior"]
    ]
    if (returns := logged_returns(tree)) is not None:
        numbers.append((f"Mean logged {terms.episode_return}", Estimate.of_mean(returns)))
    if "model-free" in verdict.findings:
        table = verdict["model-free"].table.loc[terms.start_value]
        numbers += [(f"By {name}", Estimate(*table.loc[name].iloc[:4])) for name in ESTIMATORS]
    return [(terms.with_unit(title), number) for title, number in numbers]


def _changes_section(tree: xr.DataTree) -> Section:
    changes, gain = changes_table(tree), Terms.of(tree).gain
    if changes.empty:
        return Section("What changes", "Nothing: the plan keeps to current practice.")
    text = (
        f"The plan departs from the {tree.attrs['reference']} policy in {len(changes):,} places. Each row "
        f"names the action that it takes more often, and that state's part of the {gain}."
    )
    if len(changes) > MAX_TABLE_ROWS:
        text += f" These are the {MAX_TABLE_ROWS} largest."
    titles = {
        "instead_of": "instead of",
        "action": "take",
        "logged_probability": "share now",
        "probability": "planned share",
        "visits": "times tried",
        "expected_gain": f"expected {gain}",
        "probability_gain": f"chance of a {gain}",
    }
    return Section("What changes", text, table=changes.rename(columns=titles))


def _posterior_sections(tree: xr.DataTree) -> list[Section]:
    has_stages, has_q = "stages" in tree, "q" in tree["posterior"]
    table_note = ""
    if (n_states := len(acting_states(tree))) > MAX_TABLE_ROWS:
        table_note += f"The table has the {MAX_TABLE_ROWS} most visited of {n_states:,} states. "
    if has_stages:
        table_note += "Actions are for the first step."
    states = state_table(tree, MAX_TABLE_ROWS)
    sections = [
        Section(
            Terms.of(tree).start_value.capitalize(),
            "The shaded part holds 90% of the draws.",
            plot_value(tree),
        ),
        Section("States and policy", table_note, plot_states(tree), states),
    ]
    if has_stages:
        sections.append(Section("Stages", figure=plot_stages(tree)))
    if has_q or is_plan(tree):
        best = "lowest cost" if Terms.of(tree).is_cost else "highest Q"
        text = f"An action is best if it has the {best} when the policy is followed after it."
        sections.append(Section("Best actions", text, plot_best_action(tree)))
    if has_q:
        sections.append(Section("Actions at the start", figure=plot_q(tree)))
    return sections


def _settings(result: xr.DataTree | xr.Dataset) -> dict[str, Any]:
    return json.loads(result.attrs["settings"]) | {"induct": result.attrs["induct_version"]}


def _format_setting(value: Any) -> Any:
    """A dict as indented JSON, with real line breaks inside its strings. Anything else as it is."""
    if not isinstance(value, dict):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False).replace("\\n", "\n    ")


def _render(
    *,
    title: str,
    numbers: Iterable[tuple[str, Estimate]],
    verdict: Verdict | None,
    sections: Iterable[Section],
    settings: Mapping[str, Any],
    lead: Iterable[Section] = (),
) -> str:
    """Fill in the template, with `lead` before the checks. All text is escaped, and figures are inlined."""
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["png"] = lambda figure: b64encode(to_png(figure, DPI)).decode()
    environment.filters["table"] = lambda table: html_table(table.head(MAX_TABLE_ROWS))
    template = files("induct.diagnostics").joinpath("report.html").read_text(encoding="utf-8")
    shown = {name: _format_setting(value) for name, value in settings.items() if value is not None}
    return environment.from_string(template).render(
        title=title, numbers=numbers, verdict=verdict, lead=lead, sections=sections, settings=shown
    )
