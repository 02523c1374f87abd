"""Reporting progress on long work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

from tqdm import tqdm

# Called with the amount of work done since the last call.
Progress = Callable[[int], Any]
# Shorter work shows no bar.
DELAY_SECONDS = 3


def no_progress(amount: int) -> None:
    """A `Progress` that reports to nobody."""


def _someone_is_watching() -> bool:
    """True in a terminal or a Jupyter kernel, and false if standard error is a pipe or a file."""
    # A kernel's stream is no terminal, but the notebook redraws the bar's line as a terminal would.
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress_bar(total: int, unit: str, show: bool) -> Iterator[Progress]:
    """Show a bar on standard error, and yield the function that advances it from any thread.

    Args:
        total: The amount of work.
        unit: What is counted, such as " draws".
        show: False shows no bar. Neither does a pipe or a log file get one.
    """
    lock = Lock()
    bar = tqdm(
        total=total,
        unit=unit,
        unit_scale=True,
        delay=DELAY_SECONDS,
        mininterval=1,
        leave=False,
        disable=not (show and _someone_is_watching()),
    )

    def advance(amount: int) -> None:
        if amount:
            with lock:
                bar.update(amount)

    with bar:
        yield advance
