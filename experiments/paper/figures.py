"""The paper's two figures, from the results of runs."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from jaxtyping import Float
from matplotlib.figure import Figure

from induct.environments.optimum import optimum, true_value
from induct.environments.tabular import Environment

HALF_LIFE = 1000
# One colour for each agent, in every panel.
AGENT_ORDER = ("bbi", "psrl", "bbi-paper", "bbi-coupled", "vdqn", "iibac", "iibac-paper")


def smoothed_reward(results: xr.Dataset, half_life: float = HALF_LIFE) -> xr.DataArray:
    """The exponentially weighted mean reward, taking rewards as even between recorded steps."""
    total = results["cumulative_reward"].transpose(..., "step")
    steps = total["step"].values
    lengths = np.diff(steps, prepend=0)
    rates, kept = np.diff(total.values, prepend=0) / lengths, 0.5 ** (lengths / half_life)
    running, smoothed = np.zeros(rates.shape[:-1]), np.empty_like(rates)
    for i, share in enumerate(kept):
        smoothed[..., i] = running = share * running + (1 - share) * rates[..., i]
    return total.copy(data=smoothed / (1 - 0.5 ** (steps / half_life)))


def _colour(agent: str) -> str:
    return f"C{AGENT_ORDER.index(agent)}"


def figure_1(panels: Mapping[str, Mapping[str, xr.Dataset]]) -> Figure:
    """Average reward by environment and agent: the mean over runs, and the band of the middle 80%."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(5.5 * columns, 3.6 * rows), layout="constrained")
    lines = {}
    for index, (environment, by_agent) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        for agent, results in by_agent.items():
            curves = smoothed_reward(results).sel(step=slice(100, None)).isel(agent=0)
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
    """The expected return of each agent's current policy: the mean and one sd over runs."""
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
