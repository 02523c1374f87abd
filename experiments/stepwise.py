"""Agents in a Gymnasium environment that has no table of outcomes, one step at a time."""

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


def _plain(observation: Any) -> Any:
    return (
        tuple(map(int, observation)) if isinstance(observation, tuple | list) else int(observation)
    )


def _rewards(
    env: gymnasium.Env,
    learner: Learner,
    seed: int,
    records: Int[np.ndarray, "records"],
    report: Progress,
) -> Float[np.ndarray, "records"]:
    observation, info = env.reset(seed=seed)
    total, totals = 0.0, []
    for stretch in np.diff(records, prepend=0).tolist():
        for _ in range(stretch):
            state = _plain(observation)
            mask = info.get("action_mask")
            if isinstance(mask, tuple):
                mask = np.prod(np.meshgrid(*mask, indexing="ij"), 0).ravel()
            action = learner.act(state, mask)
            observation, reward, terminated, truncated, info = env.step(action)
            learner.observe(state, action, float(reward), _plain(observation), terminated)
            total += float(reward)
            if terminated or truncated:
                observation, info = env.reset()
        totals.append(total)
        report(stretch)
    return np.array(totals)


def run_stepwise(
    env: gymnasium.Env,
    agents: Mapping[str, Any],
    seeds: Sequence[int],
    records: Int[np.ndarray, "records"],
    options: Mapping[str, Any],
    checkpoints: Checkpoints,
    report: Progress,
) -> xr.Dataset:
    states, actions = (
        space_labels(env.observation_space, "observation"),
        space_labels(env.action_space, "action"),
    )
    rewards = np.zeros((len(agents), len(seeds), len(records)))
    policies = np.zeros((len(agents), len(seeds), len(states), len(actions)))
    for i, agent in enumerate(agents.values()):
        for j, seed in enumerate(seeds):
            if (done := checkpoints.load(f"{i}-{j}")) is None:
                # Gymnasium seeds NumPy as the learner does, and the two must not share variates.
                learner = Learner(agent, states, actions, seed=seed ^ 0x5BD1E995, **options)
                done = [_rewards(env, learner, seed, records, report), learner.policy.to_numpy()]
                checkpoints.save(f"{i}-{j}", done)
            rewards[i, j], policies[i, j] = done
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
