"""Plots and the report show the right numbers, and keep labels as text."""

import re
from html.parser import HTMLParser

import arviz_plots
import arviz_stats
import numpy as np
import pytest
import xarray as xr
from matplotlib.quiver import Quiver

import induct as ii
from induct.cli import main
from induct.data.netcdf import result_attributes

STATES = ["$\\oops{$", "<script>alert(1)</script>", "_hidden", "a&b\n{{ 7 * 7 }}", "x" * 500]
ACTIONS = ["<img src=x>", "_$\\b$"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def awkward(belief):
    """With labels that look like markup, a terminal state, and an action that is not allowed."""
    frame = belief.log.to_frame().drop(columns=["episode", "truncated", "terminated"])
    frame = frame.query("state != 4 and (state != 3 or action != 1)").copy()
    for column, labels in (("state", STATES), ("next_state", STATES), ("action", ACTIONS)):
        frame[column] = [labels[code] for code in frame[column]]
    allowed = dict.fromkeys(STATES[:3], ACTIONS) | {STATES[3]: ACTIONS[:1]}
    structure = ii.priors.Structure(terminal=STATES[4], allowed=allowed)
    return ii.fit(frame, ii.priors.paper().replace(structure=structure))


@pytest.fixture(scope="module")
def results():
    reward = np.random.default_rng(0).normal(1, 1, (2, 6, 20)).cumsum(-1)
    coords = {"agent": ACTIONS, "seed": range(6), "step": np.arange(1, 21)}
    variables = {name: (tuple(coords), reward) for name in ("cumulative_reward", "regret")}
    return xr.Dataset(
        variables, coords, result_attributes("run", {"environment": STATES[1], "steps": 20})
    )


def test_a_report_is_self_contained_and_escaped(ask, awkward, tmp_path):
    posterior = ask(awkward, STATES[0])
    ii.report(posterior, tmp_path / "page.html", awkward)
    page = Page(tmp_path / "page.html")
    assert "script" not in page.tags and "prior share" in page.text
    assert len(page.sources) >= 10
    assert all(source.startswith("data:image/png;base64,") for source in page.sources)
    assert all(label in page.text for label in (STATES[1], ACTIONS[0], "{{ 7 * 7 }}"))
    shown = re.search(r"is worth ([\d.]+),", page.text)[1]
    mean = float(posterior["posterior"]["start_value"].mean())
    assert shown == f"{mean:.{len(shown.partition('.')[2])}f}"
    assert "<script" not in ii.uncertainty_sources(posterior, awkward)._repr_html_()


def test_the_command_reports_a_run_and_a_belief(results, belief, tmp_path):
    for result, expected in ((results, ACTIONS[0]), (belief, "posterior predictive")):
        ii.save(result, tmp_path / "saved.nc")
        assert not main(["report", str(tmp_path / "saved.nc"), "--out", str(tmp_path / "p.html")])
        page = Page(tmp_path / "p.html")
        assert expected in page.text and "script" not in page.tags and "x" not in page.sources


def test_a_plan(belief, tmp_path):
    plan = ii.plan(belief, discount=0.95, horizon=30, folds=2, draws=64, progress=False)
    ii.report(plan, tmp_path / "plan.html")
    assert "over the logged policy" in Page(tmp_path / "plan.html").text
    first = plan.actions.query("time == 0")["probability_best"]
    np.testing.assert_allclose(ii.probability_best(plan).to_numpy().ravel(), first)
    with pytest.raises(ValueError, match="cross-fitted"):
        ii.check_method(plan, belief)


def test_a_failed_report_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="not a str"):
        ii.report("value.nc", tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore")  # ArviZ warns of a terminal state's constant value.
@pytest.mark.parametrize("method", ["1", "1-paper"])
def test_arviz_takes_a_result_as_it_is(ask, awkward, method):
    posterior = ask(awkward, STATES[0], method=method)
    summary = arviz_stats.summary(posterior, round_to="none")
    mean = float(posterior["posterior"]["start_value"].mean())
    assert len(summary) == 16 and summary.loc["start_value", "mean"] == pytest.approx(mean)
    for plot in (arviz_plots.plot_dist, arviz_plots.plot_forest):
        assert plot(posterior, backend="none").viz


def test_probability_best_leaves_out_what_is_not_allowed(ask, awkward):
    chance = ii.probability_best(ask(awkward, STATES[0]))
    assert STATES[4] not in chance.index and np.isnan(chance.loc[STATES[3], ACTIONS[1]])
    np.testing.assert_allclose(chance.sum(axis=1), 1)


def test_learning_curves_name_every_agent(results):
    figure = ii.plot_learning(results)
    assert figure._repr_png_().startswith(b"\x89PNG")
    names = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert [name.replace("\\$", "$") for name in names] == ACTIONS
    np.testing.assert_allclose(
        figure.axes[1].lines[1].get_ydata(), results["regret"][1].mean("seed")
    )


def test_the_fan_ends_at_the_start_value(exact):
    median = ii.plot_stages(exact).axes[0].lines[0].get_ydata()
    assert len(median) == 31 and median[0] == 0
    assert median[-1] == pytest.approx(float(exact["posterior"]["start_value"].median()))


def test_the_posterior_tightens(exact, belief):
    band = (
        ii.plot_tightening(exact, belief, points=3).axes[0].collections[0].get_paths()[0].vertices
    )
    first, last = (np.ptp(band[band[:, 0] == size, 1]) for size in (30, 3000))
    assert last < first / 3


def test_a_grid_puts_values_and_arrows_on_their_cells():
    env = ii.environments.grid(["S.G", ".#."])
    belief = ii.fit(ii.simulate(env, steps=300), "paper")
    posterior = ii.evaluate(belief, lambda state: 2 if state == 1 else 1, discount=0.9, draws=64)
    axes = ii.plot_grid(posterior, env).axes[0]
    image, mean = (
        axes.images[0].get_array(),
        posterior["posterior"]["value"].mean(("chain", "draw")),
    )
    assert image.mask[1, 1] and image[1, 0] == pytest.approx(float(mean.sel(state=3)))
    (arrows,) = (mark for mark in axes.collections if isinstance(mark, Quiver))
    directions = np.sign([arrows.X, arrows.Y, arrows.U, arrows.V]).T.tolist()
    assert directions == [[0, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0]]
    with pytest.raises(ValueError, match="map"):
        ii.plot_grid(posterior, "nchain")
    with pytest.raises(ValueError, match="no horizon"):
        ii.plot_stages(posterior)


def test_many_states_stay_readable(exact):
    wide = exact.isel(state=np.arange(700) % 5).map_over_datasets(
        lambda data: data.assign_coords(state=np.arange(700)) if "state" in data.dims else data
    )
    wide.attrs = exact.attrs
    for figure in (ii.plot_states(wide), ii.plot_best_action(wide)):
        assert len(figure.axes[0].get_yticklabels()) <= 30 and figure.get_figheight() < 10
