"""`Prior`, which holds one declaration for each part, and the presets."""

import dataclasses
import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from induct.data import validation
from induct.inference.samplers.base import MDPPrior
from induct.inference.samplers.censored import with_censoring
from induct.inference.samplers.product import ProductPrior
from induct.models.linked import ValueModel
from induct.models.value_priors import UserValuePrior
from induct.priors.context import BuildContext
from induct.priors.declaration import KINDS, Declaration, short_repr
from induct.priors.links import AlphaLink, ModelLink
from induct.priors.numpyro_model import build_with_models
from induct.priors.rewards import HierarchicalRewards, KnownRewards, NormalGamma
from induct.priors.structure import Structure
from induct.priors.toml_format import read_declarations
from induct.priors.transitions import Dirichlet, Hierarchical


@dataclass(frozen=True, eq=False)
class Prior:
    """A whole prior. A part that is left out is the default's.

    Wherever a `prior` is asked for, these are also accepted: one declaration, one NumPyro model,
    the name "default" or "paper", or the path of a TOML file.

    ```python
    Prior(transitions=Dirichlet(total=2), rewards=BetaBernoulli(), structure=Structure(states=16))
    ```

    Args:
        transitions: A declaration such as `Dirichlet`, or a NumPyro model with the site
            `transition`. A model takes any of the arguments `n_states`, `n_actions`, `states` and
            `actions`. By default `Hierarchical()`.
        rewards: A declaration such as `NormalGamma`, or a NumPyro model with the site `reward_mean`
            and, for normal rewards, `reward_sd` or `reward_precision`. One model may be given for
            both parts. By default `HierarchicalRewards()`.
        structure: The labels, terminal states, allowed actions and start.
        value: For Methods 2 and 3 only. A declaration such as `GaussianValues`, or a NumPyro model
            `value(given)` that returns Q or V. By default `StageValues()` with a horizon, and
            `GaussianValues()` without.
        link: For Methods 2 and 3 only. A declaration such as `ResidualLink`, or a NumPyro model
            `link(given, q, v)`. By default `AlphaLink()`.

    Raises:
        ValueError: If a part is neither a declaration for that part nor a model.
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
        """Return a copy with some parts swapped.

        Args:
            **parts: Any of the arguments of `Prior`.

        Returns:
            The new prior. This one is unchanged.
        """
        return dataclasses.replace(self, **parts)

    def with_terminal(self, terminal: Any) -> "Prior":
        """Return a copy whose structure declares these terminal states.

        Args:
            terminal: As for `Structure`. None leaves the prior as it is.

        Returns:
            The new prior.
        """
        if terminal is None:
            return self
        return self.replace(structure=dataclasses.replace(self.structure, terminal=terminal))

    def with_known_rewards(self, reward: Float[np.ndarray, "states actions"]) -> "Prior":
        """Return a copy in which the rewards are known.

        Args:
            reward: The expected reward of each pair.

        Returns:
            The new prior.
        """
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
    def has_default_transitions(self) -> bool:
        """Whether the transitions have the default prior."""
        return isinstance(self.transitions, Hierarchical)

    @property
    def is_default_on_mdps(self) -> bool:
        """Whether the transitions and the rewards both have the default prior."""
        return self.has_default_transitions and isinstance(self.rewards, HierarchicalRewards)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the declarations' tables were read from."""
        declared = [part for part in self.parts().values() if isinstance(part, Declaration)]
        return tuple(file for part in declared for file in part.files)

    def build(self, context: BuildContext) -> MDPPrior:
        """Build the prior on MDPs for one problem.

        Args:
            context: The labels, the allowed actions and, unless this is for an agent, the log.

        Returns:
            The NumPyro model of transitions and rewards, with a sampler of its posterior.

        Raises:
            ValueError: If a part does not fit the labels, or rules out a row of the log.
        """
        if self.has_model:
            return build_with_models(self.transitions, self.rewards, context)
        transitions = with_censoring(self.transitions.build(context), context.stats)
        rewards = self.rewards.build(dataclasses.replace(context, transitions=transitions))
        return ProductPrior(transitions, rewards)

    def build_value_model(self, context: BuildContext) -> ValueModel:
        """Build the value prior and the link, for Methods 2 and 3.

        Args:
            context: As for `build`.

        Returns:
            Both as NumPyro models. The value prior is None if none is declared, since the default
                depends on whether there is a horizon.
        """
        link, value = self.link, self.value
        if link is None:
            link = AlphaLink()
        elif not isinstance(link, Declaration):
            link = ModelLink(link)
        if isinstance(value, Declaration):
            value = value.build(context)
        elif value is not None:
            value = UserValuePrior(value)
        return dataclasses.replace(link.build(context), value=value)

    def parts(self) -> dict[str, Any]:
        """Return the parts by name, without an empty `structure` or an absent `value` or `link`."""
        parts = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if isinstance(self.structure, Structure) and not self.structure.settings():
            del parts["structure"]
        for optional in ("value", "link"):
            if parts[optional] is None:
                del parts[optional]
        return parts

    def __repr__(self) -> str:
        lines = (f"    {name}={short_repr(part)},\n" for name, part in self.parts().items())
        return f"Prior(\n{''.join(lines)})"

    def _repr_html_(self) -> str:
        rows = (
            f"<tr><th>{name}</th><td><code>{escape(short_repr(part))}</code></td></tr>"
            for name, part in self.parts().items()
        )
        return f"<table><caption>Prior</caption>{''.join(rows)}</table>"


def default() -> Prior:
    """Return the default prior, which learns its own sparsity and the rewards' unit.

    Returns:
        `Prior(Hierarchical(), HierarchicalRewards())`.
    """
    return Prior()


def paper() -> Prior:
    """Return the paper's prior (section 4.1).

    It adds half a count to every transition and fixes the rewards' unit, so it suits only small
    tasks with rewards of about 1.

    Returns:
        `Prior(Dirichlet(0.5), NormalGamma(0, 1, 1, 1))`.
    """
    return Prior(Dirichlet(0.5), NormalGamma())


PRESETS = {"default": default, "paper": paper}


def from_toml(path: str | os.PathLike) -> Prior:
    """Read a prior from a TOML file.

    Each section is a part of the prior. Its key `kind` names a declaration, and its other keys are
    that declaration's arguments. A table is given as the path of its file, relative to this one.

    ```toml
    [transitions]
    kind = "dirichlet"
    total = 2

    [rewards]
    kind = "known"
    cost = "costs.csv"
    ```

    Args:
        path: The file, in UTF-8.

    Returns:
        The prior. A part that has no section is the default's.

    Raises:
        ValueError: If the file is not TOML, or a section, kind, key or value is wrong.
    """
    return default().replace(**read_declarations(Path(path)))


def as_prior(prior: Any) -> Prior:
    """Turn anything that a `prior` argument accepts into a `Prior`.

    Args:
        prior: A `Prior`, one declaration, a NumPyro model of the MDP, a preset's name, the path of a
            TOML file, or None for the default.
    """
    if prior is None:
        return default()
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, Declaration):
        return default().replace(**{prior.section: prior})
    if callable(prior):
        return Prior(transitions=prior, rewards=prior)
    if isinstance(prior, str) and prior in PRESETS:
        return PRESETS[prior]()
    if not isinstance(prior, str | os.PathLike) or not Path(prior).is_file():
        raise ValueError(f"{validation.unknown('prior', prior, PRESETS)} Or give a TOML file.")
    return from_toml(prior)
