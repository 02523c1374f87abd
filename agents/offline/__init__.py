"""Planning from a fixed log. `recommend` runs a planner, and measures its luck by cross-fitting."""

from induct.agents.offline.base import Planner
from induct.agents.offline.bbi import ExactBBIPlanner
from induct.agents.offline.by_agent import IIBACPlanner, ValueModelBBIPlanner

# By the user's `planner`, then by the user's `method`. A planner's first method is its default.
PLANNERS: dict[str, dict[str, Planner]] = {
    "bbi": {"1": ExactBBIPlanner(), "2": ValueModelBBIPlanner("2"), "3": ValueModelBBIPlanner("3")},
    "iibac": {"3b": IIBACPlanner("3b"), "2b": IIBACPlanner("2b")},
}
