class InferenceError(RuntimeError):
    """A sampler or solver failed, so there is no result to give."""
