"""Which agents the paper's two figures run, where, and for how long."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from induct.data import validation

DISCOUNT = 0.99


class RunLength(NamedTuple):
    """The steps of each run, and the number of runs."""

    steps: int
    runs: int


FIGURE_1_AGENTS = ("bbi", "psrl", "bbi-coupled", "bbi-paper", "vdqn")
FIGURE_1_FULL = {
    "nchain": RunLength(10**6, 50),
    "doubleloop": RunLength(10**6, 50),
    "lavalake": RunLength(10**6, 30),
    "maze": RunLength(10**7, 30),
}
FIGURE_1_QUICK = {
    "nchain": RunLength(20_000, 8),
    "doubleloop": RunLength(20_000, 2),
    "lavalake": RunLength(5000, 2),
    "maze": RunLength(1000, 2),
}
# The records of a run in Figure 1. More make finer curves and larger files.
N_LOG_SPACED_RECORDS, N_EVENLY_SPACED_RECORDS = 400, 1000

FIGURE_2_AGENTS = ("psrl", "iibac-paper", "iibac")
FIGURE_2_ENVIRONMENT = "nchain"
FIGURE_2_FULL, FIGURE_2_QUICK = RunLength(100_000, 20), RunLength(20_000, 8)
FIGURE_2_STEPS_PER_UPDATE = 1000

# This project's own agents run with the default prior. All others get the paper's.
OWN_AGENTS = ("bbi", "iibac")


def figure_1_options(agent: str, steps: int) -> dict[str, Any]:
    """The keywords of `induct.run` for one agent in Figure 1."""
    # Dense on a logarithmic axis, and close enough at the end to show the noise of the smoothing.
    log_spaced = np.geomspace(1, steps, N_LOG_SPACED_RECORDS).round()
    evenly_spaced = np.linspace(0, steps, N_EVENLY_SPACED_RECORDS + 1)[1:].round()
    records = np.union1d(log_spaced, evenly_spaced)
    return _shared_options(agent, steps) | {"records": records.astype(int)}


def figure_2_options(agent: str, steps: int) -> dict[str, Any]:
    """The keywords of `induct.run` for one agent in Figure 2, which shows the policy after each update."""
    interval = FIGURE_2_STEPS_PER_UPDATE
    records = np.arange(interval, steps + 1, interval)
    return _shared_options(agent, steps) | {
        "records": records,
        "replan": interval,
        "keep_policies": True,
    }


def _shared_options(agent: str, steps: int) -> dict[str, Any]:
    return {"steps": steps, "discount": DISCOUNT, "prior": None if agent in OWN_AGENTS else "paper"}


class RunCaps:
    """Upper limits on the number of runs, from entries such as `5`, `maze=3` or `maze/bbi-paper=1`."""

    def __init__(self, entries: Sequence[str]) -> None:
        known = dict.fromkeys([*FIGURE_1_FULL, *FIGURE_1_AGENTS, *FIGURE_2_AGENTS])
        self._caps: list[tuple[set[str], int]] = []
        for entry in entries:
            scope, _, count = entry.rpartition("=")
            names = {
                validation.one_of("name in --runs", name, known)
                for name in scope.split("/")
                if name
            }
            cap = validation.whole("--runs", int(count) if count.isdigit() else count, 0)
            self._caps.append((names, cap))

    def apply(self, environment: str, agent: str, runs: int) -> int:
        """Lower `runs` to the smallest cap that applies to this environment and this agent."""
        return min([runs, *(cap for names, cap in self._caps if names <= {environment, agent})])
