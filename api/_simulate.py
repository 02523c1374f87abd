"""`simulate`: a simulated log."""

from typing import Any

from induct.data import validation
from induct.data.labels import Labels
from induct.data.log import Log
from induct.data.policies import read_policy
from induct.environments.load import environment
from induct.environments.optimum import optimum
from induct.experiments.rollout import log_of_outcomes, roll_out

MAX_SIMULATED_STEPS = 100_000_000


def simulate(
    env: Any,
    policy: Any = "uniform",
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    discount: float = 0.99,
) -> Log:
    """Simulate a log of a fixed policy in an environment.

    Args:
        env: Anything that `environment` takes.
        policy: "uniform", "optimal", or a policy in any form that `evaluate` takes.
        steps: The number of transitions. Give either this or `episodes`.
        episodes: The number of whole episodes.
        seed: The same seed gives the same log.
        discount: The discount at which "optimal" is optimal.

    Returns:
        The log. As in a real one, its labels are only those that occur in it.
    """
    env = environment(env)
    if (steps is None) == (episodes is None):
        raise ValueError("Give either steps or episodes.")
    if episodes is not None and not env.episodic:
        raise ValueError(f"{env.name} never ends, so give steps, not episodes.")
    limit = MAX_SIMULATED_STEPS
    episodes = None if episodes is None else validation.whole("episodes", episodes, 1, limit)
    steps = limit if steps is None else validation.whole("steps", steps, 1, limit)
    if isinstance(policy, str) and policy == "optimal":
        policy, _ = optimum(env, validation.discount(discount))
    states, actions = Labels("state", env.states), Labels("action", env.actions)
    chances = read_policy(policy, states, actions, env.allowed, required=env.entered)
    if len(chances) > 1:
        raise ValueError("simulate takes a policy that does not depend on time.")
    outcome, truncated = roll_out(env, chances[0], steps, episodes, validation.seed(seed))
    if episodes is not None and len(outcome) == limit:
        raise ValueError(f"The policy does not finish {episodes:,} episodes in {limit:,} steps.")
    return log_of_outcomes(env, outcome, truncated)
