"""The paper's two figures, from the results of runs."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr
from jaxtyping import Float
from matplotlib.figure import Figure

from induct.environments.optimum import optimum, true_value
from induct.environments.tabular import Environment

# The half-life of the smoothing in Figure 1, in steps.
HALF_LIFE = 1000
# Figure 1's logarithmic axis starts here. Earlier means rest on very few rewards.
FIRST_PLOTTED_STEP = 100
# One colour for each agent, in every panel.
AGENT_ORDER = ("bbi", "psrl", "bbi-paper", "bbi-coupled", "vdqn", "iibac", "iibac-paper")


def smoothed_reward(results: xr.Dataset, half_life: float = HALF_LIFE) -> xr.DataArray:
    """The exponentially weighted mean reward at each recorded step.

    Rewards are taken to be constant between recorded steps.

    Args:
        results: From `run`.
        half_life: The age, in steps, at which a reward's weight has halved.
    """
    total = results["cumulative_reward"].transpose(..., "step")
    steps = total["step"].values
    lengths = np.diff(steps, prepend=0)
    rates = np.diff(total.values, prepend=0) / lengths
    decays = 0.5 ** (lengths / half_life)
    running, smoothed = np.zeros(rates.shape[:-1]), np.empty_like(rates)
    for i, decay in enumerate(decays):
        running = decay * running + (1 - decay) * rates[..., i]
        smoothed[..., i] = running
    # The average starts from 0, so early on its weights sum to less than 1.
    total_weight = 1 - 0.5 ** (steps / half_life)
    return total.copy(data=smoothed / total_weight)


def _colour(agent: str) -> str:
    return f"C{AGENT_ORDER.index(agent)}"


def figure_1(panels: Mapping[str, Mapping[str, xr.Dataset]]) -> Figure:
    """Draw the paper's Figure 1: smoothed reward against steps, with a panel for each environment.

    A line is the mean over runs, its band holds the middle 80%, and the dotted line is the optimum.

    Args:
        panels: For each environment's name, the result of `run` for each agent's name.
    """
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(5.5 * columns, 3.6 * rows), layout="constrained")
    lines = {}
    for index, (environment, by_agent) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        for agent, results in by_agent.items():
            curves = (
                smoothed_reward(results).sel(step=slice(FIRST_PLOTTED_STEP, None)).isel(agent=0)
            )
            runs: Float[np.ndarray, "seeds steps"] = curves.values
            (lines[agent],) = axes.plot(curves["step"], runs.mean(0), _colour(agent), lw=1)
            axes.fill_between(
                curves["step"],
                *np.quantile(runs, [0.1, 0.9], 0),
                color=_colour(agent),
                alpha=0.15,
                lw=0,
            )
        axes.axhline(results.attrs["optimal_gain"], color="black", ls=":", lw=1)
        counts = sorted({results.sizes["seed"] for results in by_agent.values()})
        title = f"{environment}, {' or '.join(map(str, counts))} runs"
        axes.set(title=title, xscale="log", xlabel="step", ylabel="average reward")
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=len(lines))
    return figure


def figure_2(by_agent: Mapping[str, xr.Dataset], env: Environment, discount: float) -> Figure:
    """Draw the paper's Figure 2: the true expected return of each agent's policy as it learns.

    A line is the mean over runs, its band is one sd, and the dotted line is the optimum.

    Args:
        by_agent: For each agent's name, the result of `run` with `keep_policies=True`.
        env: The environment of those runs.
        discount: The discount of the return.
    """
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for agent, results in by_agent.items():
        runs = _expected_returns(env, results, discount)
        mean, sd = runs.mean("seed"), runs.std("seed")
        axes.plot(runs["step"], mean, _colour(agent), label=f"{agent} ({runs.sizes['seed']})")
        axes.fill_between(
            runs["step"], mean - sd, mean + sd, color=_colour(agent), alpha=0.15, lw=0
        )
    _, best_value = optimum(env, discount)
    axes.axhline(env.start @ best_value, color="black", ls=":", lw=1)
    axes.set(title=env.name, xlabel="step", ylabel="expected return")
    axes.legend(title="agent (runs)")
    return figure


def _expected_returns(env: Environment, results: xr.Dataset, discount: float) -> xr.DataArray:
    """The true start value of each recorded policy of one agent, by seed and step."""
    return xr.apply_ufunc(
        lambda policy: env.start @ true_value(env, policy, discount),
        results["policy"].isel(agent=0),
        input_core_dims=[["state", "action"]],
        vectorize=True,
    )
