"""A second question of the same kind must not make anyone wait for the compiler."""

import jax
import pytest

import induct as ii
from induct.priors import Dirichlet, NormalGamma, Prior


@pytest.fixture
def compiled():
    events = []

    def listen(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


def test_the_listener_hears_a_compilation(compiled):
    jax.jit(lambda x: x + 1)(1.0)
    assert compiled


@pytest.mark.parametrize("call", [ii.evaluate, pytest.param(ii.plan, marks=pytest.mark.slow)])
def test_a_similar_log_compiles_nothing(compiled, call):
    first, second = (ii.simulate(f"random:{n}", steps=100 * n, seed=n) for n in (20, 23))
    call(ii.fit(first), discount=0.9, draws=40)
    compiled.clear()
    call(ii.fit(second), discount=0.95, draws=60, seed=3)
    assert not compiled


def test_other_numbers_in_a_prior_compile_nothing(compiled):
    log = ii.simulate("nchain", steps=300)
    for prior in ("paper", Prior(Dirichlet(2), NormalGamma(3, 0.1, 2, 5))):
        compiled.clear()
        ii.evaluate(ii.fit(log, prior), discount=0.9, draws=40)
        ii.run("nchain", "psrl", prior=prior, steps=10)
    assert not compiled
