"""Jobs on a Dask cluster, which gives those of a lost worker to the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

# How long a wrong address, or a scheduler that is still starting, is waited for.
CONNECT_SECONDS = 15


def on_cluster(
    address: str, work: Callable[[Any], Any], jobs: Sequence[Any]
) -> Iterator[tuple[Any, Any]]:
    """Run `work(job)` for each job on a cluster, and yield each job with its result as it finishes.

    Raises:
        ValueError: If Dask is not installed.
        ConnectionError: If no scheduler answers at `address`.
    """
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
