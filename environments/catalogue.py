"""The built-in environments by name. Add one here to offer it to `environment`, `run` and the CLI."""

from collections.abc import Callable
from functools import partial

from induct.environments.chains import deepsea, doubleloop, nchain, random_mdp, riverswim
from induct.environments.grids import lavalake, maze
from induct.environments.sepsis import icu_sepsis
from induct.environments.tabular import Environment

CATALOGUE: dict[str, Callable[..., Environment]] = {
    "nchain": nchain,
    "doubleloop": doubleloop,
    "lavalake": lavalake,
    "lavalake-5x7": partial(lavalake, small=True),
    "maze": maze,
    "riverswim": riverswim,
    "deepsea": deepsea,
    "random": random_mdp,
    "icu-sepsis": icu_sepsis,
}
"""The function that makes each built-in environment, by the name that `environment` takes."""

# The environments whose first argument is a size, as in "riverswim:20".
SIZED = ("nchain", "riverswim", "deepsea", "random")
