"""Converting between text and the numbers, booleans and times that it spells."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray, to_host
from arrayboost.data.columns import NUMBER, TEXT, Column, ColumnError, find_missing
from arrayboost.data.text.number_formats import IntervalFormat, NumberFormat
from arrayboost.data.text.time_formats import DATETIME, DURATION, ZONED_DATETIME, TimeFormat

type TextFormat = NumberFormat | IntervalFormat | TimeFormat

IGNORE_PLACEHOLDERS, IGNORE_WORDS, IGNORE_ALL = "placeholders", "words", "all"
"""Which texts that do not match a format are missing values. Words are texts without digits."""

DEFAULT_FORMATS: dict[str, TextFormat] = {
    NUMBER: NumberFormat(),
    "datetime": TimeFormat(DATETIME),
    "zoned datetime": TimeFormat(ZONED_DATETIME),
    "duration": TimeFormat(DURATION),
}
"""By kind, without its unit: the formats for columns that were not text in fit."""

_PLACEHOLDER = re.compile(
    r"[\W_]*(?:n[./]?[ad]|-?nan|nat|null|none|nil|missing|unknown|undefined|blank|empty|error|tbd"
    r"|not (?:available|applicable)|no data|\\n|0000-00-00[ 0:]*"
    r"|#(?:div/0|value|ref|name|num|spill|calc))[\W_]*|[\W_]*",
    re.IGNORECASE,
)
_MAX_PLACEHOLDER_LENGTH = 64
_BOOLEANS = {"true": 1, "false": 0}
_INTEGER = re.compile(r" *[-+]?[0-9]{1,30} *")


def is_placeholder(text: str) -> bool:
    """Whether `text` stands for a missing value when it is among numbers or times."""
    text = text.strip()
    return len(text) <= _MAX_PLACEHOLDER_LENGTH and _PLACEHOLDER.fullmatch(text) is not None


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def spell_value(value: Any) -> str:
    """Return `str(value)`, in which a whole float is spelled as the integer is."""
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def spell_numbers(column: Column) -> Column:
    """Convert a column of numbers to text."""
    distinct, indices = np.unique(to_host(column.values), return_inverse=True)
    indices[to_host(find_missing(column))] = -1
    return Column(TEXT, indices, None, list(map(spell_value, distinct)))


def parse_column(column: Column, text_format: TextFormat, ignored: str) -> Column:
    """Parse a text column. Raise ColumnError for a text that neither matches nor is `ignored`."""
    texts, indices = _drop_unused_texts(column)
    values, is_match = text_format.parse(texts)
    for index in np.flatnonzero(~is_match).tolist() if ignored != IGNORE_ALL else ():
        text = texts[index]
        if not (is_placeholder(text) or (ignored == IGNORE_WORDS and not has_digit(text))):
            raise ColumnError(
                f"holds {text!r}, which cannot be read like the {text_format.kind} values that it "
                "held in fit."
            )
    if text_format.kind == NUMBER:
        return Column(NUMBER, np.append(values, np.nan)[indices])
    missing = np.append(~is_match, True)[indices]
    return Column(text_format.kind, np.append(values, 0)[indices], missing)


def parse_literals(column: Column, ignored: str) -> Column:
    """Parse text where fit had numbers. Booleans are 0 and 1, and integers stay exact."""
    texts, indices = _drop_unused_texts(column)
    texts = [str(_BOOLEANS.get(text.strip().lower(), text)) for text in texts]
    parsed = parse_column(Column(TEXT, indices, None, texts), DEFAULT_FORMATS[NUMBER], ignored)
    missing = np.isnan(parsed.values)
    max_magnitude = np.fmax.reduce(np.abs(parsed.values), initial=0)
    if 2**53 <= max_magnitude < 2**63:
        integers = [int(text) if _INTEGER.fullmatch(text) else 0 for text in texts]
        exact = np.array([*integers, 0], np.int64)[indices]
        if np.all(missing | (exact == parsed.values)):
            return Column(NUMBER, exact, missing)
    return parsed


def index_by_value(texts: Sequence[str], text_format: TextFormat) -> dict[Any, list[str]]:
    """Map each value to those of `texts` that spell it."""
    values, is_match = text_format.parse(texts)
    pairs = list(compress(zip(values.tolist(), texts, strict=True), is_match))
    if text_format.kind == NUMBER:
        pairs = [(int(text) if _INTEGER.fullmatch(text) else value, text) for value, text in pairs]
        words = ((text.strip().lower(), text) for text in compress(texts, ~is_match))
        pairs += [(_BOOLEANS[word], text) for word, text in words if word in _BOOLEANS]
    spellings: dict[Any, list[str]] = {}
    for value, text in pairs:
        spellings.setdefault(value, []).append(text)
    return spellings


def match_spellings(column: Column, spellings: dict[Any, list[str]]) -> Column:
    """Replace numbers or times by their entries in `spellings`. Others become missing."""
    is_present = ~to_host(find_missing(column))
    distinct, inverse = np.unique(to_host(column.values)[is_present], return_inverse=True)
    if distinct.dtype == np.float32:
        distinct = distinct.astype(str).astype(np.float64)
    candidates = [spellings.get(value, ()) for value in distinct.tolist()]
    if ambiguous := next((texts for texts in candidates if len(texts) > 1), None):
        raise ColumnError(
            f"holds {column.kind} values, one of which may be any of its categories "
            f"{list(ambiguous)[:4]}. Read the column as text."
        )
    is_known = np.array(list(map(bool, candidates)), bool)
    indices = np.full(len(is_present), -1)
    indices[is_present] = np.where(is_known[inverse], inverse, -1)
    return Column(TEXT, indices, None, [texts[0] if texts else "" for texts in candidates])


def _drop_unused_texts(column: Column) -> tuple[list[str], HostArray]:
    """Return the texts that some row has, and each row's index among them, or -1."""
    texts: Any = column.texts
    is_used = np.zeros(len(texts) + 1, bool)
    is_used[column.values] = True
    if is_used[:-1].all():
        return texts, column.values
    new_indices = np.cumsum(is_used) - 1
    new_indices[-1] = -1
    return list(compress(texts, is_used)), new_indices[column.values]
