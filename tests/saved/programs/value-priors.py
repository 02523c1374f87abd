import induct as ii

log = ii.simulate("nchain", steps=1000)
prior = ii.priors.paper().replace(value=ii.priors.EmpiricalValues())
post = ii.evaluate(ii.fit(log, prior), "uniform", discount=0.99, method="2b", draws=200)
print(float(post.posterior["start_value"].mean()), float(post["weights"]["ess"]))


import numpyro
import numpyro.distributions as dist


def link(given, q, v):
    surprise = (q - given.reward)[..., None] - given.discount * v
    numpyro.sample("transition", dist.Dirichlet(0.5 + 2 / (1 + (surprise / given.unit) ** 2)))


mine = ii.priors.paper().replace(value=ii.priors.GaussianValues(sd=5), link=link)
