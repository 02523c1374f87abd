"""ICU-Sepsis (Choudhary, Gupta and Thomas; MIT), from the data that the package `icu-sepsis` ships."""

from importlib import metadata

import numpy as np
from jaxtyping import Float

from induct.environments.tabular import Environment

# The two terminal states, which come after the patient states.
DEATH, SURVIVAL = 713, 714
# The package's last state only follows these two, and no episode needs it.
N_STATES = 715
N_ACTIONS = 25


def _load_array(name: str) -> np.ndarray:
    """Read one of the package's arrays, without importing the package."""
    try:
        path = metadata.distribution("icu-sepsis").locate_file(
            "icu_sepsis/envs/assets/dynamics.npz"
        )
    except metadata.PackageNotFoundError:
        raise ValueError("This environment needs a package: pip install icu-sepsis") from None
    with np.load(str(path)) as arrays:
        return np.asarray(arrays[name][:N_STATES])


def icu_sepsis() -> Environment:
    """Make ICU-Sepsis (Choudhary, Gupta and Thomas), a model of treating sepsis in intensive care.

    There are 713 patient states and 25 treatments. An episode ends in death (state 713) or in
    survival (state 714), which pays 1. So a value at discount 1 is the probability of survival.

    Returns:
        An episodic task.

    Raises:
        ValueError: If the package `icu-sepsis`, which holds the data, is not installed.
    """
    transition = _load_array("tx_mat")[:DEATH]
    s, a, next_state = transition.nonzero()
    reward, terminated = next_state == SURVIVAL, next_state >= DEATH
    outcomes = np.column_stack([s, a, transition[s, a, next_state], next_state, reward, terminated])
    return Environment.from_outcomes(
        "icu-sepsis", outcomes, range(N_STATES), range(N_ACTIONS), start=_load_array("d_0")
    )


def clinicians() -> Float[np.ndarray, "states actions"]:
    """Load the policy that ICU-Sepsis's authors estimated from clinicians' decisions.

    Returns:
        The probability of each treatment in each state of `icu_sepsis`. The rows of the two terminal
            states are 0.

    Raises:
        ValueError: If the package `icu-sepsis` is not installed.
    """
    is_patient_state = np.arange(N_STATES) < DEATH
    return _load_array("expert_policy") * is_patient_state[:, None]
