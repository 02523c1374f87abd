"""Is the method right? Against the exact draws, and on MDPs whose value is known."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from induct import checks
from induct.belief import Belief
from induct.diagnostics.agreement import against_exact
from induct.diagnostics.findings import Finding
from induct.diagnostics.programs import calibration, draw_steps, draw_world, rank_of
from induct.diagnostics.replicates import Steps
from induct.diagnostics.results import draws_of
from induct.models.prior import MDPPrior
from induct.priors.declaration import Frame
from induct.priors.prior import Prior
from induct.progress import progress_bar
from induct.revisiting import Asked, seen_log, steps_of

# The most outcomes (s, a, s') for which whole MDPs are drawn from the NumPyro model.
MOST_OUTCOMES = 2**18


def _evaluated(posterior: Any, belief: Belief) -> Asked:
    asked = Asked.of(posterior, belief)
    if asked.tree.attrs["kind"] == "plan":
        raise ValueError(
            "A plan's values are cross-fitted, so they are no method's posterior. Check "
            "evaluate(belief, plan.policy, ...) instead."
        )
    return asked


def check_method(posterior: Any, belief: Belief) -> Finding:
    """The sd ratio and Wasserstein distance of a result to fresh exact draws, by Method 1 or 1b."""
    asked = _evaluated(posterior, belief)
    seed = (asked.settings["seed"] + 1) % 2**32
    return against_exact(asked.tree, asked.again(belief, seed=seed))


@dataclass(frozen=True, eq=False, repr=False)
class _Settled(Prior):
    """The prior as it was built for a belief, with whatever it took from that log, such as units."""

    belief: Any = None

    def parts(self) -> dict[str, Any]:
        return {name: part for name, part in super().parts().items() if name != "belief"}

    def build(self, frame: Frame) -> MDPPrior:
        padded = frame.space.n_states != self.belief.n_states
        return (self.belief.padded if padded else self.belief.exact).prior  # type: ignore[no-any-return]


def _with_outcomes(belief: Belief, steps: Steps) -> Belief:
    ends = np.append(belief.endings.terminal, True)[steps.next_state]
    outcomes = {"next_state": steps.next_state, "reward": steps.reward, "terminated": ends}
    log = replace(seen_log(belief.exact), **outcomes)  # type: ignore[arg-type]
    endings = replace(belief.endings, log=log, doubtful=np.zeros(len(log), bool))
    return Belief(log, _Settled(**belief.prior.parts(), belief=belief), endings, belief.allowed)


def check_calibration(
    posterior: Any,
    belief: Belief,
    *,
    simulations: int = 100,
    draws: int = 128,
    progress: bool = True,
) -> Finding:
    """Simulation-based calibration of a result's prior and method.

    Each simulation draws an MDP from the prior, redraws the outcomes of the log's states and actions
    in it, and ranks its true start value among the method's draws.
    """
    asked = _evaluated(posterior, belief)
    n = checks.whole("simulations", simulations, 10, 100_000)
    if (outcomes := belief.n_states**2 * len(belief.actions)) > MOST_OUTCOMES:
        raise ValueError(
            f"Calibration draws whole MDPs, and these have {outcomes:,} outcomes (s, a, s'), over the "
            f"limit of {MOST_OUTCOMES:,}. Calibrate the same prior and method on a smaller problem."
        )
    ask, attrs = asked.question(draws, padded=False), asked.tree.attrs
    how = asked.fixed | {"method": attrs["method"], "estimator": attrs.get("estimator")}
    rng, pair, ranks = np.random.default_rng(ask.seed), steps_of(seen_log(ask.encoded)).pair, []
    with jax.enable_x64(True), progress_bar(n, " simulations", progress) as advance:
        query = asked.query(ask, fixed=True, all_rows=True)
        for key in jax.random.split(jax.random.key(ask.seed), n):
            transition, law, truth = draw_world(key, ask.encoded.prior, ask.encoded.space, query)
            simulated = _with_outcomes(belief, draw_steps(rng, transition, law, pair))
            tree = asked.again(simulated, **how, draws=ask.draws, seed=int(rng.integers(2**32)))
            ranks.append(rank_of(float(truth), draws_of(tree, "start_value"), rng))
            advance(1)
    return calibration(np.array(ranks), attrs["method"])
