"""Methods 2, 3, 2b and 3b on a belief."""

from induct.belief import Belief
from induct.inference.parallel import Progress
from induct.inference.query import Answer, Query


def linked_answer(
    belief: Belief,
    query: Query,
    method: str,
    estimator: str | None,
    draws: int,
    with_q: bool,
    seed: int,
    on_progress: Progress,
) -> Answer:
    raise ValueError(f"Method {method} is not available.")
