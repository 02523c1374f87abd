"""The agents that have names."""

from induct.agents.base import Agent
from induct.agents.bbi import BBI
from induct.agents.bql import BQL
from induct.agents.explorer import Explorer
from induct.agents.iibac import IIBAC_AGENTS
from induct.agents.psrl import PSRL
from induct.agents.vdqn import VDQN

AGENTS: dict[str, Agent] = {
    "bbi": Explorer(),
    "bbi-coupled": BBI(),
    "bbi-paper": BBI(method="1-paper"),
    "psrl": PSRL(),
    "vdqn": VDQN(),
    "bql": BQL(),
    **IIBAC_AGENTS,
}
