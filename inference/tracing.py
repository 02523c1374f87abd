"""Running NumPyro models safely while other threads do the same.

NumPyro keeps its active handlers in one list for the whole process. If two threads run models at
once, each one's `sample` calls reach the other's handlers. So all code that runs a model holds
`HANDLER_LOCK`. Under `jax.jit` a model runs only while it is traced, so compiled programs still
run in parallel.
"""

from collections.abc import Callable
from threading import RLock
from typing import Any

import numpyro.distributions as dist
from numpyro import handlers

# Hold it around the model alone. A thread that held it while waiting for a jitted function of
# ours could wait for ever on another thread that is tracing that function.
HANDLER_LOCK = RLock()

Site = dict[str, Any]
Sites = dict[str, Site]


def trace_model(model: Callable[..., Any], *arguments: Any) -> Sites:
    """Run a NumPyro model under the lock, and return its sites by name."""
    with HANDLER_LOCK:
        return handlers.trace(model).get_trace(*arguments)


def base_distribution(distribution: Any) -> Any:
    """A site's distribution without the wrappers that `expand`, `to_event` and plates put on it."""
    while isinstance(distribution, dist.Independent | dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution
