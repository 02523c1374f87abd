"""Labels in files that people open and edit in a spreadsheet.

A spreadsheet runs =A1 and converts 007, and spaces around a cell are usually stray. So we write
such labels with apostrophes, as '=A1, '007 and ' a', and take those off when reading.
"""

import re
from collections.abc import Sequence

from induct.data.labels import composed, is_integer

# A spreadsheet rounds numbers of more digits than this.
MAX_SPREADSHEET_DIGITS = 15
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_REWRITTEN = re.compile(
    r"(?is)\s*[=+\-@].*|[\t\r].*|true|false|(?=.*\d)[\d\s.,/:%$()e+\-]+"
    r"|(\d+[-/ ])?(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)[-/ ]?\d*(?<=\d)"
)


# Both tests look past apostrophes, so that a label which looks protected is protected again.
def _has_outer_spaces(text: str) -> bool:
    bare = text.strip("'")
    return bare != bare.strip()


def _would_be_rewritten(text: str) -> bool:
    bare = text.lstrip("'")
    is_short_integer = is_integer(bare) and len(bare) <= MAX_SPREADSHEET_DIGITS
    return not is_short_integer and _REWRITTEN.fullmatch(bare) is not None


def protect(text: str) -> str:
    """The label as a cell that stays text in a spreadsheet, and keeps its spaces."""
    if _has_outer_spaces(text):
        return f"'{text}'"
    return f"'{text}" if _would_be_rewritten(text) else text


def unprotect(text: str) -> str:
    """The inverse of `protect`."""
    if not text.startswith("'"):
        return text
    if text.endswith("'") and _has_outer_spaces(text):
        return text[1:-1]
    return text[1:] if _would_be_rewritten(text) else text


def tidy_cells(texts: Sequence[str]) -> list[str]:
    """The distinct cells of a column without stray spaces, and with their accents composed.

    Spaces are kept in cells of one width that differ by them, such as the boards of a game.
    """
    stripped = [text.strip() for text in texts]
    spaces_matter = len(set(stripped)) < len(texts) and len(set(map(len, texts))) == 1
    return [composed(text) for text in (texts if spaces_matter else stripped)]
