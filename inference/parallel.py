"""Independent jobs on all cores. Threads suffice: compiled JAX code releases the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

import jax

from induct.inference.progress import Progress

Job = TypeVar("Job")
Result = TypeVar("Result")


class _Cancelled(Exception):
    """Ends a job because another has failed, or the user has interrupted."""


def in_float64() -> bool:
    """Whether JAX computes in float64. The setting is local to the calling thread."""
    return jax.dtypes.canonicalize_dtype(float).itemsize == 8


def on_cpu() -> bool:
    """Whether JAX runs on the CPU, and not on an accelerator."""
    return jax.default_backend() == "cpu"


def cores() -> int:
    """The number of cores that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def in_threads(
    work: Callable[[Job, Progress], Result], jobs: Iterable[Job], on_progress: Progress
) -> list[Result]:
    """Run `work(job, report)` for every job, on one thread for each core, in the caller's precision.

    After an error or Ctrl-C, the other jobs stop at their next call of `report`. So a long job
    should call it often, with 0 if it has finished nothing.

    Args:
        work: Does one job, and calls `report` with the amount that it has newly finished.
        jobs: The jobs.
        on_progress: Gets every amount that is reported, from the job's own thread.

    Returns:
        The results, in the order of the jobs.
    """
    x64 = in_float64()
    stop = Event()
    errors: list[Exception] = []

    def report(amount: int) -> None:
        if stop.is_set():
            raise _Cancelled
        on_progress(amount)

    def run_job(job: Job) -> Result:
        try:
            report(0)
            with jax.enable_x64(x64):
                return work(job, report)
        except Exception as error:
            errors.append(error)
            stop.set()
            raise

    with ThreadPoolExecutor(cores()) as pool:
        try:
            return list(pool.map(run_job, jobs))
        except _Cancelled:
            raise errors[0] from None
        finally:
            stop.set()
