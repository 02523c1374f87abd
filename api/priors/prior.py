"""A whole prior, and the ways to name one."""

import dataclasses
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from induct import checks
from induct.models.prior import MDPPrior, ProductPrior
from induct.priors.declaration import KINDS, Declaration, Frame, from_settings
from induct.priors.rewards import NormalGamma
from induct.priors.transitions import Dirichlet


@dataclass(frozen=True, eq=False)
class Prior:
    """Everything that is declared. `value` and `link` matter to Methods 2 and 3 only."""

    transitions: Any = Dirichlet()
    rewards: Any = NormalGamma()
    value: Any = None
    link: Any = None

    def build(self, frame: Frame) -> MDPPrior:
        return ProductPrior(self.transitions.build(frame), self.rewards.build(frame))

    def parts(self) -> dict[str, Declaration]:
        parts = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {section: part for section, part in parts.items() if part is not None}

    def __repr__(self) -> str:
        return "Prior(\n" + "".join(f"    {k}={v!r},\n" for k, v in self.parts().items()) + ")"


def default() -> Prior:
    return Prior()


def paper() -> Prior:
    """Dirichlet(0.5) transitions and NormalGamma(0, 1, 1, 1) rewards."""
    return Prior(Dirichlet(0.5), NormalGamma())


def from_toml(path: str | os.PathLike) -> Prior:
    sections = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    return Prior(
        **{
            checks.one_of("section", name, KINDS): from_settings(name, settings)
            for name, settings in sections.items()
        }
    )


def as_prior(prior: Any) -> Prior:
    if isinstance(prior, Prior):
        return prior
    if prior in (None, "default", "paper"):
        return paper() if prior == "paper" else default()
    return from_toml(prior)
