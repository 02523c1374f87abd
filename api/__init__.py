"""Bayesian reinforcement learning on discrete MDPs, by Inferential Induction."""

import lazy_loader

__version__ = "0.1.0"

# The exports are listed in `__init__.pyi`. They load on first use, so that `induct --help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
