"""The finite-horizon methods, by name."""

from typing import Any

from jaxtyping import ArrayLike, PRNGKeyArray

from induct.inference.backward import Coupled, Induction
from induct.inference.posterior import MDPPosterior
from induct.inference.printed import Printed, kernel_width
from induct.inference.staged import Staged
from induct.models.rows import Rows


def induction_for(
    method: str,
    key: PRNGKeyArray,
    posterior: MDPPosterior,
    rows: Rows,
    discount: ArrayLike,
    horizon: int,
    n: int,
    linked: Any = None,
) -> Induction:
    """The method's step of the backward pass, on `n` particles. Methods 2 and 3 use all rows."""
    if method in ("2", "3"):
        return Staged.for_agent(key, linked, posterior, discount, method, n)
    mdp = posterior.draw(key, n, rows)
    if method == "1":
        return Coupled(mdp, discount)
    if method == "1-paper":
        return Printed.of(mdp, discount, kernel_width(posterior.table, discount, horizon))
    if method == "mean-field":
        return Printed.of(mdp, discount, None)
    raise ValueError(f"There is no finite-horizon method {method!r}.")
