"""A prior conditioned on a log."""

import dataclasses
import os
import zlib
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from induct.beliefs.storage import encode_belief
from induct.data import validation
from induct.data.encoding import require_pairs_fit
from induct.data.episode_ends import EpisodeEnds, find_episode_ends
from induct.data.labels import Labels
from induct.data.log import Log
from induct.data.netcdf import write_netcdf
from induct.data.updating import extend_log
from induct.inference.chains import PosteriorChains
from induct.mdp.space import PairMask, Space, padded_size
from induct.mdp.steps import Steps
from induct.mdp.tabulate import tabulate
from induct.priors.context import BuildContext
from induct.priors.known_model import build_known_model, require_no_doubt
from induct.priors.prior import Prior
from induct.priors.serialization import prior_checksum, with_recorded_functions

# Up to this many states, sizes are rounded up to a power of two, since small problems are cheap
# and their wait is all compiling. Larger ones are rounded up by at most a quarter.
COARSELY_PADDED_STATES = 64
MIN_PADDED_STATES = 8


@dataclass(frozen=True, eq=False)
class EncodedBelief(PosteriorChains):
    """A belief as float64 arrays. Use it within `jax.enable_x64(True)`.

    Attributes:
        context: What the prior was built against.
        steps: The log's decisions, which `stats` sums. A known model has none.
        episode: The episode of each of them.
    """

    context: BuildContext
    steps: Steps
    episode: Int[np.ndarray, "steps"]

    @cached_property
    def visits(self) -> Int[np.ndarray, "states actions"]:
        """How often the outcome of each pair was seen."""
        return self.steps.by_pair(self.space.allowed.shape, self.steps.seen)

    def with_only(
        self, times: Int[np.ndarray, "steps"] | Bool[np.ndarray, "steps"]
    ) -> PosteriorChains:
        """The posterior given each step this many times. The whole log's rows and programs still fit."""
        return self.with_stats(tabulate(self.space, self.steps, counted=times))

    def part(self, times: Int[np.ndarray, "steps"] | Bool[np.ndarray, "steps"]) -> "EncodedBelief":
        """The same prior given each step this many times, as a log of its own with the same padding."""
        steps = self.steps.part(times)
        with jax.enable_x64(True):
            stats = tabulate(self.space, steps, min_slots=self.stats.count.size)
        return dataclasses.replace(self, stats=stats, steps=steps, episode=self.episode[times > 0])


@dataclass(frozen=True, eq=False)
class Belief:
    """The posterior over MDPs given a log. `fit` makes one, and `evaluate` and `plan` take it.

    It holds the log and the prior. Nothing is sampled until a question is asked of it.

    Attributes:
        log: The log as it was read.
        prior: The declared prior.
        ends: Which states are terminal, and the log with its episodes' ends marked.
        allowed: The actions that may be taken in each state.
    """

    log: Log
    prior: Prior
    ends: EpisodeEnds
    allowed: Bool[np.ndarray, "states actions"]

    @classmethod
    def of(cls, log: Log, prior: Prior) -> "Belief":
        """Condition a prior on a log. Raises `ValueError` if the log contradicts what is declared."""
        structure, declared = prior.structure, log
        if structure.states is not None or structure.actions is not None:
            declared = log.relabelled(structure.labels(log.states), structure.labels(log.actions))
        require_pairs_fit(declared.states, declared.actions, "The declared structure")
        ends = find_episode_ends(declared, structure.terminal_states())
        allowed = structure.allowed_actions(declared.states, declared.actions, ends.terminal)
        if log.is_model:
            require_no_doubt(prior)
            allowed = allowed & np.isin(np.arange(allowed.size), ends.log.pair).reshape(
                allowed.shape
            )
        else:
            _require_allowed(ends.log, allowed)
        ends.require_settled(1)
        belief = cls(log, prior, ends, allowed)
        _ = belief.padded  # Mistakes in the declaration surface here, not at first use.
        return belief

    @property
    def states(self) -> Labels:
        """The states' labels, in the order of every array and result."""
        return self.ends.log.states

    @property
    def actions(self) -> Labels:
        """The actions' labels, in the order of every array and result."""
        return self.ends.log.actions

    @property
    def n_states(self) -> int:
        """The number of labelled states, plus one if an unlabelled state stands for the end."""
        return len(self.states) + (self.ends.end is not None)

    @property
    def files(self) -> tuple[Path, ...]:
        """The files that the log and the prior's tables were read from."""
        return self.log.files + self.prior.files

    @cached_property
    def checksums(self) -> dict[str, str]:
        """Of the log and of the prior. A result records them, so that no check takes another belief."""
        steps, total = self.ends.steps, 0
        for column in (steps.pair, steps.next_state, steps.reward + 0.0, steps.times):
            total = zlib.crc32(np.ascontiguousarray(column, "<f8").data, total)
        return {"log_checksum": f"{total:08x}", "prior_checksum": prior_checksum(self.prior)}

    @cached_property
    def unpadded(self) -> EncodedBelief:
        """The belief as arrays of exactly `n_states` states."""
        return self._encode(self.n_states)

    @cached_property
    def padded(self) -> EncodedBelief:
        """The belief as arrays with unused states added, so that similar logs share compiled programs."""
        digits = 1 if self.n_states <= COARSELY_PADDED_STATES else 3
        size = padded_size(self.n_states, least=MIN_PADDED_STATES, digits=digits)
        # A user's own model is written for the true number of states.
        return (
            self.unpadded if size == self.n_states or self.prior.has_model else self._encode(size)
        )

    def _encode(self, size: int) -> EncodedBelief:
        log, steps = self.ends.log, self.ends.steps
        if log.is_model:
            steps = steps.select(np.zeros(len(log), bool))
        allowed = np.zeros((size, len(self.actions)), bool)
        allowed[: len(self.states)] = self.allowed
        # This may first be needed inside a traced model.
        with jax.enable_x64(True), jax.ensure_compile_time_eval():
            space = Space(jnp.asarray(allowed), jnp.asarray(np.arange(size) < self.n_states))
            stats = tabulate(space, steps)
            context = BuildContext(
                self.states, self.actions, space, self.ends.end, log, steps, stats
            )
            prior = (
                build_known_model(self.prior.rewards, context)
                if log.is_model
                else self.prior.build(context)
            )
            return EncodedBelief(
                prior, space, stats, context, steps, log.episode[: len(steps.pair)]
            )

    def __getstate__(self) -> dict[str, Any]:
        # Without the cached arrays, which JAX would unpickle in float32.
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def model(self, observed: bool = True) -> None:
        """The prior on MDPs as a NumPyro model. Pass this method to `MCMC` or `Predictive`.

        Args:
            observed: Whether to add the likelihood of the log. False gives the prior alone.
        """
        encoded = self.unpadded
        prior, stats = jax.tree.map(_in_callers_precision, (encoded.prior, encoded.stats))
        prior.model(encoded.space, stats if observed else None)

    def update(self, log: Any, **options: Any) -> "Belief":
        """Add more data. Rows whose ids or states show that they go on with an episode join it.

        Args:
            log: A `Log`, or anything that `read_log` reads. A table is read with the roles and
                options of the belief's own log.
            **options: Keywords of `read_log`, where the new table needs others.

        Returns:
            A new belief, the same as one fitted to all the data.
        """
        return Belief.of(extend_log(self.log, log, **options), self.prior)

    def save(self, path: str | os.PathLike) -> None:
        """Write the log and the prior as a netCDF file, which `induct.load` opens."""
        prior = with_recorded_functions(self.prior)
        if prior is not self.prior:
            # This calls the functions on every label that they are needed for.
            Belief.of(self.log, prior)
        write_netcdf(encode_belief(self.log, prior, description=repr(self.prior)), path)

    def _repr_html_(self) -> str:
        if self.log.is_model:
            return f"<pre>{escape(repr(self))}</pre>"
        ends = f"<p>{escape(self.ends.describe())}</p>"
        return f"<b>Belief</b>{self.log._repr_html_()}{ends}{self.prior._repr_html_()}"

    def __repr__(self) -> str:
        size = f"Belief over {len(self.states):,} states and {len(self.actions):,} actions"
        if self.log.is_model:
            return f"{size}\n{self.ends.describe()}"
        episodes = validation.counted(self.log.n_episodes, "episodes")
        return f"{size}, from {len(self.log):,} rows in {episodes}\n{self.prior!r}"


def require_belief(belief: Any) -> Belief:
    """Return the argument, or raise `ValueError` if it is no `Belief`."""
    if not isinstance(belief, Belief):
        raise ValueError(
            f"Expected a belief, as made by induct.fit(log), not a {type(belief).__name__}."
        )
    return belief


def _require_allowed(log: Log, allowed: PairMask) -> None:
    for row in np.flatnonzero(~allowed[log.state, log.action])[:1].tolist():
        raise ValueError(
            f"{log.where(row)}: structure.allowed does not allow action "
            f"{log.actions[log.action[row]]!r} in state {log.states[log.state[row]]!r}."
        )


def _in_callers_precision(array: jax.Array) -> jax.Array:
    return jnp.asarray(np.asarray(array))


def require_log(belief: Any) -> Belief:
    """Return the argument, or raise `ValueError` if it is no belief that was fitted to a log."""
    if require_belief(belief).log.is_model:
        raise ValueError("This needs a log, and a known model has none. Its values are exact.")
    return belief
