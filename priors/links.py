"""Declarations of links P(MDP | Q, V), for Methods 2 and 3. Their models are in `models/links.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from induct.data import validation
from induct.models.linked import Link, ValueModel
from induct.models.links import AlphaLinkModel, ResidualLinkModel, UserLink
from induct.priors.context import BuildContext
from induct.priors.declaration import Declaration

# Bounds the time and memory of one estimate of P(D | V).
MAX_SAMPLES = 100_000


def _require_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"link.{name} must be true or false, not {value!r}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinkDeclaration(Declaration):
    """The base class of links, with the keyword settings that they all take.

    A subclass's `build` passes its NumPyro model to `_value_model`.

    Args:
        floor: The smallest Dirichlet concentration of a possible transition, and that of Method 3's
            reference. By default 0.5, or 2.5 / n in a row with n > 5 possible next states.
        samples: The number of MDP draws with which to estimate each likelihood P(D | V). By default
            its closed form is used, where there is one.
        carry: With a horizon, whether one draw's MDPs share their randomness between stages.
            Without that, the posterior of the value is too narrow.
    """

    section = "link"
    floor: float | None = None
    samples: int | None = None
    carry: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_flag("carry", self.carry)
        if self.samples is not None:
            samples = validation.whole("link.samples", self.samples, 2, MAX_SAMPLES)
            object.__setattr__(self, "samples", samples)

    def _value_model(self, link: Link, noise: float | None = None) -> ValueModel:
        """The link with these settings. `Prior.build_value_model` adds the value prior."""
        return ValueModel(
            value=None,
            link=link,
            floor=self.floor,
            noise=noise,
            samples=self.samples,
            carry=self.carry,
        )


@dataclass(frozen=True, eq=False, repr=False)
class AlphaLink(LinkDeclaration, section="link", kind="alpha"):
    """The paper's link (Eq. 12), and the default: transitions that make the Bellman residual small.

    For each pair, T ~ Dir(α), where α minimises

        E (Q - R - γ T·V)² + λ ‖α‖²

    In TOML it is `kind = "alpha"` under `[link]`.

    Args:
        penalty: λ, in units of the variance of γV. By default 0.02 n^1.5 in a row with n possible
            next states.
        floor: The smallest Dirichlet concentration of a possible transition, and that of Method 3's
            reference. By default 0.5, or 2.5 / n in a row with n > 5 possible next states.
        samples: The number of MDP draws with which to estimate each likelihood P(D | V). By default
            its closed form is used, where there is one.
        carry: With a horizon, whether one draw's MDPs share their randomness between stages.
            Without that, the posterior of the value is too narrow.
    """

    penalty: float | None = None
    positive = ("floor", "penalty")

    def build(self, context: BuildContext) -> ValueModel:
        return self._value_model(AlphaLinkModel(self.penalty))


@dataclass(frozen=True, eq=False, repr=False)
class ResidualLink(LinkDeclaration, section="link", kind="residual"):
    """A link through the Bellman residual: the values and transitions give the expected rewards.

        T ~ Dir(floor),   R ~ N(Q - γ T·V, sd²)

    In TOML it is `kind = "residual"` under `[link]`.

    Args:
        sd: The sd of the residual, which may be 0. By default a tenth of the typical difference
            between expected rewards.
        noise: The sd of one logged reward about its mean. By default the prior on rewards learns it.
        empirical: Fix T at the observed frequencies. With `GPValues`, that is Gaussian process
            temporal difference learning (Engel, Mannor and Meir, 2003).
        floor: The smallest Dirichlet concentration of a possible transition, and that of Method 3's
            reference. By default 0.5, or 2.5 / n in a row with n > 5 possible next states.
        samples: The number of MDP draws with which to estimate each likelihood P(D | V). By default
            its closed form is used, where there is one.
        carry: With a horizon, whether one draw's MDPs share their randomness between stages.
            Without that, the posterior of the value is too narrow.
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
    """Your own NumPyro model as a link, with settings. A bare function is a link with the defaults.

    Method 2 needs a link that can be sampled, and Method 3 needs its density. It has no TOML form.

    Args:
        model: A function `model(given, q, v)` with the site `transition`, and optionally
            `reward_mean`. `given` is an `induct.models.linked.Given`.
        noise: The sd of one logged reward, if the model has the site `reward_mean`. By default the
            prior on rewards learns it.
        floor: The smallest Dirichlet concentration of a possible transition, and that of Method 3's
            reference. By default 0.5, or 2.5 / n in a row with n > 5 possible next states.
        samples: The number of MDP draws with which to estimate each likelihood P(D | V). By default
            its closed form is used, where there is one.
        carry: With a horizon, whether one draw's MDPs share their randomness between stages.
            Without that, the posterior of the value is too narrow.
    """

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
