"""The report shows the right numbers, and keeps labels as text."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest
from awkward_labels import ACTIONS, STATES

import induct as ii
from induct.cli import main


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


def test_a_report_is_self_contained_and_escaped(evaluate_uniform, awkward, tmp_path):
    posterior = evaluate_uniform(awkward, STATES[0])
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
