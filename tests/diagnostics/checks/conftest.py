"""Each check has a file, which shows that it catches a planted fault and passes a sound case."""

import pytest

import induct as ii


@pytest.fixture(scope="session")
def stubborn():
    """A prior on transitions that is too strong for the log to outweigh."""
    return ii.priors.paper().replace(transitions=ii.priors.Dirichlet(50.0))


@pytest.fixture(scope="session")
def sepsis():
    return ii.simulate("icu-sepsis", ii.environments.clinicians(), episodes=150)
