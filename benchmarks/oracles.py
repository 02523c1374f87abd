"""Stands for the package `tests/oracles`, so that a benchmark imports from it as a test does."""

from pathlib import Path

# Python looks for a module's submodules in its `__path__`.
__path__ = [str(Path(__file__).resolve().parents[1] / "tests" / "oracles")]
