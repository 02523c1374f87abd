"""Declarations of priors on values. A number left out is set from the rewards' location and scale."""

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
from induct.priors.declaration import Declaration, from_settings
from induct.priors.lookups import as_table, is_table, require_dense_fits

# Directions with less than this share of the kernel's largest variance are left out.
NEGLIGIBLE_VARIANCE = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class GaussianValues(Declaration, section="value", kind="gaussian"):
    """Q(s, a) ~ N(level, sd²), about one level ~ N(mean, level_sd²)."""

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
    """`GaussianValues` plus a Gaussian process over states, with a squared exponential kernel.

    Attributes:
        features: A table of `state` and numeric columns, a function of a state, or an array in the
            order of the states. By default the labels themselves, which must then be integers.
        length: The kernel's length scale. By default the features are standardised, and it is 1.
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
        features = self._features(context)
        spread = features.std(0)
        scaled = (features - features.mean(0)) / (self.length or np.where(spread > 0, spread, 1))
        norms = (scaled**2).sum(1)
        kernel = np.exp(scaled @ scaled.T - (norms[:, None] + norms) / 2)
        variances, directions = np.linalg.eigh(kernel)
        kept = variances > NEGLIGIBLE_VARIANCE * variances.max()
        root = directions[:, kept] * np.sqrt(variances[kept])
        root = np.pad(root, ((0, context.space.n_states - len(root)), (0, 0)))
        return replace(super().build(context), amplitude=self.amplitude, root=jnp.asarray(root))


def _read_features(source: Any, context: BuildContext) -> Float[np.ndarray, "states features"]:
    """A table may list states that the log never reaches."""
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
    """The paper's prior: a Gaussian fitted to Method 1b's draws, which uses the data twice.

    With `proposal_for` the fit only proposes, and the posterior is that of the prior given there.
    """

    proposal_for: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.proposal_for, Mapping):
            declared = from_settings("value", self.proposal_for, Path())
            object.__setattr__(self, "proposal_for", declared)
        if not isinstance(self.proposal_for, GaussianValues | None):
            raise ValueError(
                f"value.proposal_for must be a Gaussian or GP prior, not {self.proposal_for!r}."
            )

    def build(self, context: BuildContext) -> EmpiricalValuePrior:
        return EmpiricalValuePrior(self.proposal_for and self.proposal_for.build(context))


@dataclass(frozen=True, eq=False, repr=False)
class StageValues(Declaration, section="value", kind="stage"):
    """Q_i(s, a) ~ N(R(s, a) + γ mean(V_i+1), sd²). By default sd follows the spread of V_i+1."""

    sd: float | None = None
    positive = ("sd",)

    def build(self, context: BuildContext) -> StageValuePrior:
        return StageValuePrior(self.sd)
