import induct as ii


def test_posterior_predictive(belief, stubborn):
    assert ii.check_predictive(belief).passed
    found = ii.check_predictive(ii.fit(belief.log, stubborn))
    assert (
        found.passed is False and found.table.loc["share of steps that go the usual way", "misfit"]
    )


def test_prior_predictive_catches_rewards_in_the_wrong_unit(belief):
    prior = ii.priors.Prior(ii.priors.Dirichlet(0.15), ii.priors.NormalGamma(1, 1, 3, 3))
    assert ii.check_predictive(ii.fit(belief.log, prior), "prior").passed
    in_cents = belief.log.to_frame().eval("reward = 100 * reward")
    found = ii.check_predictive(ii.fit(in_cents, prior), "prior")
    assert found.passed is False and found.table.loc["mean reward", "misfit"]
