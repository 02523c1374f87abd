"""No two threads run NumPyro models at once: NumPyro's handlers are shared by the whole process."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import pytest

import induct as ii
from induct.inference import parallel

LOG = ii.simulate("nchain", steps=400)


class Watch:
    """Called from within a model, it lingers there and notes who else is inside."""

    def __init__(self):
        self.inside, self.threads, self.most_at_once = set(), set(), 0

    def __call__(self):
        self.inside.add(me := threading.get_ident())
        self.threads.add(me)
        time.sleep(0.03)
        self.most_at_once = max(self.most_at_once, len(self.inside))
        self.inside.remove(me)


@pytest.fixture
def watch(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)
    watch = Watch()
    yield watch
    assert len(watch.threads) > 1 and watch.most_at_once == 1


@pytest.fixture
def prior(watch):
    def one_slip():
        slip = numpyro.sample("slip", dist.Beta(2, 2))
        watch()
        moves = jnp.eye(5)[jnp.array([[1, 0], [2, 0], [3, 0], [4, 0], [4, 0]])]
        numpyro.deterministic("transition", (1 - slip) * moves + slip * moves[:, ::-1])

    rewards = ii.priors.KnownRewards(lambda s, a, after: 2 if after == 0 else 10 * (s == 4))
    return ii.priors.Prior(one_slip, rewards)


def test_beliefs_are_fitted_in_the_users_own_threads(prior):
    with ThreadPoolExecutor(2) as pool:
        assert [len(b.states) for b in pool.map(ii.fit, [LOG] * 2, [prior] * 2)] == [5, 5]


def test_plan_under_a_numpyro_prior(prior):
    best = ii.plan(ii.fit(LOG, prior), discount=0.95, folds=2, draws=32)
    assert best.policy["action"].tolist() == [0] * 5


@pytest.mark.slow
def test_two_agents_under_a_numpyro_prior(prior):
    results = ii.run("nchain", ["psrl", "bbi-coupled"], prior=prior, steps=200)
    assert (results["policy"].sel(action=0) == 1).all()


@pytest.mark.slow
def test_both_actor_critics_with_a_numpyro_link(watch):
    def link(given, q, v):
        watch()
        nearness = 1 / (1 + ((q[..., None] - v) / given.unit) ** 2)
        numpyro.sample("transition", dist.Dirichlet(0.5 + nearness))

    options = {"prior": ii.priors.paper().replace(link=link), "steps": 2000}
    together = ii.run("nchain", ["iibac", "iibac-paper"], **options)
    assert together.sel(agent=["iibac"]).equals(ii.run("nchain", "iibac", **options))
