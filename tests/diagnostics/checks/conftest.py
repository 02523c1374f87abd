"""Each check has a file, which shows that it catches a planted fault and passes a sound case."""

import numpy as np
import pytest
from oracles import tasks

import induct as ii


@pytest.fixture(scope="session")
def stubborn():
    """A prior on transitions that is too strong for the log to outweigh."""
    return ii.priors.paper().replace(transitions=ii.priors.Dirichlet(50.0))


@pytest.fixture(scope="session")
def sepsis():
    return ii.simulate("icu-sepsis", ii.environments.clinicians(), episodes=150)


@pytest.fixture(scope="session")
def trial():
    """A simulated trial that randomises once. Its hazard falls with time."""
    return tasks.trial().simulate(np.random.default_rng(0), 900)
