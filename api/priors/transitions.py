"""Declarations of priors on transitions."""

from dataclasses import dataclass

from induct.models.prior import TransitionPrior
from induct.models.transitions import DirichletTransitions
from induct.priors.declaration import Declaration, Frame

MAX_DENSE_ENTRIES = 2**27


def require_dense_fits(frame: Frame, what: str) -> None:
    n_states, n_actions = len(frame.states), len(frame.actions)
    if n_states * n_actions * n_states > MAX_DENSE_ENTRIES:
        raise ValueError(
            f"{what} is dense: {n_states:,} states and {n_actions:,} actions make "
            f"{n_states * n_actions * n_states:,} transition probabilities, over the limit of "
            f"{MAX_DENSE_ENTRIES:,}. Use the default prior with method 1 or 1b, or declare a support."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Declaration, section="transitions", kind="dirichlet"):
    """An independent Dirichlet for each (s, a)."""

    concentration: float = 0.5
    positive = ("concentration",)

    def build(self, frame: Frame) -> TransitionPrior:
        require_dense_fits(frame, "A Dirichlet prior over all states")
        return DirichletTransitions(self.concentration)
