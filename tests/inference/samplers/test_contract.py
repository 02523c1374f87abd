"""What each prior tells its callers, alone and beside a part that is a NumPyro model."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import induct as ii
from induct import priors

# Three states. Action 1 is never tried, and action 0 is tried in states 0 and 1.
LOG = ii.read_log(state=[0, 1, 0, 0], action=[0] * 4, next_state=[1, 0, 0, 1], reward=[0, 1, 1, 0])
STRUCTURE = priors.Structure(states=3, actions=2)
TRIED = np.array([[True, False], [True, False], [False, False]])
BACK, ON = np.eye(3)[[0, 0, 0]], np.eye(3)[[1, 2, 2]]
PAY = np.array([[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]])


def back_or_on(state, action):
    return [0, min(state + 1, 2)]


def transition_model():
    slip = numpyro.sample("slip", dist.Beta(2, 2))
    numpyro.deterministic("transition", jnp.stack([slip * BACK + (1 - slip) * ON] * 2, 1))


def reward_model():
    level = numpyro.sample("level", dist.Normal())
    numpyro.deterministic("reward_mean", jnp.full((3, 2), level))
    numpyro.deterministic("reward_sd", 1.0)


class TransitionCase(NamedTuple):
    """`listed` is the prior mean of P(s' | s) under either action, if the prior lists successors."""

    declared: Any
    listed: Any = None
    informed: Any = TRIED
    has_density: bool = True


class RewardCase(NamedTuple):
    declared: Any
    known: Any = None
    binary: bool = False


TRANSITIONS = {
    "hierarchical": TransitionCase(priors.Hierarchical(), has_density=False),
    "dirichlet": TransitionCase(priors.Dirichlet()),
    "dirichlet on a support": TransitionCase(priors.Dirichlet(support=back_or_on), (BACK + ON) / 2),
    "shared": TransitionCase(priors.Shared(back_or_on), (BACK + ON) / 2, [[True, False]] * 3),
    "known": TransitionCase(
        priors.KnownTransitions(lambda s, a: {0: 0.25, min(s + 1, 2): 0.75}),
        0.25 * BACK + 0.75 * ON,
        [[True, True]] * 3,
    ),
    "numpyro": TransitionCase(transition_model, informed=np.ones_like(TRIED)),
}
REWARDS = {
    "hierarchical": RewardCase(priors.HierarchicalRewards()),
    "normal-gamma": RewardCase(priors.NormalGamma()),
    "beta-bernoulli": RewardCase(priors.BetaBernoulli(), binary=True),
    "known": RewardCase(priors.KnownRewards(PAY), known=PAY),
    "numpyro": RewardCase(reward_model),
}


def built(transitions, rewards):
    return ii.fit(LOG, priors.Prior(transitions, rewards, STRUCTURE)).unpadded.prior


def as_dense(successors):
    state, weight = map(np.asarray, successors)
    mass = (np.eye(3)[state] * weight[..., None]).sum(2)
    return mass / mass.sum(-1, keepdims=True)


@pytest.mark.parametrize("rewards", ["normal-gamma", "numpyro"])
@pytest.mark.parametrize("case", TRANSITIONS.values(), ids=TRANSITIONS)
def test_what_it_says_of_transitions(case, rewards):
    prior = built(case.declared, REWARDS[rewards].declared)
    assert prior.has_density == case.has_density
    np.testing.assert_array_equal(prior.informed_pairs(TRIED), case.informed)
    if case.listed is None:
        assert prior.successors is None
    else:
        np.testing.assert_allclose(as_dense(prior.successors), np.stack([case.listed] * 2, 1))


@pytest.mark.parametrize("transitions", ["dirichlet", "numpyro"])
@pytest.mark.parametrize("case", REWARDS.values(), ids=REWARDS)
def test_what_it_says_of_rewards(case, transitions):
    prior = built(TRANSITIONS[transitions].declared, case.declared)
    assert prior.binary_rewards == case.binary
    if case.known is None:
        assert prior.known_rewards is None
    else:
        np.testing.assert_array_equal(prior.known_rewards, case.known[..., None])


@pytest.mark.parametrize(("section", "cases"), [("transitions", TRANSITIONS), ("rewards", REWARDS)])
def test_every_built_in_prior_has_a_case(section, cases):
    exported = (getattr(priors, name) for name in priors.__all__)
    kinds = {each.kind for each in exported if getattr(each, "section", None) == section}
    assert kinds == cases.keys() - {"numpyro", "dirichlet on a support"}
