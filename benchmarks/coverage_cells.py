"""The cells of `interval_coverage.py`: a task, and the size of its simulated logs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from oracles import tasks

import induct as ii


class Cell(NamedTuple):
    """`task` takes the log's seed. `start` is a state, or None for the log's first states."""

    task: Callable[[int], tasks.Task]
    episodes: int = 1
    length: int | None = None
    start: int | None = None
    is_short: bool = False
    is_held_out: bool = False


def half_optimal(env, **options):
    """Logged by a policy that is half optimal and half uniform, at discount 0.99."""
    uniform = np.full(env.allowed.shape, 1 / len(env.actions))
    task = tasks.of_environment(env, uniform, 0.99, **options)
    return replace(task, logging=(uniform + task.good) / 2)


@cache
def built_in(name):
    return half_optimal(ii.environment(name))


def random_task(seed):
    return half_optimal(ii.environments.random_mdp(seed=seed), noise=tasks.normal_noise(1))


@cache
def sepsis():
    env = ii.environment("icu-sepsis")
    return tasks.of_environment(env, ii.environments.clinicians(), 1, least_share=0.15)


def fixed(make, *arguments):
    task = cache(partial(make, *arguments))
    return lambda seed: task()


def one_run(task, steps):
    start = int(task(0).start.argmax())
    return Cell(task, length=steps, start=start, is_short=steps <= 200)


def cells():
    one_run_tasks = {name: fixed(built_in, name) for name in ("nchain", "riverswim", "lavalake")}
    one_run_tasks["random"] = random_task
    held_out = partial(Cell, is_held_out=True)
    return {
        **{
            f"{name}/{steps}": one_run(task, steps)
            for name, task in one_run_tasks.items()
            for steps in (200, 20_000)
        },
        "random/1000": one_run(random_task, 1000),
        "field/1500": Cell(fixed(tasks.field), 1500),
        "trial/600": Cell(fixed(tasks.trial), 600),
        "quiet-action/120": one_run(fixed(tasks.unequal_actions, (1, 0), (0.1, 3)), 120),
        "penalty/900": one_run(fixed(tasks.unequal_actions, (1, 2, -1e4), 0.1), 900),
        "rare-noisy/3000": one_run(
            fixed(tasks.unequal_actions, (1, 0), (0.1, 100), (0.99, 0.01)), 3000
        ),
        "nearly-sure/100": Cell(fixed(tasks.nearly_sure), 100),
        "two-groups/20": Cell(fixed(tasks.two_groups), 20, start=0),
        "inventory/200": held_out(fixed(tasks.inventory), 1, 200, start=5, is_short=True),
        "inventory/3000": held_out(fixed(tasks.inventory), 1, 3000, start=5),
        "maintenance/20": held_out(fixed(tasks.maintenance), 20),
        "customers/1000": held_out(fixed(tasks.customers), 1000),
        "tutoring/200": held_out(fixed(tasks.tutoring), 200),
        "queue/10": held_out(fixed(tasks.queue), 10),
        "icu-sepsis/1000": Cell(fixed(sepsis), 1000),
        "icu-sepsis/10000": Cell(fixed(sepsis), 10_000),
    }
