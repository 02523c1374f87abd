"""The same calls with the same seeds on the GPU and on the CPU.

    python benchmarks/gpu.py

Random numbers are the same on both, so draws should agree to rounding. Where resampling or an agent
turns rounding into another path, the means should agree within their errors.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from studies import markdown

import induct as ii


def values(task, steps, prior=None, call=ii.evaluate, **options):
    belief = ii.fit(ii.simulate(task, steps=steps), prior)
    result = call(belief, discount=0.99, progress=False, **options)
    return (result.posterior if call is ii.plan else result)["posterior/start_value"]


def regrets(task, agent, prior="paper"):
    return ii.run(task, agent, prior=prior, steps=20_000, seeds=32, progress=False)["regret"][
        ..., -1
    ]


CASES = {
    "evaluate, LavaLake, paper's prior": lambda: values("lavalake", 20_000, "paper"),
    "evaluate, LavaLake, horizon 100": lambda: values("lavalake", 20_000, "paper", horizon=100),
    "evaluate, LavaLake, default prior": lambda: values("lavalake", 20_000),
    "evaluate, NChain, Method 3b": lambda: values("nchain", 1000, "paper", method="3b"),
    "plan, LavaLake, default prior": lambda: values("lavalake", 20_000, call=ii.plan),
    **{
        f"regret of {agent}, LavaLake 5x7": lambda agent=agent: regrets("lavalake-5x7", agent)
        for agent in ("psrl", "bbi-coupled", "bbi-paper", "vdqn")
    },
    "regret of bbi, LavaLake 5x7": lambda: regrets("lavalake-5x7", "bbi", None),
}


def on(platform, case):
    """JAX picks its device once, so each needs a process of its own."""
    settings = {"JAX_PLATFORMS": platform, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, __file__, "--child", case]
    done = subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.PIPE)
    return np.array(json.loads(done.stdout))


def compared(case):
    cpu, gpu = (on(platform, case) for platform in ("cpu", "cuda"))
    error = np.sqrt((cpu.var(ddof=1) + gpu.var(ddof=1)) / len(cpu))
    return {
        "Case": case,
        "CPU, mean (sd)": f"{cpu.mean():.5g} ({cpu.std():.3g})",
        "GPU, mean (sd)": f"{gpu.mean():.5g} ({gpu.std():.3g})",
        "Difference of means, in standard errors": f"{abs(gpu.mean() - cpu.mean()) / error:.2f}",
        "Largest difference of a draw, in sds": f"{abs(gpu - cpu).max() / cpu.std():.1g}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    if case := parser.parse_args().child:
        print(CASES[case]().values.ravel().tolist())
    else:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            print(markdown(pd.DataFrame(pool.map(compared, CASES))))
