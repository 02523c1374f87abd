import io
import warnings

import matplotlib
import pytest
from matplotlib import font_manager

from induct.diagnostics.plots import canvas


@pytest.fixture(autouse=True)
def only_matplotlibs_fonts(monkeypatch):
    manager, folder = font_manager.fontManager, matplotlib.get_data_path()
    monkeypatch.setattr(manager, "ttflist", [f for f in manager.ttflist if folder in f.fname])


def warnings_of_saving(label, **options):
    figure, (axes,) = canvas.panels()
    canvas.label_rows(axes, ["plain", label])
    canvas.title(axes, label)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(io.BytesIO(), **options)
    return axes, [str(warning.message) for warning in caught]


def test_a_character_is_taken_from_a_font_that_has_it():
    before = list(matplotlib.rcParams["font.family"])
    axes, messages = warnings_of_saving("の")  # STIX has it, and DejaVu does not.
    assert not messages
    assert axes.get_yticklabels()[1].get_fontfamily() == [*before, "STIXGeneral"]
    assert matplotlib.rcParams["font.family"] == before


@pytest.mark.parametrize(
    "options", [{}, {"bbox_inches": "tight"}, {"format": "svg"}, {"format": "pdf"}]
)
def test_characters_that_no_font_has_give_one_warning(options):
    _, (message,) = warnings_of_saving("健康状態", **options)
    assert "No installed font" in message and "'健'" in message
