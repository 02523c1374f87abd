"""Speed, as ratios to the NumPy baseline in the same run, and the waits of the public calls.

    python benchmarks/speed.py [agents] [default] [values] [cores] [waits] [calls] [scale]

`agents`, `default` and `values` are CPU seconds on one core after compiling. Our agents always run
the whole protocol of 10^6 steps. Where the baseline is slow it is cut short, and its time is scaled
by the number of replans, which cost it the same early and late. That leaves out most of its time
spent stepping, so those ratios err low.
"""

import argparse
import math
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from calls import calls
from oracles import baseline
from studies import markdown

import induct as ii

STEPS = 10**6
BASELINE_SECONDS = 4
ENVIRONMENTS = ("nchain", "lavalake", "maze", "random:29", "random:140")


def seconds(work, *arguments, clock=time.process_time, **options):
    started = clock()
    work(*arguments, **options)
    return clock() - started


def waited(work, *arguments, **options):
    return seconds(work, *arguments, clock=time.perf_counter, **options)


def baseline_seconds(env, agent):
    columns = (env.probability.tolist(), env.next_state.tolist(), env.reward.tolist())
    table = [
        [[slot for slot in zip(*pair, strict=True) if slot[0]] for pair in zip(*state, strict=True)]
        for state in zip(*columns, strict=True)
    ]
    planner = baseline.AGENTS[agent]
    replans = BASELINE_SECONDS / (seconds(baseline.run, table, planner, 3, 0) / 2)
    steps = min(STEPS, int(max(replans, 5) ** 2 / 2))
    return seconds(baseline.run, table, planner, steps, 0) * math.sqrt(STEPS / steps)


def our_seconds(env, agent, prior):
    options = {"seeds": 8 if len(env.states) < 10 else 1, "prior": prior, "progress": False}
    ii.run(env, agent, steps=3, **options)
    return seconds(ii.run, env, agent, steps=STEPS, **options) / options["seeds"]


def against(theirs, ours):
    return {
        "Baseline, s": f"{theirs:.3g}",
        "induct, s": f"{ours:.3g}",
        "Ratio": f"{theirs / ours:.1f}",
    }


def agents():
    for name in ENVIRONMENTS:
        env = ii.environment(name)
        for agent in baseline.AGENTS:
            yield {"Task": name, "Agent": agent} | against(
                baseline_seconds(env, agent), our_seconds(env, agent, "paper")
            )


def default():
    for name in ("nchain", "maze"):
        env = ii.environment(name)
        yield {"Task": name} | against(baseline_seconds(env, "psrl"), our_seconds(env, "bbi", None))


def values():
    import jax
    import jax.numpy as jnp
    import numpyro.distributions as dist

    @jax.jit
    def stock(key, counts, reward):
        chain = dist.Dirichlet(counts + 0.5).sample(key)
        return jnp.linalg.solve(jnp.eye(len(counts)) - 0.99 * chain, reward)

    for n_states, draws in ((100, 1000), (700, 200)):
        log = ii.simulate(f"random:{n_states}", steps=200 * n_states)
        policy, reference = np.zeros(len(log.states), int), baseline.Belief(len(log.states), 3)
        reference.update(log.state, log.action, log.reward, log.next_state)
        theirs = (
            seconds(
                baseline.value_draws, reference, policy, 0.99, draws // 4, np.random.default_rng(0)
            )
            * 4
        )
        belief, options = ii.fit(log, "paper"), {"discount": 0.99, "q": False, "progress": False}
        ii.evaluate(belief, policy, draws=4, **options)
        ours = seconds(ii.evaluate, belief, policy, draws=draws, **options)
        arguments = (jax.random.key(0), reference.counts[:, 0], reference.sums[:, 0])
        stock(*arguments).block_until_ready()
        numpyro = (
            min(seconds(lambda a=arguments: stock(*a).block_until_ready()) for _ in range(3))
            * draws
        )
        yield (
            {"States": n_states, "Draws": draws}
            | against(theirs, ours)
            | {"Ratio to stock NumPyro": f"{numpyro / ours:.0f}"}
        )


def one_sweep():
    ii.run("lavalake", "psrl", prior="paper", steps=3)
    print(waited(ii.run, "lavalake", "psrl", prior="paper", steps=STEPS, seeds=8, progress=False))


def cores():
    one, two = (float(child("one_sweep", n)) for n in (1, 2))
    yield {"One core, s": f"{one:.2f}", "Two cores, s": f"{two:.2f}", "Ratio": f"{one / two:.2f}"}


def waits():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "compiled"))}

        def call(*words):
            subprocess.run(
                [sys.executable, *words],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )

        def programs():
            return len(list(Path(folder).glob("compiled/*")))

        for command in (
            "-c 'import numpyro'",
            "-m induct --help",
            "-m induct simulate lavalake-5x7 --steps 10000 --out log.csv",
            "-m induct evaluate log.csv --discount 0.99",
            "-m induct evaluate log.csv --discount 0.99 --prior paper",
            "-m induct plan log.csv --discount 0.99",
            "-m induct run nchain --steps 100000 --seeds 8",
        ):
            words = shlex.split(command)
            first, before = waited(call, *words), programs()
            second = waited(call, *words)
            shown = " ".join(words[1:])
            yield {
                "Command": f"`{shown}`",
                "First, s": f"{first:.2f}",
                "Second, s": f"{second:.2f}",
                "Compiled again": programs() - before,
            }


def write_log(rows, path):
    log = ii.simulate(ii.environments.random_mdp(rows // 50, 4), steps=rows)
    log.to_frame().to_csv(path, index=False)


def one_log():
    rows = int(os.environ["ROWS"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        # In another process, so that the simulation does not count in the peak memory.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_log, rows, path).result()
        started = time.perf_counter()
        belief = ii.fit(path)
    times = [time.perf_counter() - started]
    times += [
        waited(call, belief, discount=0.99, progress=False) for call in (ii.evaluate, ii.plan)
    ]
    print(*times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def scale():
    for rows in (500_000, 5_000_000):
        os.environ["ROWS"] = str(rows)
        figures = (f"{float(figure):.1f}" for figure in child("one_log").split())
        names = ("read_log and fit, s", "evaluate, s", "plan, s", "Peak memory, GB")
        yield {"States": f"{rows // 50:,}", "Rows": f"{rows:,}"} | dict(
            zip(names, figures, strict=True)
        )


def child(task, n_cores=None):
    """JAX sizes its thread pool once, so each count of cores needs a process of its own."""
    allowed = sorted(os.sched_getaffinity(0))[:n_cores]
    return subprocess.run(
        [sys.executable, __file__, "--child", task],
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


STUDIES = {agents: 1, default: 1, values: 1, cores: None, waits: None, calls: None, scale: None}


def main():
    by_name = {study.__name__: study for study in (*STUDIES, one_sweep, one_log)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=[study.__name__ for study in STUDIES])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        if rows := by_name[options.child]():
            print(markdown(pd.DataFrame(rows)))
        return
    for name in options.studies:
        print(f"\n{name}\n\n{child(name, STUDIES[by_name[name]])}", flush=True)


if __name__ == "__main__":
    main()
