"""Running a planner on a question about a belief, and valuing its policy."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from induct.agents.objectives import Objective
from induct.agents.offline.base import Planner
from induct.agents.offline.crossfit import without_luck
from induct.agents.offline.recommend import Recommender
from induct.beliefs.belief import Belief
from induct.beliefs.evaluation import draw_values
from induct.beliefs.export import by_step_and_pair, export_result
from induct.beliefs.spec import EvaluationSpec
from induct.inference.progress import progress_bar
from induct.inference.query import Proportions, ValueDraws, Variable
from induct.mdp.rows import Rows


def plans_debiased(belief: Belief) -> bool:
    """Whether a plan rests on the log's own means, as under the default prior or with rewards known.

    Those means leave out gaps, so a log that has them is planned from the posterior.
    """
    prior = belief.prior
    if (
        belief.log.is_model
        or belief.ends.steps.gaps is not None
        or not prior.has_default_transitions
    ):
        return False
    return prior.is_default_on_mdps or belief.padded.prior.known_rewards is not None


def plan_policy(
    spec: EvaluationSpec,
    planner: Planner,
    objective: Objective,
    *,
    folds: int,
    deterministic: bool,
    progress: bool,
    settings: Mapping[str, Any],
) -> xr.DataTree:
    """Plan a policy, and draw its values and its gain over the logging policy, less its luck.

    Args:
        spec: The question.
        planner: Chooses the policy.
        objective: What it maximises.
        folds: The number of folds for cross-fitting.
        deterministic: Whether to keep only the likeliest action of each state.
        progress: Whether to show a progress bar.
        settings: What to record of the call.

    Returns:
        The `posterior` of a `Plan`.
    """
    belief, debias = spec.belief, plans_debiased(spec.belief)
    reference = "uniform" if belief.log.is_model else "logged"
    logged = spec.encode_policy(reference)
    with jax.enable_x64(True), progress_bar(3 * spec.draws, " draws", progress) as advance:
        recommender = Recommender(
            planner=planner,
            objective=objective,
            value_model=spec.value_model() if planner.uses_value_model else None,
            chains=spec.encoded,
            steps=spec.encoded.steps,
            episode=spec.encoded.episode,
            logged=logged,
            start=spec.start,
            discount=spec.discount,
            horizon=spec.horizon,
            allow_untried=belief.prior.structure.allowed is not None,
            debias=debias,
            deterministic=deterministic,
            seed=spec.seed,
        )
        found = recommender.recommend(folds, spec.draws, advance)
        policies = [Proportions(found.policy), logged]

        def adjust(draws: ValueDraws, rows: Rows) -> ValueDraws:
            return without_luck(draws, found.luck, spec.start.mean, rows, spec.seed)

        draws, rows = draw_values(spec, policies, debias=debias, on_progress=advance, adjust=adjust)
    candidates = recommender.candidates
    # With one candidate there was no choice, and so there is nothing to be sure of.
    is_choice = candidates & (candidates.sum(1, keepdims=True) > 1)
    constants = {
        "candidate": by_step_and_pair(candidates[None].astype(np.int8)),
        "probability_best": by_step_and_pair(
            np.where(is_choice, found.advice.probability_best, np.nan)
        ),
        "expected_gain": _by_step_and_state(found.advice.expected_gain),
        "probability_gain": _by_step_and_state(found.advice.probability_gain),
    }
    recorded = {"policy": "planned", "reference": reference, **settings, "debias": debias}
    return export_result("plan", spec, draws, rows, policies, recorded, constants)


def _by_step_and_state(values: np.ndarray) -> Variable:
    return (("state",), values[0]) if len(values) == 1 else (("step", "state"), values)
