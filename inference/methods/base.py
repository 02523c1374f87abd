"""The protocol of a method."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from jaxtyping import ArrayLike, PRNGKeyArray

from induct.inference.backward import Induction
from induct.inference.chains import PosteriorChains
from induct.inference.debias.values import Debiaser
from induct.inference.posterior import MDPPosterior
from induct.inference.progress import Progress, no_progress
from induct.inference.query import ValueDraws, ValueRequest
from induct.mdp.rows import Rows
from induct.models.linked import ValueModel


@dataclass(frozen=True, eq=False)
class EvaluationJob:
    """All that a method needs to evaluate a policy.

    Attributes:
        chains: The posterior over MDPs.
        request: The policy, its start, discount and horizon, and what to return.
        draws: The number of draws, in all chains together.
        seed: Decides the draws.
        value_model: The value prior and the link, for a method that `uses_value_model`.
        estimator: One of the method's `estimators`, or None for its default.
        on_progress: To be told of the draws as they are made.
        debiaser: For an `exact` method, what removes the prior's pull. None for the posterior itself.
    """

    chains: PosteriorChains
    request: ValueRequest
    draws: int
    seed: int
    value_model: ValueModel | None = None
    estimator: str | None = None
    on_progress: Progress = no_progress
    debiaser: Debiaser | None = None


class Method(Protocol):
    """A way to infer a policy's value distribution. Callers use these members, never the name.

    A subclass writes `evaluate`, and `induction` if it has a horizon. It overrides the traits that
    differ from these defaults.

    Attributes:
        name: What users pass as `method`.
        has_horizon: Whether it needs a horizon. If not, it takes none.
        exact: Whether its draws are those of the value under the posterior over MDPs.
        understates_spread: Whether its draws are known to be far too narrow.
        uses_value_model: Whether it starts from a value prior and a link. It then gets every row,
            and no padding states, since those models are written for the true sizes.
        estimators: The ways to compute it, the default first. Empty if there is no choice.
        max_outcomes: The largest states x actions x states, if its MDPs are dense.
    """

    name: str
    has_horizon: bool
    exact: ClassVar[bool] = False
    understates_spread: ClassVar[bool] = False
    uses_value_model: ClassVar[bool] = False
    estimators: ClassVar[tuple[str, ...]] = ()
    max_outcomes: ClassVar[int | None] = None

    def evaluate(self, job: EvaluationJob) -> ValueDraws:
        """Draw from the distribution of the policy's values. Call it with JAX in float64."""
        ...

    def induction(
        self,
        key: PRNGKeyArray,
        posterior: MDPPosterior,
        rows: Rows,
        discount: ArrayLike,
        horizon: int,
        n_particles: int,
        value_model: ValueModel | None = None,
    ) -> Induction:
        """The method's step of the backward pass, from which BBI plans. It runs under `jit`.

        Args:
            key: The random key.
            posterior: The posterior over MDPs.
            rows: The (s, a) rows to back up.
            discount: γ.
            horizon: The number of steps that the pass will take.
            n_particles: The number of MDP draws.
            value_model: The value prior and the link, for a method that `uses_value_model`.
        """
        raise TypeError(f"Method {self.name} has no backward pass.")
