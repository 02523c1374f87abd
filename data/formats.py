"""What a file's name says of its format and its compression."""

import bz2
import gzip
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

_TABLE_FORMATS = {
    "CSV": (".csv",),
    "TSV": (".tsv", ".tab"),
    "Parquet": (".parquet", ".pq"),
    "Feather": (".feather", ".arrow", ".ipc"),
    "JSON lines": (".jsonl", ".ndjson"),
    "JSON": (".json",),
    "xlsx": (".xlsx",),
    "another kind of workbook": (".xls", ".xlsm", ".xlsb", ".ods"),
    "NumPy arrays": (".npz",),
}
_OTHER_FORMATS = {
    "netCDF": (".nc", ".nc4", ".netcdf"),
    "HTML": (".html", ".htm"),
    "PDF": (".pdf",),
    "PNG": (".png",),
    "SVG": (".svg",),
    "JPEG": (".jpg", ".jpeg"),
    "Markdown": (".md",),
    "Word": (".docx", ".doc"),
    "TOML": (".toml",),
    "a NumPy array": (".npy",),
    "a pickle": (".pkl", ".pickle"),
    "R data": (".rds", ".rdata"),
    "an archive of another kind": (".tar", ".tgz", ".7z", ".zst"),
}
_FORMAT_OF_SUFFIX = {
    suffix: name
    for name, suffixes in (_TABLE_FORMATS | _OTHER_FORMATS).items()
    for suffix in suffixes
}
_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
COMPRESSIONS = (*_CODECS, ".zip")
# What the decompressors raise for bad data; `RuntimeError` is for an archive with a password.
_DAMAGED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# The endings by which a text is known to be the name of a table's file.
TABLE_SUFFIXES = (".txt", *(s for group in _TABLE_FORMATS.values() for s in group), *COMPRESSIONS)


def expanded(path: str | os.PathLike) -> Path:
    """The path with the user's home folder for a leading `~`."""
    return Path(os.path.expanduser(path))


def compression_of(path: PurePath) -> str | None:
    """The suffix of the file's compression, if it has one."""
    return path.suffix.lower() if path.suffix.lower() in COMPRESSIONS else None


def format_of(path: PurePath) -> str | None:
    """The name of the format inside any compression, or None if the suffix is unknown."""
    inner = PurePath(path.stem) if compression_of(path) else path
    return _FORMAT_OF_SUFFIX.get(inner.suffix.lower())


def read_bytes(path: Path) -> tuple[bytes, str | None]:
    """The file's content, decompressed, and the name of its format."""
    compression = compression_of(path)
    if compression is None:
        return path.read_bytes(), format_of(path)
    with path.open("rb") as file:
        try:
            if compression == ".zip":
                return _only_member(path)
            return _CODECS[compression].open(file).read(), format_of(path)
        except _DAMAGED as error:
            raise ValueError(
                f"{path} is not a {compression} file, or is damaged: {error}"
            ) from None


def _only_member(path: Path) -> tuple[bytes, str | None]:
    with zipfile.ZipFile(path) as archive:
        # macOS adds hidden files to an archive.
        members = [
            member.filename
            for member in archive.infolist()
            if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise ValueError(
                f"{path} holds {len(members)} files, and not one: {', '.join(members[:8])}. "
                "Unpack it, and name the file of the table."
            )
        return archive.read(members[0]), format_of(PurePath(members[0]))


@contextmanager
def open_output(scratch: Path, final: PurePath) -> Iterator[Any]:
    """A binary stream into `scratch`, compressed as the name of `final` says."""
    compression = compression_of(final)
    with scratch.open("wb") as file:
        if compression is None:
            yield file
        elif compression == ".zip":
            name = final.stem if format_of(final) else f"{final.stem}.csv"
            with (
                zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
                archive.open(name, "w", force_zip64=True) as member,
            ):
                yield member
        else:
            # A gzip file records a name, which some programs unpack it to.
            is_gzip = compression == ".gz"
            with (
                gzip.GzipFile(final.stem, "wb", fileobj=file)
                if is_gzip
                else _CODECS[compression].open(file, "wb")
            ) as stream:
                yield stream
