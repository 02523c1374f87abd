"""Finding installed fonts for the characters that a figure's own font lacks, such as Chinese."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from induct.data import validation

# Matplotlib's font of placeholder boxes, which claims to have every character.
PLACEHOLDER_FONT = "Last Resort"

# Saving a figure draws it more than once.
_warned: WeakSet[Figure] = WeakSet()


@contextmanager
def fallback_fonts(figure: Figure) -> Iterator[None]:
    """Add to the figure's texts the font families that they need, for a block that draws them.

    If no installed font has some character, the figure warns once, and matplotlib's own warning for
    each character is silenced.
    """
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    missing: set[str] = set()
    for text in texts:
        font = font_manager.findfont(text.get_fontproperties())
        characters = set(filter(str.isprintable, text.get_text()))
        missing |= characters - _characters_in(font, characters)
    families, unavailable = _choose_families(missing)
    for text in texts:
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families])))
    if not unavailable:
        yield
        return
    if figure not in _warned:
        _warned.add(figure)
        warnings.warn(
            f"No installed font has the characters {validation.listing(sorted(unavailable))}, so the "
            "plot shows boxes. Install one that does, such as a Noto font, then delete matplotlib's "
            f"list of fonts in {matplotlib.get_cachedir()} and restart Python.",
            stacklevel=1,
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def _choose_families(characters: set[str]) -> tuple[list[str], set[str]]:
    """Installed families that have these characters, the fullest first, and the characters left over."""
    if not characters:
        return [], set()
    # Of a family's files, the last in this order is the one nearest to upright and regular.
    fonts = sorted(font_manager.fontManager.ttflist, key=_distance_from_regular, reverse=True)
    files = {font.name: font.fname for font in fonts if not font.name.startswith(PLACEHOLDER_FONT)}
    found = {family: _characters_in(file, characters) for family, file in files.items()}
    families, left = [], set(characters)
    for family in sorted(found, key=lambda family: (-len(found[family]), family)):
        if found[family] & left:
            families.append(family)
            left -= found[family]
    return families, left


def _distance_from_regular(font: font_manager.FontEntry) -> tuple[bool, float]:
    weight = font_manager.fontManager.score_weight("normal", font.weight)
    return font.style != "normal", weight


def _characters_in(file: str, characters: set[str]) -> set[str]:
    """Those of the characters that a font file has."""
    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):
        # Matplotlib's list of fonts outlives a font that is removed.
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}
