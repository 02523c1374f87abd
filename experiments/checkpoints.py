"""Saving each run as it finishes, so that an interrupted sweep can resume."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from induct.data.files import atomic_write


def fingerprint(arrays: Any) -> str:
    """Hash the numbers in a pytree, to tell apart environments and priors that print alike."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.ascontiguousarray(leaf).tobytes())
    return digest.hexdigest()[:16]


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_text())
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise ValueError(
            f"{path} is damaged, so the runs beside it may have any settings. "
            f"Choose another folder, or delete {path.parent} to start again."
        )
    return settings


class Checkpoints:
    """The finished runs of one sweep, each as a list of arrays under a name.

    Args:
        folder: The sweep's folder. Runs go in its subfolder `checkpoints`. If None, nothing is kept.
        settings: All that determines the results, as JSON. The first call writes them to
            `settings.json`, and later calls must match.

    Raises:
        ValueError: If the folder holds a sweep with other settings, or they cannot be read.
    """

    def __init__(self, folder: Path | None, settings: Mapping[str, Any]) -> None:
        self.folder = None if folder is None else folder / "checkpoints"
        if self.folder is None:
            return
        path = self.folder / "settings.json"
        # The round trip turns tuples into lists, as they will be when they are read back.
        wanted = json.loads(json.dumps(settings))
        if not path.exists():
            with atomic_write(path) as scratch:
                scratch.write_text(json.dumps(wanted, indent=1))
        found = _read_settings(path)
        differing = sorted(key for key in {*found, *wanted} if found.get(key) != wanted.get(key))
        if differing:
            raise ValueError(
                f"{folder} holds a sweep with other settings ({', '.join(differing)}; see {path}). "
                "Choose another folder, or delete that one."
            )

    def load(self, name: str, n_arrays: int) -> list[np.ndarray] | None:
        """The `n_arrays` saved under this name, in their order, or None if they are missing or damaged."""
        if self.folder is None or not (path := self.folder / f"{name}.npz").exists():
            return None
        with path.open("rb") as file:
            try:
                with np.load(file) as archive:
                    # Reading an array need not reach the end of its data, where the checksum is tested.
                    if archive.zip.testzip() is not None:
                        return None
                    return [archive[f"arr_{index}"] for index in range(n_arrays)]
            except Exception:
                # zipfile, zlib and NumPy raise many kinds of error, by where the damage is.
                return None

    def save(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        """Save a run. If the process is killed meanwhile, no partial file has its name."""
        if self.folder is not None:
            with atomic_write(self.folder / f"{name}.npz") as scratch:
                np.savez_compressed(scratch, *arrays)
