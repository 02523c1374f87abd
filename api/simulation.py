"""A simulated log."""

from typing import Any

import numpy as np

from induct import checks
from induct.environments.optimum import optimum
from induct.experiments.rollout import roll_out
from induct.labels import Labels
from induct.log import Log
from induct.policies import read_policy
from induct.worlds import environment

MAX_STEPS = 100_000_000


def simulate(
    env: Any,
    policy: Any = "uniform",
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    discount: float = 0.99,
) -> Log:
    """`steps` transitions, or `episodes` episodes, of a policy.

    The policy is "uniform", "optimal" (at `discount`), or as for `evaluate`.
    As in a real log, the labels are those that occur in it.
    """
    env = environment(env)
    if (steps is None) == (episodes is None):
        raise ValueError("Give either steps or episodes.")
    if episodes is not None and not env.episodic:
        raise ValueError(f"{env.name} never ends, so give steps, not episodes.")
    episodes = None if episodes is None else checks.whole("episodes", episodes, 1, MAX_STEPS)
    steps = MAX_STEPS if steps is None else checks.whole("steps", steps, 1, MAX_STEPS)
    states, actions = Labels("state", env.states), Labels("action", env.actions)
    if isinstance(policy, str) and policy == "optimal":
        policy = optimum(env, checks.discount(discount))[0]
    entered = np.zeros(len(states), bool)
    entered[env.next_state[(env.probability > 0) & ~env.terminated]] = True
    chances = read_policy(policy, states, actions, env.allowed, entered | (env.start > 0))
    if len(chances) > 1:
        raise ValueError("simulate takes a policy that does not depend on time.")
    outcome, truncated = roll_out(env, chances[0], steps, episodes, checks.seed(seed))
    if episodes is not None and len(outcome) == MAX_STEPS:
        raise ValueError(
            f"The policy does not finish {episodes:,} episodes in {MAX_STEPS:,} steps."
        )
    state, action, _ = np.unravel_index(outcome, env.probability.shape)
    after, terminated = env.next_state.ravel()[outcome], env.terminated.ravel()[outcome]
    episode = np.cumsum(terminated | truncated) - (terminated | truncated)
    truncated[-1] = not terminated[-1]
    reward = env.reward.ravel()[outcome]
    log = Log(
        states,
        actions,
        state,
        action,
        reward,
        after,
        episode,
        terminated,
        truncated,
        np.arange(len(outcome)),
    )

    def occurring(labels: Labels, *codes: np.ndarray) -> Labels:
        present = np.flatnonzero(np.bincount(np.concatenate(codes)))
        return Labels.sorted(labels.kind, (labels[position] for position in present))

    return log.relabelled(occurring(states, state, after), occurring(actions, action))
