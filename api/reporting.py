"""The verdict on a result, as sentences and as a page."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from induct import __version__
from induct.adequacy import check_markov, check_predictive
from induct.belief import Belief
from induct.calibration import check_method
from induct.diagnostics.findings import Verdict
from induct.diagnostics.page import Section, posterior_page, render, run_page
from induct.diagnostics.results import EXACT_METHODS, as_tree
from induct.diagnostics.verdict import verdict
from induct.experiments.atomic import replacing
from induct.influence import MOST_STAGE_VALUES, check_prior_share, uncertainty_sources


def diagnose(posterior: Any, belief: Belief | None = None) -> Verdict:
    """What a posterior or a plan says, and whether to believe it.

    With the belief that it came from, this also checks the method, the prior and the log.
    """
    tree = as_tree(posterior)
    if belief is None:
        return verdict(tree)
    more, seed = [check_prior_share(tree, belief)], int(tree.attrs["seed"])
    more += [check_predictive(belief, seed=seed), check_markov(belief, seed=seed)]
    if tree.attrs.get("horizon", 0) * belief.n_states <= MOST_STAGE_VALUES:
        more.append(uncertainty_sources(tree, belief))
    if tree.attrs["kind"] == "posterior" and tree.attrs["method"] not in EXACT_METHODS:
        more.insert(0, check_method(tree, belief))
    return verdict(tree, more)


def _belief_page(belief: Belief) -> str:
    findings = {found.name: found for found in (check_predictive(belief), check_markov(belief))}
    answer = "This is a prior fitted to a log. Evaluate a policy or plan one to see values."
    counts = Section("The log", table=belief.log.summary().rename_axis("item").to_frame())
    settings = {"prior": repr(belief.prior), "induct": __version__}
    return render("A belief", {}, Verdict(answer, findings), [counts], settings)


def report(result: Any, path: str | os.PathLike, belief: Belief | None = None) -> None:
    """Writes a posterior, a plan, a run or a belief as one self-contained HTML page.

    Args:
        belief: The one that a posterior or a plan came from, for all the checks of `diagnose`.
    """
    with replacing(Path(path)) as scratch:
        if isinstance(result, Belief):
            page = _belief_page(result)
        elif isinstance(result, xr.Dataset):
            page = run_page(result)
        else:
            page = posterior_page(as_tree(result), diagnose(result, belief))
        scratch.write_text(page, encoding="utf-8")
