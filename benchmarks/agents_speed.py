"""CPU seconds after compiling, on one core, beside the NumPy baseline.

    python benchmarks/agents_speed.py [--steps 1000000] [ENV ...]

Ours always runs the whole protocol. The baseline is cut short where it is slow, and its time is
scaled by the number of replans, which dominate it and cost it the same early and late. That leaves
out most of its time spent stepping, so the ratios err low.
"""

import argparse
import math
import os
import time

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import baseline

import induct as ii

ENVIRONMENTS = ["nchain", "lavalake", "maze", "random:17", "random:61", "random:150"]
BASELINE_SECONDS = 6


def cpu_seconds(work, *arguments, **options):
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def baseline_table(env):
    return [
        [[slot for slot in zip(*pair, strict=True) if slot[0]] for pair in zip(*state, strict=True)]
        for state in zip(
            env.probability.tolist(), env.next_state.tolist(), env.reward.tolist(), strict=True
        )
    ]


def baseline_seconds(env, agent, steps):
    table, planner = baseline_table(env), baseline.AGENTS[agent]
    affordable = BASELINE_SECONDS / (cpu_seconds(baseline.run, table, planner, 6, 0) / 3)
    timed = min(steps, int(max(affordable, 5) ** 2 / 2))
    return cpu_seconds(baseline.run, table, planner, timed, 0) * math.sqrt(steps / timed)


def our_seconds(env, agent, steps, prior):
    seeds = 8 if len(env.states) < 20 else 1
    options = {"seeds": seeds, "prior": prior, "progress": False}
    ii.run(env, agent, steps=3, **options)
    return cpu_seconds(ii.run, env, agent, steps=steps, **options) / seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("environments", nargs="*", default=ENVIRONMENTS)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--agent", action="append")
    options = parser.parse_args()
    print("| Environment | Agent | Baseline, s | induct, s | Ratio |\n|---|---|---|---|---|")
    for name in options.environments:
        env = ii.environment(name)
        for agent in options.agent or baseline.AGENTS:
            theirs = baseline_seconds(env, agent, options.steps)
            ours = our_seconds(env, agent, options.steps, "paper")
            print(
                f"| {name} | {agent} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
