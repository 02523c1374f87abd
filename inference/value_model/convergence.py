"""Diagnostics of importance weights and SMC runs, and the errors for when they have failed.

The diagnostics become variables of the group `weights` in a result.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import ArrayLike, Float
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.special import log_softmax, softmax

from induct.inference.errors import MAX_RHAT, InferenceError, split_rhat
from induct.inference.query import Variable
from induct.inference.value_model.smc import TemperedSMCState
from induct.inference.weights import effective_size, pareto_khat

# With fewer draws than this in a chain, R-hat is too noisy to raise an error on.
MIN_DRAWS_FOR_RHAT = 16


def inference_failure(problem: str) -> InferenceError:
    """The error for a value model that could not be sampled, with what the user can change."""
    return InferenceError(
        f"{problem}. Choose a value prior nearer to the data or a looser link. If the link is your "
        "own, give it a Dirichlet site 'transition' or more samples. Method 1b needs neither."
    )


def require_possible(weight_summaries: Float[np.ndarray, "..."]) -> None:
    """Raise `InferenceError` if a set of weights is all 0.

    Args:
        weight_summaries: For each set, a number that is then not finite, such as its largest log
            weight or its ESS.
    """
    if not np.isfinite(weight_summaries).all():
        raise inference_failure(
            "The data are impossible, or their likelihood is NaN, in every draw"
        )


def weight_diagnostics(log_weights: Float[np.ndarray, "chains n"]) -> dict[str, Variable]:
    """`ess`, summed over the chains, and Pareto `khat`. Each chain is normalised on its own."""
    normalised = log_softmax(log_weights, 1)
    return {
        "ess": ((), float(effective_size(np.exp(normalised)).sum())),  # type: ignore[arg-type]
        "khat": ((), float(pareto_khat(normalised.ravel()))),
    }


def mdp_diagnostics(mdp_ess: Float[ArrayLike, "draws"]) -> dict[str, Variable]:
    """The mean `mdp_ess`, or nothing if the link was integrated exactly."""
    mean = float(np.mean(mdp_ess))
    return {"mdp_ess": ((), mean)} if np.isfinite(mean) else {}


def tempering_diagnostics(paths: Sequence[list[TemperedSMCState]]) -> dict[str, Variable]:
    """The temperature, ESS and acceptance rate of each chain after each tempering step.

    Results call the dimension of those steps `rise`. Chains that finish early are padded with NaN.
    """

    def along_paths(statistic: Callable[[TemperedSMCState], ArrayLike]) -> Variable:
        rows = np.full((len(paths), max(map(len, paths))), np.nan)
        for row, path in zip(rows, paths, strict=True):
            row[: len(path)] = [statistic(state) for state in path]
        return ("chain", "rise"), rows

    return {
        "temperature": along_paths(lambda state: state.temperature),
        "rise_ess": along_paths(lambda state: effective_size(softmax(state.log_weights))),
        "acceptance": along_paths(lambda state: state.acceptance),
    }


def mixing_diagnostics(
    start_value: Float[ArrayLike, "draws"],
    latent_value: Float[ArrayLike, "states draws"],
    n_chains: int,
) -> dict[str, Variable]:
    """The lowest ESS and the highest R-hat of the latent values, over the states where they vary.

    Raises:
        InferenceError: If the chains disagree on the start value, which is the answer itself.
    """
    start = np.reshape(start_value, (n_chains, -1))
    if start.shape[1] < MIN_DRAWS_FOR_RHAT:
        return {}
    if (rhat := split_rhat(start)) > MAX_RHAT:
        raise inference_failure(
            f"Independent SMC runs disagree on the start value (R-hat {rhat:.2f})"
        )
    # NumPyro takes the axes (chains, draws, states).
    latent = np.moveaxis(np.reshape(latent_value, (-1, *start.shape)), 0, -1)
    latent = latent[..., latent.std((0, 1)) > 0]
    if not latent.size:
        return {}
    return {
        "latent_ess": ((), float(effective_sample_size(latent).min())),
        "latent_rhat": ((), float(split_gelman_rubin(latent).max())),
    }
