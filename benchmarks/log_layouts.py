"""Reading logs: coverage under censoring, agreement between layouts, and the time to read.

    python benchmarks/log_layouts.py [churn] [layouts] [reading]

All the logs are simulated.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from oracles import layouts as oracle
from studies import markdown

import induct as ii


def churn():
    """How many of 40 intervals hold the true value, 10."""
    for cut in (2, 3, 6, 12):
        yield {"Cut after": cut, "Covered, of 40": oracle.churn_coverage(cut)}


def layouts():
    """How far each layout's mean is from the clean log's, in the layout's posterior sds."""

    def start_values(belief, start=None):
        result = ii.evaluate(belief, discount=oracle.DISCOUNT, start=start, draws=256, q=False)
        return result.posterior["start_value"].values

    errors, with_decoys, false_questions = [], 0, 0
    for seed in range(1000, 1040):
        rng = np.random.default_rng(seed)
        clean = oracle.simulate(rng)
        right = start_values(ii.fit(clean)).mean()
        for _ in range(10):
            layout = oracle.lay_out(rng, clean)
            draws, questions = oracle.answering(layout, start_values)
            errors.append(abs(draws.mean() - right) / draws.std())
            with_decoys += bool(layout.decoys)
            false_questions += any(
                repr(name) in text for name in layout.decoys for text in questions
            )
    yield {
        "Layouts": len(errors),
        "Largest error, sds": f"{max(errors):.2f}",
        "With harmless columns": with_decoys,
        "Asked about one": false_questions,
    }


def reading():
    """The seconds that `read_log` takes on 5 million rows of CSV."""
    table = ii.simulate(ii.environments.random_mdp(100_000, 4), steps=5_000_000).to_frame()
    rng = np.random.default_rng(0)
    unused = {
        "latency": rng.exponential(size=len(table)).round(3),
        "site": rng.choice(list("ABC"), len(table)),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, extra in {"None": {}, "Two": unused}.items():
            table.assign(**extra).to_csv(path := Path(folder, "log.csv"), index=False)
            started = time.perf_counter()
            ii.read_log(path)
            yield {"Unused columns": name, "Seconds": f"{time.perf_counter() - started:.1f}"}


if __name__ == "__main__":
    studies = {study.__name__: study for study in (churn, layouts, reading)}
    for name in sys.argv[1:] or studies:
        print(f"\n{name}\n\n{markdown(pd.DataFrame(studies[name]()))}", flush=True)
