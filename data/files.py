"""Writing files: whole or not at all, and never over an input."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from induct.data.labels import text_of
from induct.data.tables import protect


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A scratch file beside `path`, which takes its place if the block ends without an error."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file, so it cannot be written.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def require_no_overwrite(
    outputs: Iterable[str | os.PathLike], inputs: Iterable[str | os.PathLike]
) -> None:
    """Raise `ValueError` if an output is one of the inputs, under any name or link."""
    existing = [source for source in inputs if os.path.exists(source)]
    for output in filter(os.path.exists, outputs):
        if any(os.path.samefile(output, source) for source in existing):
            raise ValueError(
                f"{output} is an input, and would be overwritten. Write the output elsewhere."
            )


def write_csv(frame: pd.DataFrame, path: str | os.PathLike) -> None:
    """Writes a table whose labels stay text in a spreadsheet, and which our reader restores."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    safe = {
        name: texts[name].astype("category").cat.rename_categories(lambda x: protect(text_of(x)))
        for name in texts
    }
    # Excel needs a byte-order mark to read UTF-8; other programs are happier without one.
    plain = all(text.isascii() for column in safe.values() for text in column.cat.categories)
    with atomic_write(Path(path)) as scratch:
        frame.assign(**safe).to_csv(
            scratch, index=False, encoding="utf-8" if plain else "utf-8-sig"
        )


def save_figure(figure: Any, path: Path) -> None:
    with atomic_write(path) as scratch:
        figure.savefig(scratch, dpi=130, format=path.suffix[1:] or "png")
