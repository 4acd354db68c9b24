"""Inference of the format of a text column from its distinct values."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, filterfalse

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.columns import ColumnError
from arrayboost.data.text.number_formats import (
    MULTIPLIERS,
    IntervalFormat,
    NumberFormat,
    match_texts,
)
from arrayboost.data.text.parsing import TextFormat, has_digit, is_placeholder
from arrayboost.data.text.time_formats import (
    DATE_ORDERS,
    DATETIME,
    DURATION,
    ZONED_DATETIME,
    TimeFormat,
)

MAX_LABEL_COUNT = 16
"""Up to this many distinct values work well as categories, so their formats may differ."""
MAX_OUTLIER_FRACTION = 0.05
"""A column is inconsistent if a larger fraction of its distinct values has a second format."""
REMEDY = "Convert the column, or list it in categorical_features if its values are labels."

_SAMPLE_SIZE = 256
_MIN_VALUES_TO_INFER_SEPARATOR = 20
_SYMBOLS = "$€£¥₹₩₽₺₪₫฿₱₦¢"
_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|RUB|KRW|"
    "SGD|HKD|AED|TRY|IDR|Rs|Rp|kr|zł|Kč"
)
_UNITS = (
    "%|‰|k|m|b|bn|mn|mg|g|kg|t|lb|oz|mm|cm|km|in|ft|yd|mi|mile|ml|cl|l|gal|s|ms|sec|second|min|"
    "minute|h|hr|hour|day|week|month|year|yr|kb|mb|gb|tb|w|kw|mw|wh|kwh|mwh|hz|khz|mhz|ghz|°|°c|"
    "°f|mph|km/h|kmh|kmpl|km/kg|m2|m²|sqm|sqft|sq ft|acre|ha|cc|hp|bhp|lac|lakh|cr|crore|million"
)
_CURRENCY = f"[A-Z]{{0,3}}[{_SYMBOLS}]|(?:{_CODES})[.]?"
KNOWN_AFFIX = re.compile(f"{_CURRENCY}|(?:{_UNITS})s?", re.IGNORECASE)
_SIGNS = r"[-+(\s\N{MINUS SIGN}]{0,30}"
_QUANTITY = re.compile(
    rf"{_SIGNS}(?:({_CURRENCY}){_SIGNS})?[.,]?[0-9]++"
    r"(?:[.,'\s\N{RIGHT SINGLE QUOTATION MARK}][0-9]++)*+(?:[eE][-+]?[0-9]++)?+[.]?\)?\s*+"
    rf"((?:[^\W\d_]|[%‰°/\"{_SYMBOLS}])(?:[ ./]{{0,2}}(?:[^\W\d_]|[{_SYMBOLS}])){{0,15}}[.23]?)?"
    r"[-)]?\s*"
)
_IP_ADDRESS = re.compile(r"\.".join(["(?:1?[0-9]{1,2}|2[0-5][0-9])"] * 4))
_ZERO = re.compile(r"[-+ ]*0[0.,]* *")


def infer_format(categories: Sequence[str]) -> TextFormat | None:
    """Return the format of most `categories`, which are sorted and distinct, placeholders aside.

    Raise ColumnError if two formats fit and would order the values differently.
    """
    sample = list(filterfalse(is_placeholder, categories[:: 1 + len(categories) // _SAMPLE_SIZE]))

    def is_common(*regexes: re.Pattern[str]) -> bool:
        is_match = np.any([match_texts(regex, sample) for regex in regexes], axis=0)
        return bool(2 * np.count_nonzero(is_match) >= len(sample))

    if not any(map(has_digit, sample)) or is_common(_IP_ADDRESS):
        return None
    texts = list(categories)
    if is_common(*(TimeFormat(ZONED_DATETIME, order).regex for order in DATE_ORDERS)):
        return _infer_date_format(texts)
    for text_format in (TimeFormat(DURATION), IntervalFormat()):
        if is_common(text_format.regex):
            return text_format
    return _infer_number_format(texts) if is_common(_QUANTITY) else None


def _reject_matches(text_format: TextFormat, texts: list[str]) -> list[str]:
    return list(compress(texts, ~match_texts(text_format.regex, texts)))


def _find_reordered(first: HostArray, second: HostArray) -> int | None:
    """Return the index of a value that two parses of the same texts rank differently, if any."""
    ranks = [np.unique(values, return_inverse=True)[1] for values in (first, second)]
    indices = np.flatnonzero(ranks[0] != ranks[1])
    return int(indices[np.argmax(first[indices] != second[indices])]) if len(indices) else None


def _infer_date_format(texts: list[str]) -> TimeFormat:
    remaining = _reject_matches(TimeFormat(), texts)
    orders = list(DATE_ORDERS)
    unmatched = {n: _reject_matches(TimeFormat(ZONED_DATETIME, n), remaining) for n in orders}
    order = min(orders, key=lambda name: len(unmatched[name]))
    if order:
        if conflicts := set(unmatched[order]) - set(unmatched[_swap_day_and_month(order)]):
            raise ColumnError(
                f"mixes dates that have the day first with dates that have the month first, such "
                f"as {min(conflicts)!r}. {REMEDY}"
            )
        candidates = [name for name in orders if unmatched[name] == unmatched[order]]
        dates = sorted(set(texts) - set(unmatched[order]))
        order = _choose_date_order(candidates, dates) if len(candidates) > 1 else order
    has_zones = len(_reject_matches(TimeFormat(DATETIME, order), remaining)) > len(unmatched[order])
    return TimeFormat(ZONED_DATETIME if has_zones else DATETIME, order)


def _swap_day_and_month(order: str) -> str:
    return {"day first": "month first", "month first": "day first"}.get(order, order)


def _choose_date_order(orders: list[str], dates: list[str]) -> str:
    """Choose among `orders`, each of which parses all of `dates`."""
    values = {order: TimeFormat(ZONED_DATETIME, order).parse(dates)[0] for order in orders}
    # A two-digit year is rarely first. Days taken for years would spread the dates over decades.
    if "year first" in values and np.ptp(values["year first"]) >= np.ptp(values[orders[0]]):
        del values["year first"]
    first, *others = values
    for other in others:
        if (index := _find_reordered(values[first], values[other])) is not None:
            raise ColumnError(
                f"has ambiguous dates, such as {dates[index]!r}, which may have the {first} or "
                f"the {other}. {REMEDY}"
            )

    def count_days_of_month(order: str) -> int:
        days = values[order].astype("M8[us]").astype("M8[D]")
        return len(np.unique(days - days.astype("M8[M]")))

    # Monthly dates share their day.
    return min(values, key=count_days_of_month)


def _infer_number_format(texts: list[str]) -> NumberFormat | None:
    if (affixes := _infer_affixes(texts)) is None:
        return None
    point, comma = NumberFormat(".", *affixes), NumberFormat(",", *affixes)
    is_point, is_comma = match_texts(point.regex, texts), match_texts(comma.regex, texts)
    only_point = list(compress(texts, is_point & ~is_comma))
    only_comma = list(compress(texts, is_comma & ~is_point))
    if min(len(only_point), len(only_comma)) > MAX_OUTLIER_FRACTION * len(texts):
        if len(texts) <= MAX_LABEL_COUNT:
            return None
        raise ColumnError(
            f"mixes decimal points and decimal commas, as in {only_point[0]!r} and "
            f"{only_comma[0]!r}. {REMEDY}"
        )
    if len(only_comma) > len(only_point):
        has_periods = any(re.search(r"[0-9]\.[0-9]", text) for text in compress(texts, is_comma))
        return NumberFormat(",", *affixes, has_periods)
    if not only_point:
        _check_separators(point, comma, list(compress(texts, is_point)))
    return point


def _check_separators(point: NumberFormat, comma: NumberFormat, texts: list[str]) -> None:
    """Raise unless `point` is safe for `texts`, in which three digits follow every mark."""
    with_separator = [text for text in texts if re.search("[0-9][.,][0-9]", text)]
    if not with_separator or _find_reordered(point.parse(texts)[0], comma.parse(texts)[0]) is None:
        return
    # The order differs, so some values have no mark. A writer that omits a zero fraction also
    # omits trailing zeros, and would leave fewer than three digits in a tenth of the others.
    is_separator = len(with_separator) >= _MIN_VALUES_TO_INFER_SEPARATOR or any(
        re.search("[.,][0-9]{2}0", text) for text in with_separator
    )
    if {"," in text for text in with_separator} != {is_separator}:
        raise ColumnError(
            f"has ambiguous numbers, such as {with_separator[0]!r}, in which the mark may separate "
            f"thousands or decimals. {REMEDY}"
        )


def _infer_affixes(texts: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Return the prefixes and suffixes that spell the column's unit, or None for labels."""
    spellings = Counter(match.groups("") for match in map(_QUANTITY.fullmatch, texts) if match)
    units: Counter[frozenset[str]] = Counter()
    for pair, count in spellings.items():
        units[_normalize_unit(pair)] += count
    bare_count = units.pop(frozenset(), 0)
    if not units:
        return (), ()
    [(unit, count)] = units.most_common(1)
    pairs = [pair for pair in spellings if _normalize_unit(pair) == unit]
    is_known = all(KNOWN_AFFIX.fullmatch(affix) for affixes in units for affix in affixes)
    other_count = units.total() - count
    if is_multiplier := any(suffix in MULTIPLIERS for _, suffix in pairs):
        bare_count -= int(np.count_nonzero(match_texts(_ZERO, texts)))
    max_outliers = MAX_OUTLIER_FRACTION * len(texts)
    is_mixed = other_count > max_outliers or (is_multiplier and bare_count > 0)
    if is_known and is_mixed and units.total() > max_outliers:
        if len(texts) <= MAX_LABEL_COUNT:
            return None
        matches = filter(None, map(_QUANTITY.fullmatch, texts))
        examples = {_normalize_unit(match.groups("")): match[0] for match in matches}
        raise ColumnError(f"mixes units, as in {list(examples.values())[:4]}. {REMEDY}")
    if is_mixed or (not is_known and count <= bare_count):
        return (), ()
    prefixes, suffixes = (tuple(sorted(set(side) - {""})) for side in zip(*pairs, strict=True))
    return prefixes, suffixes


def _normalize_unit(affixes: tuple[str, ...]) -> frozenset[str]:
    """Ignore case, plurals and abbreviating periods: "Years" is the same unit as "year"."""
    words = (affix.lower().rstrip(".") for affix in affixes if affix)
    return frozenset(word.removesuffix("s") if len(word) > 2 else word for word in words)
