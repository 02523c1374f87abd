"""Writes the files in `format1/`. Run it from this folder, with induct 0.1.0 (4cac4ce) installed.

That release crashes when two threads trace NumPyro models, so give it one core: `taskset -c 0`.
"""

from pathlib import Path

from format1_inputs import BELIEFS, STEPWISE_SWEEP, SWEEP

import induct as ii

if __name__ == "__main__":
    folder = Path("format1")
    beliefs = {name: ii.fit(log, prior) for name, (log, prior) in BELIEFS.items()}
    for name, belief in beliefs.items():
        belief.save(folder / f"belief-{name}.nc")

    posterior = ii.compare(beliefs["paper"], "uniform", discount=0.9, horizon=3, draws=16)
    ii.save(posterior, folder / "posterior.nc")
    ii.plan(beliefs["paper"], discount=0.9, draws=16).save(folder / "plan")
    ii.run(**SWEEP, out=folder / "sweep")
    ii.run(**STEPWISE_SWEEP, out=folder / "stepwise-sweep")
