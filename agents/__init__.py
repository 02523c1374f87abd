"""Agents that learn online, behind one protocol."""

from induct.agents.base import Agent, Task
from induct.agents.bbi import BBI
from induct.agents.iibac import IIBAC, PrintedIIBAC
from induct.agents.objectives import CVaR, Mean, Optimism, Quantile
from induct.agents.psrl import PSRL

__all__ = [
    "BBI",
    "IIBAC",
    "PSRL",
    "Agent",
    "CVaR",
    "Mean",
    "Optimism",
    "PrintedIIBAC",
    "Quantile",
    "Task",
]
