"""A progress bar that appears only when the work is long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from tqdm import tqdm


@contextmanager
def progress_bar(total: int, unit: str, show: bool) -> Iterator[Callable[[int], None]]:
    lock = Lock()
    bar = tqdm(
        total=total,
        unit=unit,
        unit_scale=True,
        delay=3,
        mininterval=1,
        leave=False,
        disable=not show,
    )

    def advance(amount: int) -> None:
        if amount:
            with lock:
                bar.update(amount)

    with bar:
        yield advance
