"""The agents that have names. Add one here to offer it to `run`, `Learner` and `--agent`."""

from typing import NamedTuple

from induct.agents.base import Agent
from induct.agents.baselines.bql import BQL
from induct.agents.baselines.psrl import PSRL
from induct.agents.baselines.vdqn import VDQN
from induct.agents.bbi import BBI
from induct.agents.explorer import Explorer
from induct.agents.iibac import IIBAC, PrintedIIBAC


class NamedAgent(NamedTuple):
    """An agent, and the name of the prior that it gets if the user gives none."""

    agent: Agent
    prior: str = "default"


AGENTS: dict[str, NamedAgent] = {
    "bbi": NamedAgent(Explorer()),
    "bbi-coupled": NamedAgent(BBI()),
    "bbi-paper": NamedAgent(BBI(method="1-paper"), prior="paper"),
    "psrl": NamedAgent(PSRL()),
    "vdqn": NamedAgent(VDQN()),
    "bql": NamedAgent(BQL()),
    "iibac": NamedAgent(IIBAC()),
    "iibac-paper": NamedAgent(PrintedIIBAC(), prior="paper"),
}
