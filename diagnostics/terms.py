"""The words and the sign with which a result is shown: names, a unit, and costs as costs.

Draws are always of rewards, so a cost is negative there. Sentences, tables and plots turn it back.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr
from jaxtyping import Float

from induct.diagnostics.results import draws_of

# What a result records as its policy, unless that came from a file.
POLICY_WORDS = ("logged", "uniform", "planned", "given")


class Terms(NamedTuple):
    """How to speak of one result.

    Attributes:
        is_cost: Whether its log has costs, and not rewards.
        unit: The unit of value, or an empty text.
    """

    is_cost: bool = False
    unit: str = ""

    @classmethod
    def of(cls, tree: xr.DataTree) -> "Terms":
        """The terms that a result records."""
        return cls(tree.attrs.get("measure") == "cost", tree.attrs.get("unit", ""))

    @property
    def sign(self) -> int:
        """The factor that turns a value into what is shown."""
        return -1 if self.is_cost else 1

    @property
    def value(self) -> str:
        """The word for a state's value."""
        return "cost" if self.is_cost else "value"

    @property
    def start_value(self) -> str:
        """The words for the start value."""
        return "expected cost" if self.is_cost else "start value"

    @property
    def gain(self) -> str:
        """The word for a gain."""
        return "saving" if self.is_cost else "gain"

    @property
    def episode_return(self) -> str:
        """The words for an episode's return."""
        return "total cost" if self.is_cost else "return"

    def amount(self, number: object) -> str:
        """A number or an estimate, followed by the unit."""
        return f"{number} {self.unit}".rstrip()

    def with_unit(self, words: str) -> str:
        """The name of a quantity, followed by the unit in brackets."""
        return f"{words} ({self.unit})" if self.unit else words


def shown_draws(
    tree: xr.DataTree, name: str, group: str = "posterior"
) -> Float[np.ndarray, "n ..."]:
    """As `draws_of`, with costs positive. A gain is good in either case, and keeps its sign."""
    draws = draws_of(tree, name, group)
    # Subtracting from 0 gives no negative zeros.
    return 0 - draws if Terms.of(tree).is_cost and name != "gain" else draws


def policy_name(tree: xr.DataTree, role: str = "policy") -> str:
    """The user's name for the result's "policy" or "reference", or else the word or file that gave it."""
    return str(tree.attrs.get(f"{role}_name", tree.attrs[role]))


def policy_phrase(tree: xr.DataTree, role: str = "policy") -> str:
    """The same as part of a sentence."""
    name = policy_name(tree, role)
    if f"{role}_name" in tree.attrs:
        return f'the policy "{name}"'
    return f"the {name} policy" if name in POLICY_WORDS else f"the policy in {name}"
