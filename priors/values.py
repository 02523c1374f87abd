"""Declarations of priors on values, for Methods 2 and 3.

Their NumPyro models are in `models/value_priors.py`. A number that is left out is set from the
location and scale of the rewards, so that no default depends on their unit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from induct.data import validation
from induct.models.value_priors import EmpiricalValuePrior, GaussianValuePrior, StageValuePrior
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration
from induct.priors.lookups import as_table, is_table, require_dense_fits
from induct.priors.toml_format import read_section

# Directions with less than this share of the kernel's largest variance are left out.
NEGLIGIBLE_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class GaussianValues(Declaration, section="value", kind="gaussian"):
    """Independent normal values about one common level. It is the default without a horizon.

        level ~ N(mean, level_sd²),   Q(s, a) ~ N(level, sd²)

    In TOML it is `kind = "gaussian"` under `[value]`.

    Args:
        mean: The prior mean of the level. By default a typical expected reward times the effective
            horizon.
        sd: The sd of each Q(s, a) about the level. By default twice the typical difference between
            expected rewards.
        level_sd: The sd of the level, which may be 0. By default that typical difference times the
            effective horizon.
    """

    mean: float | None = None
    sd: float | None = None
    level_sd: float | None = None
    finite = ("mean", "level_sd")
    positive: ClassVar[tuple[str, ...]] = ("sd",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.level_sd is not None and self.level_sd < 0:
            raise ValueError(f"value.level_sd must not be negative, as {self.level_sd!r} is.")

    def build(self, context: BuildContext) -> GaussianValuePrior:
        return GaussianValuePrior(self.mean, self.sd, self.level_sd)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GPValues(GaussianValues, section="value", kind="gp"):
    """Values that vary smoothly with features of the states, by a Gaussian process.

        Q(s, a) ~ N(level + f(s), sd²),   f ~ GP(0, amplitude² K)
        K(s, s') = exp(-‖x(s) - x(s')‖² / (2 length²))

    In TOML it is `kind = "gp"` under `[value]`.

    Args:
        mean: As for `GaussianValues`.
        sd: The sd of each Q(s, a) about level + f(s). By default the typical difference between
            expected rewards.
        level_sd: As for `GaussianValues`.
        features: x(s), as a table of `state` and numeric columns, a function of a state, or an array
            in the order of the states. By default the labels themselves, which must then be integers.
        length: The kernel's length scale, in the features' unit. By default each feature is scaled
            by its own sd.
        amplitude: The sd of f. By default twice the typical difference between expected rewards.
    """

    features: Any = None
    length: float | None = None
    amplitude: float | None = None
    positive = ("sd", "length", "amplitude")
    tables = ("features",)

    def _features(self, context: BuildContext) -> Float[np.ndarray, "states features"]:
        states, given = context.states, self.features
        if given is None:
            if not all(isinstance(label, int) for label in states):
                raise ValueError("value.features is needed: the states' labels are not integers.")
            given = np.array(states)
        if is_table(given):
            return _read_features(given, context)
        features = np.asarray([given(s) for s in states] if callable(given) else given, float)
        if features.ndim not in (1, 2) or len(features) != len(states):
            raise ValueError(
                f"value.features needs one row for each of the {len(states)} states, "
                f"not shape {features.shape}."
            )
        if not np.isfinite(features).all():
            raise ValueError("value.features must be finite numbers.")
        return features.reshape(len(states), -1)

    def build(self, context: BuildContext) -> GaussianValuePrior:
        require_dense_fits(context, "A Gaussian process over states")
        root = _kernel_root(self._features(context), self.length)
        root = np.pad(root, ((0, context.space.n_states - len(root)), (0, 0)))
        return replace(super().build(context), amplitude=self.amplitude, root=jnp.asarray(root))


def _kernel_root(
    features: Float[np.ndarray, "states features"], length: float | None
) -> Float[np.ndarray, "states rank"]:
    """A low-rank factor of the squared exponential kernel matrix, with K ≈ root rootᵀ."""
    sd = features.std(0)
    scaled = (features - features.mean(0)) / (length or np.where(sd > 0, sd, 1))
    squared_norms = (scaled**2).sum(1)
    kernel = np.exp(scaled @ scaled.T - (squared_norms[:, None] + squared_norms) / 2)
    variances, directions = np.linalg.eigh(kernel)
    kept = variances > NEGLIGIBLE_VARIANCE * variances.max()
    return directions[:, kept] * np.sqrt(variances[kept])


def _read_features(source: Any, context: BuildContext) -> Float[np.ndarray, "states features"]:
    """Read one row for each state. Rows for states that are not in the problem are ignored."""
    table = as_table(source, "value.features")
    key = table.require("state")
    columns = [table.numbers(column) for column in table.frame if column != key]
    if not columns:
        raise ValueError(f"{table.name} has no column of features beside {key!r}.")
    rows: dict[int, int] = {}
    for row, label in enumerate(table.frame[key]):
        if (state := context.states.find(label)) >= 0 and rows.setdefault(state, row) != row:
            table.fail(row, f"the state {label!r} is listed twice.")
    if missing := [label for state, label in enumerate(context.states) if state not in rows]:
        raise ValueError(f"{table.name} has no row for the states {validation.listing(missing)}.")
    return np.stack(columns, 1)[[rows[state] for state in range(len(context.states))]]


@dataclass(frozen=True, eq=False, repr=False)
class EmpiricalValues(Declaration, section="value", kind="empirical"):
    """The value prior of the paper's Algorithm 2: a Gaussian fitted to Method 1b's draws of Q.

    As a prior it uses the data twice. It has no horizon, so it suits only Methods 2b and 3b.

    In TOML it is `kind = "empirical"` under `[value]`.

    Args:
        proposal_for: A `GaussianValues` or a `GPValues`, or the TOML keys of one as a mapping. The
            fit is then only a proposal, and importance weights correct it to this prior.
    """

    proposal_for: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.proposal_for, Mapping):
            declared = read_section("value", self.proposal_for, Path())
            object.__setattr__(self, "proposal_for", declared)
        if not isinstance(self.proposal_for, GaussianValues | None):
            raise ValueError(
                f"value.proposal_for must be a Gaussian or GP prior, not {self.proposal_for!r}."
            )

    def build(self, context: BuildContext) -> EmpiricalValuePrior:
        target = None if self.proposal_for is None else self.proposal_for.build(context)
        return EmpiricalValuePrior(target)


@dataclass(frozen=True, eq=False, repr=False)
class StageValues(Declaration, section="value", kind="stage"):
    """A prior on each stage's values given the next stage's. It is the default with a horizon.

        Q_i(s, a) ~ N(R(s, a) + γ m(s, a), sd²)

    Here m is the mean of the next stage's V over the pair's possible next states. The prior needs a
    horizon, so it suits only Methods 2 and 3.

    In TOML it is `kind = "stage"` under `[value]`.

    Args:
        sd: The sd of Q about that backup. By default it follows the spread of the next stage's V.
    """

    sd: float | None = None
    positive = ("sd",)

    def build(self, context: BuildContext) -> StageValuePrior:
        return StageValuePrior(self.sd)
