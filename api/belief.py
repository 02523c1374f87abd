"""A prior conditioned on a log."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

import induct
from induct.endings import Endings, find_endings
from induct.inference.direct import warmed_up
from induct.inference.posterior import MDPPosterior
from induct.labels import Labels
from induct.log import Log, joined
from induct.models.prior import MDPPrior
from induct.models.space import Space, padded_size
from induct.models.table import Table, tabulate
from induct.priors.declaration import Frame
from induct.priors.prior import Prior, as_prior
from induct.reading import read_log, require_pairs_fit
from induct.sheets import Source


@dataclass(frozen=True, eq=False)
class Encoded:
    """A belief as arrays, in float64. Use it within `jax.enable_x64(True)`."""

    frame: Frame
    prior: MDPPrior
    table: Table
    _chains: dict[tuple[int, int], MDPPosterior] = field(default_factory=dict)

    @property
    def space(self) -> Space:
        return self.frame.space

    def chain(self, seed: int, index: int = 0) -> MDPPosterior:
        """A posterior that is ready to draw from. The latest seed's are kept."""
        if (ready := self._chains.get((seed, index))) is None:
            for stale in [key for key in list(self._chains) if key[0] != seed]:
                self._chains.pop(stale, None)
            ready = warmed_up(seed, self.prior, self.space, self.table, index)
            self._chains[seed, index] = ready
        return ready


@dataclass(frozen=True, eq=False)
class Belief:
    """The posterior over MDPs. `fit` makes one."""

    log: Log
    prior: Prior
    endings: Endings
    allowed: Bool[np.ndarray, "states actions"]

    @property
    def states(self) -> Labels:
        return self.endings.log.states

    @property
    def actions(self) -> Labels:
        return self.endings.log.actions

    @property
    def n_states(self) -> int:
        """The labelled states, and the unlabelled terminal one if there is one."""
        return len(self.states) + (self.endings.end is not None)

    def _encode(self, size: int) -> Encoded:
        log = self.endings.log.select(~self.endings.log.censored)
        allowed = np.zeros((size, len(self.actions)), bool)
        allowed[: len(self.states)] = self.allowed
        # This may first be needed inside a traced model.
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            space = Space(jnp.asarray(allowed), jnp.asarray(np.arange(size) < self.n_states))
            table = tabulate(
                space, log.state, log.action, np.nan_to_num(log.reward), log.next_state
            )
            frame = Frame(self.states, self.actions, space, self.endings.end, log, table)
            return Encoded(frame, self.prior.build(frame), table)

    @cached_property
    def exact(self) -> Encoded:
        """With arrays of exactly `n_states` states."""
        return self._encode(self.n_states)

    @cached_property
    def padded(self) -> Encoded:
        """With the states rounded up, so that logs of similar size share compiled programs."""
        size = padded_size(self.n_states, least=8, digits=1 if self.n_states <= 64 else 3)
        # A user's own model is written for the true number of states.
        return self.exact if size == self.n_states or self.prior.has_model else self._encode(size)

    def choices(self, size: int, seen_only: bool = False) -> Int[np.ndarray, "size actions"]:
        """How often each action was taken in each state; if `seen_only`, with its outcome seen."""
        log = self.endings.log
        pair = log.state.astype(np.int64) * len(self.actions) + log.action
        counts = np.bincount(
            pair[~log.censored] if seen_only else pair, minlength=size * len(self.actions)
        )
        return counts.reshape(size, -1)

    def model(self, observed: bool = True) -> None:
        """The NumPyro model, for `MCMC` or, with `observed=False`, for prior `Predictive` draws."""
        prior, table = jax.tree.map(_native, (self.exact.prior, self.exact.table))
        prior.model(self.exact.space, table if observed else None)

    def update(self, log: Log | Source) -> "Belief":
        """The belief after more data, as if fitted to all of it."""
        return fit(joined([self.log, read_log(log)]), self.prior)

    def save(self, path: str | os.PathLike) -> None:
        """Writes the belief as netCDF, which `induct.load` opens."""
        induct.save(self, path)

    def _repr_html_(self) -> str:
        return f"<b>Belief</b>{self.log._repr_html_()}{self.prior._repr_html_()}"

    def __repr__(self) -> str:
        return (
            f"Belief over {len(self.states):,} states and {len(self.actions):,} actions, from "
            f"{len(self.log):,} rows in {self.log.n_episodes:,} episodes\n{self.prior!r}"
        )


def _native(array: jax.Array) -> jax.Array:
    """In the precision that the caller's JAX is set to."""
    return jnp.asarray(np.asarray(array))


def fit(log: Log | Source, prior: Any = None, *, terminal: Any = None) -> Belief:
    """The posterior over MDPs given a log.

    Args:
        log: From `read_log`, or anything that it reads.
        prior: A `Prior`, "paper", the path of a TOML file, or a NumPyro model.
        terminal: The states in which episodes end, where the log has no flags to tell.
            "never-left" is every state that the log never leaves, and "none" says that there are none.
    """
    log, prior = read_log(log), as_prior(prior)
    if terminal is not None:
        prior = prior.replace(structure=replace(prior.structure, terminal=terminal))
    structure = prior.structure
    declared = log
    if structure.states is not None or structure.actions is not None:
        declared = log.relabelled(structure.labels(log.states), structure.labels(log.actions))
    require_pairs_fit(declared.states, declared.actions, "The declared structure")
    endings = find_endings(declared, structure.terminal_states())
    allowed = structure.allowed_actions(declared.states, declared.actions, endings.terminal)
    kept = endings.log
    for row in np.flatnonzero(~allowed[kept.state, kept.action])[:1].tolist():
        raise ValueError(
            f"{kept.where(row)}: structure.allowed does not allow action "
            f"{kept.actions[kept.action[row]]!r} in state {kept.states[kept.state[row]]!r}."
        )
    belief = Belief(log, prior, endings, allowed)
    belief.endings.require_settled(1)
    _ = belief.padded  # Mistakes in the declaration surface here, not at first use.
    return belief
