"""A whole prior, and the ways to name one."""

import dataclasses
import os
import tomllib
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from induct.data import validation
from induct.inference.samplers.base import MDPPrior
from induct.inference.samplers.product import ProductPrior
from induct.models.linked import ValueModel
from induct.models.value_priors import UserValuePrior
from induct.priors.context import BuildContext
from induct.priors.declaration import KINDS, Declaration, brief, from_settings
from induct.priors.links import AlphaLink, ModelLink
from induct.priors.numpyro_model import build_with_models
from induct.priors.rewards import HierarchicalRewards, KnownRewards, NormalGamma
from induct.priors.structure import Structure
from induct.priors.transitions import Dirichlet, Hierarchical


@dataclass(frozen=True, eq=False)
class Prior:
    """Everything that is declared. `value` and `link` matter to Methods 2 and 3 only.

    A part is a declaration or a NumPyro model. One model may be both `transitions` and `rewards`.
    """

    transitions: Any = field(default_factory=Hierarchical)
    rewards: Any = field(default_factory=HierarchicalRewards)
    structure: Structure = field(default_factory=Structure)
    value: Any = None
    link: Any = None

    def __post_init__(self) -> None:
        for section, part in self.parts().items():
            if isinstance(part, Declaration):
                if part.section != section:
                    raise ValueError(f"{part!r} is a prior on {part.section}, not on {section}.")
            elif section == "structure" or isinstance(part, type) or not callable(part):
                choices = validation.listing(
                    kind.__name__ + "()" for kind in KINDS[section].values()
                )
                raise ValueError(
                    f"{section} must be a declaration ({choices}) or a model, not {part!r}."
                )

    def replace(self, **parts: Any) -> "Prior":
        """This prior with some parts swapped."""
        return dataclasses.replace(self, **parts)

    def with_terminal(self, terminal: Any) -> "Prior":
        """This prior with these terminal states declared. None leaves it as it is."""
        if terminal is None:
            return self
        return self.replace(structure=dataclasses.replace(self.structure, terminal=terminal))

    def with_known_rewards(self, reward: Float[np.ndarray, "states actions"]) -> "Prior":
        """This prior with these expected rewards in the place of its prior on rewards."""
        return self.replace(rewards=KnownRewards(reward))

    @property
    def has_user_code(self) -> bool:
        """Whether any part, the value prior and the link included, is a NumPyro function of the user's."""
        return not all(isinstance(part, Declaration) for part in self.parts().values())

    @property
    def has_model(self) -> bool:
        """Whether the MDP prior is, in part, a NumPyro model of the user's."""
        return not all(isinstance(part, Declaration) for part in (self.transitions, self.rewards))

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the declarations' tables were read from."""
        declared = [part for part in self.parts().values() if isinstance(part, Declaration)]
        return tuple(file for part in declared for file in part.files)

    def build(self, context: BuildContext) -> MDPPrior:
        if self.has_model:
            return build_with_models(self.transitions, self.rewards, context)
        return ProductPrior(self.transitions.build(context), self.rewards.build(context))

    def build_value_model(self, context: BuildContext) -> ValueModel:
        """The value prior and the link as NumPyro models, for Methods 2 and 3."""
        link, value = self.link, self.value
        if not isinstance(link, Declaration):
            link = AlphaLink() if link is None else ModelLink(link)
        if value is not None:
            value = (
                value.build(context) if isinstance(value, Declaration) else UserValuePrior(value)
            )
        return dataclasses.replace(link.build(context), value=value)

    def parts(self) -> dict[str, Any]:
        parts = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if isinstance(self.structure, Structure) and not self.structure.settings():
            del parts["structure"]
        return {
            name: part
            for name, part in parts.items()
            if part is not None or name not in ("value", "link")
        }

    def __repr__(self) -> str:
        return "Prior(\n" + "".join(f"    {k}={brief(v)},\n" for k, v in self.parts().items()) + ")"

    def _repr_html_(self) -> str:
        rows = (
            f"<tr><th>{k}</th><td><code>{escape(brief(v))}</code></td></tr>"
            for k, v in self.parts().items()
        )
        return f"<table><caption>Prior</caption>{''.join(rows)}</table>"


def default() -> Prior:
    return Prior()


def paper() -> Prior:
    """Dirichlet(0.5) transitions and NormalGamma(0, 1, 1, 1) rewards."""
    return Prior(Dirichlet(0.5), NormalGamma())


PRESETS = {"default": default, "paper": paper}


def from_toml(path: str | os.PathLike) -> Prior:
    """Reads a prior whose sections are its parts. Tables are CSV files, relative to this file."""
    path = Path(path)
    try:
        sections = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        for name in sections:
            validation.one_of("section", name, KINDS)
        return default().replace(
            **{name: from_settings(name, part, path.parent) for name, part in sections.items()}
        )
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def as_prior(prior: Any) -> Prior:
    if prior is None or isinstance(prior, Prior):
        return prior or default()
    if isinstance(prior, Declaration):
        return default().replace(**{prior.section: prior})
    if callable(prior):
        return Prior(prior, prior)
    if isinstance(prior, str) and prior in PRESETS:
        return PRESETS[prior]()
    if not isinstance(prior, str | os.PathLike) or not Path(prior).is_file():
        raise ValueError(f"{validation.unknown('prior', prior, PRESETS)} Or give a TOML file.")
    return from_toml(prior)
