import numpy as np
from awkward_labels import ACTIONS

import induct as ii


def test_learning_curves_name_every_agent(results):
    figure = ii.plot_learning(results)
    assert figure._repr_png_().startswith(b"\x89PNG")
    names = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert [name.replace("\\$", "$") for name in names] == ACTIONS
    np.testing.assert_allclose(
        figure.axes[1].lines[1].get_ydata(), results["regret"][1].mean("seed")
    )
