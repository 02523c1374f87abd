"""Agents that learn online, and the objectives that they maximise.

`Explorer` is the default. `BBI`, `IIBAC` and `PrintedIIBAC` are the paper's two algorithms, and
`PSRL`, `VDQN` and `BQL` are baselines from other papers. Pass an instance to `induct.run` or
`induct.Learner`. To write another, follow the protocol `Agent`, or subclass
`induct.agents.base.ModelBased`.
"""

from induct.agents.base import Agent, Task
from induct.agents.baselines.bql import BQL
from induct.agents.baselines.psrl import PSRL
from induct.agents.baselines.vdqn import VDQN
from induct.agents.bbi import BBI
from induct.agents.explorer import Explorer
from induct.agents.iibac import IIBAC, PrintedIIBAC
from induct.agents.objectives import CVaR, Mean, Optimism, Quantile

__all__ = [
    "BBI",
    "BQL",
    "IIBAC",
    "PSRL",
    "VDQN",
    "Agent",
    "CVaR",
    "Explorer",
    "Mean",
    "Optimism",
    "PrintedIIBAC",
    "Quantile",
    "Task",
]
