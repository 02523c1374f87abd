"""The simulated logs, the priors and the settings behind the files in `format1/`."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from induct import priors

# Labels that a spreadsheet would convert, and one that is not ASCII.
STAGES = ["007", "=ill", "très bien"]
VISITS = pd.DataFrame(
    [
        (patient, STAGES[(patient + step) % 3], ["wait", "treat"][patient * step % 5 % 2])
        for patient in range(12)
        for step in range(4)
    ],
    columns=["episode", "state", "action"],
).assign(reward=np.arange(48) % 7 / 2, terminated=np.arange(48) % 8 == 3)

WALK = pd.DataFrame({"state": np.arange(36) % 4, "action": np.arange(36) // 4 % 3 % 2})
WALK["next_state"] = np.minimum(WALK["state"] + 1, 3) * (np.arange(36) % 5 > 0)
WALK["reward"] = WALK["next_state"] // 3


def back_or_on(state, action):
    return [0, min(state + 1, 3)]


def one_slip():
    slip = numpyro.sample("slip", dist.Beta(2, 2))
    back, on = (jnp.eye(4)[jnp.array([[s, s] for s in to])] for to in ([0] * 4, [1, 2, 3, 3]))
    numpyro.deterministic("transition", slip * back + (1 - slip) * on)


COSTS = pd.DataFrame({"state": [None, 3], "cost": [1.5, 0.25]})
BELIEFS = {
    "default": (VISITS, None),
    "paper": (VISITS, "paper"),
    "shared": (
        WALK,
        priors.Prior(
            priors.Shared({0: {"to": [0, 1, 2, 3]}, 1: {"to": [3, 2, 1, 0]}}, 2),
            priors.KnownRewards(cost=COSTS),
            priors.Structure(states=4, start={0: 0.5, 1: 0.5}, allowed=lambda state: [0, 1]),
        ),
    ),
    "support": (
        WALK,
        priors.Prior(
            priors.Dirichlet(total=3, support=back_or_on), priors.BetaBernoulli(2, 1, "outcome")
        ),
    ),
    "known": (
        WALK,
        priors.Prior(
            priors.KnownTransitions(np.full((4, 2, 4), 0.25)),
            priors.NormalGamma(1, 2, 3, 4),
            value=priors.EmpiricalValues(priors.GPValues(sd=2, features=[0, 1, 3, 6])),
            link=priors.ResidualLink(0.5, floor=0.25),
        ),
    ),
    "numpyro": (WALK, priors.Prior(one_slip, priors.KnownRewards(lambda s, a: s))),
}

AGENTS = ["bbi", "bbi-coupled", "bbi-paper", "iibac", "iibac-paper", "psrl", "vdqn", "bql"]
SWEEP = {"env": "nchain", "agents": AGENTS, "steps": 40, "records": [20]}
STEPWISE_SWEEP = {"env": "Blackjack-v1", "agents": "bql", "steps": 40, "records": [20]}
