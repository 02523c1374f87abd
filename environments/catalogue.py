"""The environments that have names."""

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
SIZED = ("nchain", "riverswim", "deepsea", "random")
