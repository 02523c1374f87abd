import numpy as np
import pytest

import induct as ii


def test_the_fan_ends_at_the_start_value(exact):
    median = ii.plot_stages(exact).axes[0].lines[0].get_ydata()
    assert len(median) == 31 and median[0] == 0
    assert median[-1] == pytest.approx(float(exact["posterior"]["start_value"].median()))


def test_many_states_stay_readable(exact):
    wide = exact.isel(state=np.arange(700) % 5).map_over_datasets(
        lambda data: data.assign_coords(state=np.arange(700)) if "state" in data.dims else data
    )
    wide.attrs = exact.attrs
    for figure in (ii.plot_states(wide), ii.plot_best_action(wide)):
        assert len(figure.axes[0].get_yticklabels()) <= 30 and figure.get_figheight() < 10
