"""`evaluate` and `compare`: the posterior of a policy's value, alone or paired with another's."""

from typing import Any

import xarray as xr

from induct._fit import as_belief
from induct.beliefs.evaluation import evaluate_policies


def evaluate(
    belief: Any,
    policy: Any = "logged",
    *,
    discount: float,
    horizon: int | None = None,
    start: Any = None,
    otherwise: str | None = None,
    method: str | None = None,
    estimator: str | None = None,
    debias: bool | None = None,
    draws: int | None = None,
    q: bool | None = None,
    name: str | None = None,
    unit: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> xr.DataTree:
    """Draw from the posterior of a policy's value.

    A value is the expected sum of `discount**k * reward` for k from 0. By default MDPs are drawn
    from the belief and the policy is solved exactly in each: Method 1 of the paper (Eq. 3) with a
    horizon, and Method 1b (Eq. 6) without. Under the default prior the draws are then debiased.

    Args:
        belief: From `fit`; or a known model, as an `Environment` or a table with probabilities,
            whose values are then exact.
        policy: "logged", "uniform", a file or DataFrame of `state, action[, probability][, time]`,
            a mapping or function from a state to an action or to probabilities, or an array.
        discount: From 0 to 1.
        horizon: The number of rewards in the sum. By default there is no end.
        start: The state for `start_value`, or a mapping from states to probabilities. By default
            the prior's declared start, or else the log's first states.
        otherwise: What the policy does in the states that it leaves out, or for which it gives None:
            "logged" or "uniform". By default it must cover every state in which the log acted.
        method: With a horizon "1", "2", "3", "1-paper" or "mean-field". Without, "1b", "2b" or "3b".
        estimator: For Methods 2, 3, 2b and 3b: "auto", "importance", "smc" or "printed". The
            default, "auto", turns to SMC where the importance weights are thin.
        debias: Whether to remove the prior's pull on the pairs that the log tried. By default yes
            for Methods 1 and 1b, if transitions and rewards both have the default prior. With False
            the draws are the posterior of `belief.model`.
        draws: The number of draws in all chains together. By default 1,000, or fewer on a very
            large log.
        q: Whether to draw `q` too. By default yes, unless that is over 5 million numbers.
        name: What summaries, plots and reports call the policy.
        unit: The unit that they give to values, such as "years".
        seed: The same seed gives the same draws.
        progress: Whether a long call shows a progress bar in a terminal or a notebook.

    Returns:
        An ArviZ DataTree. Its group `posterior` has `start_value`, `value` by state, and `q` by
            state and action.

    Raises:
        ValueError: If an argument is wrong, or the policy never ends at discount 1.
        InferenceError: If a sampler fails.
    """
    return evaluate_policies(
        as_belief(belief),
        {"policy": policy},
        method=method,
        estimator=estimator,
        debias=debias,
        otherwise=otherwise,
        discount=discount,
        horizon=horizon,
        start=start,
        draws=draws,
        q=q,
        names={"name": name, "unit": unit},
        seed=seed,
        progress=progress,
    )


def compare(
    belief: Any,
    policy: Any,
    reference: Any = "logged",
    *,
    discount: float,
    horizon: int | None = None,
    start: Any = None,
    otherwise: str | None = None,
    debias: bool | None = None,
    draws: int | None = None,
    name: str | None = None,
    reference_name: str | None = None,
    unit: str | None = None,
    seed: int = 0,
    progress: bool = True,
) -> xr.DataTree:
    """Draw from the posterior of one policy's gain over another.

    Both policies are solved exactly in the same MDP draws, so the doubt that they share cancels.
    A policy that was chosen by looking at this log will seem better here than it is. `plan`
    corrects for that.

    Args:
        belief: As for `evaluate`.
        policy: The policy to judge, in any form that `evaluate` takes.
        reference: The policy to judge it against.
        discount: As for `evaluate`.
        horizon: As for `evaluate`.
        start: As for `evaluate`.
        otherwise: As for `evaluate`, for both policies.
        debias: As for `evaluate`.
        draws: As for `evaluate`.
        name: As for `evaluate`.
        reference_name: The same for the reference policy.
        unit: As for `evaluate`.
        seed: As for `evaluate`.
        progress: As for `evaluate`.

    Returns:
        The result of `evaluate` for `policy`. Its group `posterior` also has `reference_value`,
            the reference's start value, and `gain`, the difference.
    """
    policies = {"policy": policy, "reference": reference}
    question: dict[str, Any] = {"discount": discount, "horizon": horizon, "start": start}
    return evaluate_policies(
        as_belief(belief),
        policies,
        **question,
        debias=debias,
        otherwise=otherwise,
        draws=draws,
        names={"name": name, "reference_name": reference_name, "unit": unit},
        seed=seed,
        progress=progress,
    )
