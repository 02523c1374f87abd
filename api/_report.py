"""`diagnose` and `report`: the verdict on a result, as sentences and as a page."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from induct.beliefs.belief import Belief
from induct.data.files import atomic_write, require_suffix
from induct.diagnostics.findings import Verdict
from induct.diagnostics.report import belief_page, posterior_page, run_page
from induct.diagnostics.results import as_tree
from induct.diagnostics.verdict import judge_belief, judge_result


def diagnose(posterior: Any, belief: Belief | None = None) -> Verdict:
    """Say what a result means, and check whether to believe it.

    Args:
        posterior: The result of `evaluate`, `compare` or `plan`.
        belief: The belief that it came from. Without it, only the draws and the log's coverage are
            checked. With it, so are the prior, the method and the Markov property, and the answer is
            set beside held-out episodes and model-free estimates.

    Returns:
        The answer in a sentence, and a `Finding` for each check. Those that could not be run are
            in `not_run`.
    """
    return judge_result(as_tree(posterior), belief)


def report(result: Any, path: str | os.PathLike, belief: Belief | None = None) -> None:
    """Write a result with its checks and plots as one HTML page, which loads nothing and runs no script.

    Args:
        result: The result of `evaluate`, `compare`, `plan` or `run`, or a belief.
        path: The file to write.
        belief: The belief that a posterior or a plan came from, for all the checks of `diagnose`.
    """

    def page() -> str:
        if isinstance(result, Belief):
            return belief_page(result, judge_belief(result))
        if isinstance(result, xr.Dataset):
            return run_page(result)
        return posterior_page(as_tree(result), diagnose(result, belief))

    write_page(path, page)


def write_page(path: str | os.PathLike, page: Callable[[], str]) -> None:
    """Write a page whole, or leave the path as it was. A bad path is refused before the page is made."""
    require_suffix(path, ".html")
    with atomic_write(Path(path)) as scratch:
        scratch.write_text(page(), encoding="utf-8")
