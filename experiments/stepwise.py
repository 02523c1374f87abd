"""Running agents from Python, in a Gymnasium environment that has no table of outcomes."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import xarray as xr
from jaxtyping import Float, Int

from induct.data.labels import Labels
from induct.environments.gym import space_labels
from induct.experiments.checkpoints import Checkpoints
from induct.experiments.learner import Learner
from induct.inference.progress import Progress

# Gymnasium seeds NumPy as a `Learner` does, so with one seed the two would draw the same variates.
# The learner's seed is the run's with these bits flipped. Any constant but 0 would do.
LEARNER_SEED_BITS = 0x5BD1E995


def _as_label(observation: Any) -> int | tuple[int, ...]:
    """An observation in Python integers, as `space_labels` lists it."""
    if isinstance(observation, tuple | list):
        return tuple(map(int, observation))
    return int(observation)


def _action_mask(info: Mapping[str, Any]) -> Any:
    """The allowed actions, if any are marked. A Tuple space has a mask for each of its parts."""
    mask = info.get("action_mask")
    if isinstance(mask, tuple):
        return np.prod(np.meshgrid(*mask, indexing="ij"), 0).ravel()
    return mask


def _run_learner(
    env: gymnasium.Env,
    learner: Learner,
    seed: int,
    records: Int[np.ndarray, "records"],
    on_progress: Progress,
) -> Float[np.ndarray, "records"]:
    """Run to the last recorded step, and return the cumulative reward at each."""
    observation, info = env.reset(seed=seed)
    total, totals = 0.0, []
    for n_steps in np.diff(records, prepend=0).tolist():
        for _ in range(n_steps):
            state = _as_label(observation)
            action = learner.act(state, _action_mask(info))
            observation, reward, terminated, truncated, info = env.step(action)
            learner.observe(state, action, float(reward), _as_label(observation), terminated)
            total += float(reward)
            if terminated or truncated:
                observation, info = env.reset()
        totals.append(total)
        on_progress(n_steps)
    return np.array(totals)


def run_stepwise(
    env: gymnasium.Env,
    agents: Mapping[str, Any],
    seeds: Sequence[int],
    records: Int[np.ndarray, "records"],
    options: Mapping[str, Any],
    checkpoints: Checkpoints,
    on_progress: Progress,
) -> xr.Dataset:
    """Run each agent once for each seed, one run after another.

    Args:
        env: An environment whose spaces are Discrete, or Tuples of Discrete.
        agents: Agents or their names, by the label that each gets in the result.
        seeds: The seeds.
        records: The steps to record, in order. The last ends a run.
        options: `prior`, `discount` and `replan`, as for `Learner`.
        checkpoints: Where finished runs are kept and looked for.
        on_progress: Is told the number of steps done since its last call.

    Returns:
        `cumulative_reward` and each run's last `policy`. Regret would need the environment's table.
    """
    states = space_labels(env.observation_space, "observation")
    actions = space_labels(env.action_space, "action")
    rewards = np.zeros((len(agents), len(seeds), len(records)))
    policies = np.zeros((len(agents), len(seeds), len(states), len(actions)))
    for i, agent in enumerate(agents.values()):
        for j, seed in enumerate(seeds):
            name = f"{i}-{j}"
            if (result := checkpoints.load(name, n_arrays=2)) is None:
                learner = Learner(agent, states, actions, seed=seed ^ LEARNER_SEED_BITS, **options)
                cumulative_reward = _run_learner(env, learner, seed, records, on_progress)
                result = [cumulative_reward, learner.policy.to_numpy()]
                checkpoints.save(name, result)
            rewards[i, j], policies[i, j] = result
    return xr.Dataset(
        {
            "cumulative_reward": (("agent", "seed", "step"), rewards),
            "policy": (("agent", "seed", "state", "action"), policies),
        },
        {
            "agent": list(agents),
            "seed": list(seeds),
            "step": records,
            "state": np.array(Labels("state", states)),
            "action": np.array(Labels("action", actions)),
        },
    )
