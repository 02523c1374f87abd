"""Agents that learn online, behind one protocol."""

from induct.agents.base import Agent, Task
from induct.agents.bbi import BBI
from induct.agents.objectives import CVaR, Mean, Optimism, Quantile
from induct.agents.psrl import PSRL

__all__ = ["BBI", "PSRL", "Agent", "CVaR", "Mean", "Optimism", "Quantile", "Task"]
