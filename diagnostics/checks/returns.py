"""Does the posterior of the logging policy agree with the plain mean of the logged returns?"""

from functools import partial

import pandas as pd
import xarray as xr
from scipy import stats

from induct.diagnostics.estimate import Estimate
from induct.diagnostics.findings import NEGLIGIBLE_DIFFERENCE, Finding
from induct.diagnostics.plots.values import plot_value
from induct.diagnostics.results import draws_of
from induct.inference.errors import is_constant

# The tail of Student's t beyond which the posterior mean contradicts the plain mean.
CONTRADICTION = 0.001


def check_returns(tree: xr.DataTree) -> Finding | None:
    """The plain mean return beside the logged policy's posterior, if the log has whole episodes."""
    if "logged_return" not in tree["constant_data"]:
        return None
    returns = tree["constant_data"]["logged_return"].values
    plain = Estimate.of_mean(returns)
    rows, passed = {"plain mean return": plain}, None
    sentence = f"The {len(returns):,} logged episodes returned {plain} on average"
    roles = {"policy": "start_value", "reference": "reference_value"}
    logged = [name for role, name in roles.items() if tree.attrs.get(role) == "logged"]
    if logged:
        rows["posterior of the logged policy"] = ours = Estimate.of_draws(draws_of(tree, logged[0]))
        reach = stats.t.isf(CONTRADICTION, len(returns) - 1) * plain.sd
        # Equal returns show no error, though a different one may only have been missed.
        reach = reach if not is_constant(returns) else 3 * ours.sd
        passed = bool(
            abs(ours.mean - plain.mean) <= max(reach, NEGLIGIBLE_DIFFERENCE * abs(plain.mean))
        )
        sentence += (
            f", and the posterior for the logged policy agrees: {ours}."
            if passed
            else f", but the posterior for the logged policy is {ours}. The prior dominates the "
            "log, or the states leave out something that matters."
        )
    else:
        sentence += ", under the logged policy and not this one."
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="estimate"))
    return Finding("returns", passed, sentence, table, partial(plot_value, tree))
