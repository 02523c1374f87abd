"""Tasks whose dynamics are known, each given as a table of outcomes.

`induct.environment` loads any of them by name. The functions here also take their settings.
Importing this package registers `induct/NChain-v0` with Gymnasium, and likewise `DoubleLoop`,
`LavaLake`, `LavaLake5x7`, `Maze`, `RiverSwim` and `DeepSea`.
"""

from induct.environments.catalogue import CATALOGUE
from induct.environments.chains import deepsea, doubleloop, nchain, random_mdp, riverswim
from induct.environments.grids import grid, lavalake, maze
from induct.environments.gym import TabularEnv, from_gymnasium, register
from induct.environments.sepsis import clinicians, icu_sepsis
from induct.environments.tabular import Environment

__all__ = [
    "CATALOGUE",
    "Environment",
    "TabularEnv",
    "clinicians",
    "deepsea",
    "doubleloop",
    "from_gymnasium",
    "grid",
    "icu_sepsis",
    "lavalake",
    "maze",
    "nchain",
    "random_mdp",
    "riverswim",
]

register()
