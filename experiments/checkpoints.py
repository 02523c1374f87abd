"""The finished jobs of a sweep, kept in a folder so that it can be taken up again."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from induct.data.files import atomic_write


def fingerprint(arrays: Any) -> str:
    """Tells apart tables and priors that print alike."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(leaf).tobytes())
    return digest.hexdigest()[:16]


class Checkpoints:
    """With no folder, nothing is kept."""

    def __init__(self, folder: Path | None, settings: Mapping[str, Any]) -> None:
        self.folder = folder and folder / "checkpoints"
        if self.folder is None:
            return
        record, wanted = self.folder / "settings.json", json.loads(json.dumps(settings))
        if not record.exists():
            with atomic_write(record) as scratch:
                scratch.write_text(json.dumps(wanted, indent=1))
        found = json.loads(record.read_text())
        if differing := sorted(
            key for key in {*found, *wanted} if found.get(key) != wanted.get(key)
        ):
            raise ValueError(
                f"{folder} holds a sweep with other settings ({', '.join(differing)}; see {record}). "
                "Choose another folder, or delete that one."
            )

    def load(self, name: str) -> list[np.ndarray] | None:
        if self.folder is None or not (path := self.folder / f"{name}.npz").exists():
            return None
        with np.load(path) as arrays:
            return list(arrays.values())

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        if self.folder is not None:
            with atomic_write(self.folder / f"{name}.npz") as scratch:
                np.savez_compressed(scratch, *arrays)
