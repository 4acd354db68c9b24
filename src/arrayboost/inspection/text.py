"""Text formatting for descriptions and plots. Column names and categories can be any string."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

NAME_WIDTH = 32
_MAX_COMBINING_MARKS = 3
_ELLIPSIS = "..."


def get_display_width(text: str) -> int:
    """Return the number of terminal cells that `text` occupies."""
    n_wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + n_wide - sum(map(_is_combining_mark, text))


def sanitize_text(
    text: str, width: int = NAME_WIDTH, is_renderable: Callable[[str], bool] = lambda _: True
) -> str:
    """Return `text` as one printable line of at most `width` cells.

    Unprintable characters are escaped as in Python. Long text is truncated in the middle, since
    names with a common prefix tend to differ at the end.
    """
    if not text or text != text.strip(" "):
        text = f'"{text}"'
    if len(text) > 8 * width:
        text = text[: 4 * width] + text[-4 * width :]
    tokens, n_marks = [], 0
    for character in text:
        n_marks = n_marks + 1 if _is_combining_mark(character) else 0
        is_printable = character.isprintable() and n_marks <= _MAX_COMBINING_MARKS
        is_literal = is_printable and is_renderable(character)
        tokens.append(character if is_literal else ascii(character)[1:-1])
    if get_display_width(escaped := "".join(tokens)) <= width:
        return escaped
    head = "".join(_take_prefix(tokens, (width - len(_ELLIPSIS) + 1) * 3 // 5))
    tail = _take_prefix(tokens[::-1], width - len(_ELLIPSIS) - get_display_width(head))
    return head + _ELLIPSIS + "".join(reversed(tail))


def format_list(items: Iterable[str], n_items: int, width: int) -> str:
    """Join the items that fit in `width`, and at least one, followed by a count of the rest."""
    shown: list[str] = []
    for item in items:
        max_width = width + (len(" and 1 more") if len(shown) + 1 == n_items else 0)
        if shown and get_display_width(", ".join([*shown, item])) > max_width:
            return f"{', '.join(shown)} and {n_items - len(shown):,} more"
        shown.append(item)
    return ", ".join(shown)


def quote_list_item(text: str) -> str:
    return f'"{text}"' if "," in text else text


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_percent(fraction: float) -> str:
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return "100%" if fraction == 1 else f"{fraction:.1%}"


def _is_combining_mark(character: str) -> bool:
    return unicodedata.category(character) in ("Mn", "Me")


def _take_prefix(tokens: Sequence[str], width: int) -> Sequence[str]:
    return tokens[: sum(total <= width for total in accumulate(map(get_display_width, tokens)))]
