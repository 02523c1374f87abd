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
    pass


def in_float64() -> bool:
    """JAX's setting, which is local to a thread."""
    return jax.dtypes.canonicalize_dtype(float).itemsize == 8


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def in_threads(
    work: Callable[[Job, Progress], Result], jobs: Iterable[Job], on_progress: Progress
) -> list[Result]:
    """`work(job, report)` of each job. After an error or Ctrl-C, the others stop at their next report."""
    x64 = in_float64()
    stop = Event()
    errors: list[Exception] = []

    def report(amount: int) -> None:
        if stop.is_set():
            raise _Cancelled
        on_progress(amount)

    def guarded(job: Job) -> Result:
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
            return list(pool.map(guarded, jobs))
        except _Cancelled:
            raise errors[0] from None
        finally:
            stop.set()
