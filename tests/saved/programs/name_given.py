"""A value prior and a link that name `Given`, and use what the manual says that it holds."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

import induct as ii
from induct.models.linked import Given


def value(given: Given):
    assert isinstance(given, Given)
    mean = given.centre + given.discount * given.later.mean()
    shape = (given.n_states, given.n_actions)
    return numpyro.sample("q", dist.Normal(jnp.full(shape, mean), given.unit))


def link(given: Given, q, v):
    assert isinstance(given, Given)
    surprise = (q - given.reward)[..., None] - given.discount * v
    numpyro.sample("transition", dist.Dirichlet(0.5 + 2 / (1 + (surprise / given.unit) ** 2)))


belief = ii.fit(ii.simulate("nchain", steps=300), ii.priors.paper().replace(value=value, link=link))
post = ii.evaluate(belief, "uniform", discount=0.9, horizon=3, method="2", draws=64)
assert post.posterior["start_value"].notnull().all()
