"""Environments given as tables of outcomes."""

from induct.environments.catalogue import CATALOGUE
from induct.environments.chains import deepsea, doubleloop, nchain, random_mdp, riverswim
from induct.environments.grids import grid, lavalake, maze
from induct.environments.sepsis import clinicians, icu_sepsis
from induct.environments.tabular import Environment

__all__ = [
    "CATALOGUE",
    "Environment",
    "clinicians",
    "deepsea",
    "doubleloop",
    "grid",
    "icu_sepsis",
    "lavalake",
    "maze",
    "nchain",
    "random_mdp",
    "riverswim",
]
