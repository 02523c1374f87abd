"""Does a policy take one action after another in a way that the log never did?

In a trial that randomises once, both arms are tried in every state, so the counts suggest that one
could change arm at any time. Nothing in the log shows what such a change would do.
"""

from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from induct.beliefs.reachability import Reachability
from induct.beliefs.spec import EvaluationSpec
from induct.inference.query import Proportions

# The chance, at most, that any sequence counts as avoided in a log whose actions follow its states.
FALSE_ALARM_RATE = 0.01
# With more actions than this, sequences are not looked at.
MAX_ACTIONS = 1000


def new_sequence_share(
    spec: EvaluationSpec, policy: Proportions, reachability: Reachability
) -> float:
    """The discounted chance that the policy ever takes two actions in an order that the log avoided."""
    log, n_actions = spec.belief.ends.log, len(spec.belief.actions)
    is_logged = policy.are_counts and policy.given is None
    if is_logged or log.count is not None or log.is_model or n_actions > MAX_ACTIONS:
        return 0.0
    if not (avoided := _avoided(spec)).any():
        return 0.0
    steps, chances = spec.encoded.steps.select(spec.encoded.steps.seen), policy.mean
    # A policy that depends on the step is judged by its mean over consecutive steps.
    consecutive = list(pairwise(chances)) or [(chances[0], chances[0])]
    state, action = np.divmod(steps.pair, n_actions)
    share, hazard = 1 / spec.visits[state, action] / len(consecutive), np.zeros(len(spec.allowed))
    for now, then in consecutive:
        chance = now[state, action] * (then @ avoided.T)[steps.next_state, action]
        hazard += np.bincount(state, share * chance, len(hazard))
    return reachability.chance_of(hazard.clip(max=1), spec.start.mean, spec.discount, spec.horizon)


def _avoided(spec: EvaluationSpec) -> Bool[np.ndarray, "actions actions"]:
    """The actions that never follow another, although by the states' frequencies they often should."""
    log, (n_states, n_actions) = spec.belief.ends.log, spec.allowed.shape
    later = np.flatnonzero(~log.first & (np.roll(log.next_state, 1) == log.state))
    before, ones = log.action[later - 1], np.ones(len(later))
    frequency: Float[np.ndarray, "states actions"] = Proportions(
        spec.encoded.steps.by_pair(spec.allowed.shape)
    ).mean
    expected = (
        sparse.coo_array((ones, (before, log.state[later])), (n_actions, n_states)) @ frequency
    )
    seen = sparse.coo_array((ones, (before, log.action[later])), (n_actions, n_actions)).toarray()
    return (seen == 0) & (expected > np.log(n_actions**2 / FALSE_ALARM_RATE))
