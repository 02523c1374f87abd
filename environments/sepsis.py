"""ICU-Sepsis (Choudhary, Gupta and Thomas; MIT), from the data that the package `icu-sepsis` ships."""

from importlib import metadata

import numpy as np
from jaxtyping import Float

from induct.environments.tabular import Environment

DEATH, SURVIVAL = 713, 714
# The package's last state only follows these two, and no episode needs it.
N_STATES = 715


def _array(name: str) -> np.ndarray:
    try:
        path = metadata.distribution("icu-sepsis").locate_file(
            "icu_sepsis/envs/assets/dynamics.npz"
        )
    except metadata.PackageNotFoundError:
        raise ValueError("This environment needs a package: pip install icu-sepsis") from None
    with np.load(str(path)) as arrays:
        return np.asarray(arrays[name][:N_STATES])


def icu_sepsis() -> Environment:
    """713 patient states and 25 treatments. Survival pays 1, so a value at discount 1 is its chance."""
    transition = _array("tx_mat")[:DEATH]
    s, a, after = transition.nonzero()
    outcomes = np.column_stack(
        [s, a, transition[s, a, after], after, after == SURVIVAL, after >= DEATH]
    )
    return Environment.from_outcomes(
        "icu-sepsis", outcomes, range(N_STATES), range(25), start=_array("d_0")
    )


def clinicians() -> Float[np.ndarray, "states actions"]:
    """The policy that the package estimated from clinicians' decisions."""
    return _array("expert_policy") * (np.arange(N_STATES) < DEATH)[:, None]
