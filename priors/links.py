"""Declarations of links between values and MDPs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from induct.data import validation
from induct.models.linked import Link, ValueModel
from induct.models.links import AlphaLinkModel, ResidualLinkModel, UserLink
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration

MOST_SAMPLES = 100_000


def _require_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"link.{name} must be true or false, not {value!r}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinkDeclaration(Declaration):
    """What every link has.

    Attributes:
        floor: The least Dirichlet concentration of a possible transition, and that of Method 3's
            reference. By default 0.5, or 2.5 / n in a row with n > 5 possible successors.
        samples: MDP draws for each P(D | V). By default none, where there is a closed form.
        carry: With a horizon, whether a draw's MDPs share their randomness between stages.
    """

    section = "link"
    floor: float | None = None
    samples: int | None = None
    carry: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_flag("carry", self.carry)
        if self.samples is not None:
            samples = validation.whole("link.samples", self.samples, 2, MOST_SAMPLES)
            object.__setattr__(self, "samples", samples)

    def _value_model(self, link: Link, noise: float | None = None) -> ValueModel:
        return ValueModel(None, link, self.floor, noise, self.samples, self.carry)


@dataclass(frozen=True, eq=False, repr=False)
class AlphaLink(LinkDeclaration, section="link", kind="alpha"):
    """Dir(α*) of Eq. 12. `penalty` is λ, in units of the variance of γV."""

    penalty: float | None = None
    positive = ("floor", "penalty")

    def build(self, context: BuildContext) -> ValueModel:
        return self._value_model(AlphaLinkModel(self.penalty))


@dataclass(frozen=True, eq=False, repr=False)
class ResidualLink(LinkDeclaration, section="link", kind="residual"):
    """Expected rewards ~ N(Q - γ T V, sd²). With `empirical`, T is the observed frequencies: GPTD.

    `noise` is the sd of one reward. By default the prior on rewards learns it.
    """

    sd: float | None = None
    noise: float | None = None
    empirical: bool = False
    positive = ("floor", "noise")
    finite = ("sd",)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_flag("empirical", self.empirical)
        if self.sd is not None and self.sd < 0:
            raise ValueError(f"link.sd must not be negative, as {self.sd!r} is.")

    def build(self, context: BuildContext) -> ValueModel:
        return self._value_model(ResidualLinkModel(self.sd, self.empirical), self.noise)


@dataclass(frozen=True, eq=False, repr=False)
class ModelLink(LinkDeclaration):
    """Your own NumPyro model `model(given, q, v)`, with the settings that a bare function lacks."""

    model: Callable[..., Any]
    noise: float | None = None
    positive = ("floor", "noise")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.model, type) or not callable(self.model):
            raise ValueError(
                "link must be AlphaLink(), ResidualLink() or a NumPyro function "
                f"link(given, q, v), not {self.model!r}."
            )

    def build(self, context: BuildContext) -> ValueModel:
        return self._value_model(UserLink(self.model), self.noise)
