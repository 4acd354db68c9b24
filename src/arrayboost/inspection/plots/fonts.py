"""Labels that matplotlib draws literally, with a fallback font for any character that needs one."""

from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager

from arrayboost.inspection.text import NAME_WIDTH, sanitize_text

_EXCLUDED_FONT_PREFIXES = "cm", "Last Resort", "LastResort", ".", "STIXNonUnicode", "STIXSize"
"""These fonts map characters to unrelated glyphs."""


def sanitize_label(text: str, width: int = NAME_WIDTH) -> str:
    """`sanitize_text`, which also escapes the characters that no installed font has."""
    return sanitize_text(text, width, lambda character: _find_families(character) is not None)


def get_text_properties(*labels: str) -> dict[str, Any]:
    """Return `Text` properties that disable mathtext and TeX, with fonts that cover `labels`."""
    fallbacks = {
        family for character in set("".join(labels)) for family in _find_families(character) or ()
    }
    families = [*mpl.rcParams["font.family"], *sorted(fallbacks)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _find_families(character: str) -> tuple[str, ...] | None:
    """Return the families that `character` needs besides the default, or None if no font has it."""
    if character.isascii():
        return ()
    if ord(character) in _read_code_points(font_manager.findfont(font_manager.FontProperties())):
        return ()
    return _find_fallback_family(character, len(font_manager.fontManager.ttflist))


@cache
def _find_fallback_family(character: str, n_fonts: int) -> tuple[str] | None:
    """`n_fonts` is part of the cache key, so that a font that the user adds later is found."""
    fonts = font_manager.fontManager.ttflist
    families = {font.name for font in fonts if (font.style, font.weight) == ("normal", 400)}
    for family in sorted(families, key=lambda name: ("STIX" in name, "Sans" not in name, name)):
        if not family.startswith(_EXCLUDED_FONT_PREFIXES) and _has_glyph(family, character):
            return (family,)
    return None


def _has_glyph(family: str, character: str) -> bool:
    try:
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    except (OSError, RuntimeError):
        return False


@cache
def _read_code_points(font_path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(font_path).get_charmap())
