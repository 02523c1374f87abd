"""Jobs on a Dask cluster, which gives those of a lost worker to the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

CONNECT_SECONDS = 15


def on_cluster(
    address: str, work: Callable[[Any], Any], jobs: Sequence[Any]
) -> Iterator[tuple[Any, Any]]:
    """Each job with its result, as they finish."""
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise ValueError(
            "A scheduler needs Dask. Install this package with its extra: [dask]."
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from None
    with client:
        job_of = {client.submit(work, job, pure=False): job for job in jobs}
        for future in as_completed(job_of, loop=client.loop):
            yield job_of[future], future.result()
