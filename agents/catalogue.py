"""The agents that have names."""

from induct.agents.base import Agent
from induct.agents.bbi import BBI
from induct.agents.iibac import IIBAC_AGENTS
from induct.agents.objectives import Optimism
from induct.agents.psrl import PSRL

AGENTS: dict[str, Agent] = {
    "bbi": BBI(Optimism(1.0)),
    "bbi-coupled": BBI(),
    "bbi-paper": BBI(method="1-paper"),
    "psrl": PSRL(),
    **IIBAC_AGENTS,
}
