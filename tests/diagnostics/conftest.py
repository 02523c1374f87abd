"""One small problem for most tests, so that they share compiled programs."""

import pytest
from quick_compile import quick_compile  # noqa: F401

import induct as ii


@pytest.fixture(scope="session")
def ask():
    def evaluate(belief, start=0, **changes):
        question = {"discount": 0.95, "horizon": 30, "draws": 400, "progress": False}
        return ii.evaluate(belief, "uniform", start=start, **question | changes)

    return evaluate


@pytest.fixture(scope="session")
def belief():
    return ii.fit(ii.simulate("nchain", steps=3000), "paper")


@pytest.fixture(scope="session")
def exact(ask, belief):
    return ask(belief)


@pytest.fixture(scope="session")
def printed(ask, belief):
    return ask(belief, method="1-paper")
