"""Dates, times and durations written as text.

A format is a template: a regular expression, valid for both Python and RE2, in which `<name>`
stands for a field. A field has finitely many spellings, each with a non-negative integer value,
and is 0 where it is absent. A text must match a template in at most one way, since ONNX graphs
recover the fields by matching it with their spellings restricted.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cache, cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HostArray

DATETIME, ZONED_DATETIME, DURATION = "datetime[us]", "zoned datetime[us]", "duration[us]"
_TEXTS_PER_BATCH = 1 << 14
_DAYS_BEFORE_1970 = 865_565
"""Counted from 1 March of the year -400, so that every intermediate value is non-negative."""
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)


class Field(NamedTuple):
    pattern: str
    values: dict[str, int]


def _make_numeric_field(pattern: str, convert: Callable[[int], int] = int) -> Field:
    candidates = [*"0123456789", *(f"{value:02}" for value in range(100))]
    return Field(pattern, {s: convert(int(s)) for s in candidates if re.fullmatch(pattern, s)})


def _make_word_field(words: dict[str, int]) -> Field:
    cases = (str.lower, str.title, str.upper)
    values = {case(word): value for word, value in words.items() for case in cases}
    return Field("|".join(values), values)


_DIGIT = _make_numeric_field("[0-9]")
_SEXAGESIMAL = _make_numeric_field("[0-5][0-9]")
_SIGN = Field("[-+]", {"+": 0, "-": 1})
FIELDS = {
    "century": _make_numeric_field("[0-9]{2}"),
    "recent_century": _make_numeric_field("1[89]|2[01]"),
    "year": _make_numeric_field("[0-9]{2}"),
    "short_year": _make_numeric_field("[0-9]{2}", lambda year: 1969 + (year - 69) % 100),
    "quarter": _make_numeric_field("[1-4]", lambda quarter: quarter - 1),
    "week": _make_numeric_field("0[1-9]|[1-4][0-9]|5[0-3]"),
    "month": _make_numeric_field("1[0-2]|0?[1-9]", lambda month: month - 1),
    "padded_month": _make_numeric_field("1[0-2]|0[1-9]", lambda month: month - 1),
    "month_name": _make_word_field(
        {name[:length]: index for index, name in enumerate(_MONTHS) for length in (9, 3)}
        | {"sept": 8}
    ),
    "day": _make_numeric_field("[12][0-9]|3[01]|0?[1-9]", lambda day: day - 1),
    "padded_day": _make_numeric_field("[12][0-9]|3[01]|0[1-9]", lambda day: day - 1),
    "hour": _make_numeric_field("[0-9]{1,2}"),
    "padded_hour": _make_numeric_field("[01][0-9]|2[0-4]"),
    "minute": _SEXAGESIMAL,
    "second": _SEXAGESIMAL,
    "meridiem": _make_word_field({"am": 1, "pm": 2}),
    "zone_sign": _SIGN,
    "zone_hour": _make_numeric_field("[01][0-9]"),
    "zone_minute": _SEXAGESIMAL,
    "days_sign": _SIGN,
    **{f"fraction{power}": _DIGIT for power in range(6)},
    **{f"days{power}": _DIGIT for power in range(5)},
}

_YEAR, _RECENT_YEAR = "<century><year>", "<recent_century><year>"
_ANY_YEAR = f"(?:{_YEAR}|<short_year>)"
_ORDINAL_DAY = "<day>(?:st|nd|rd|th)?"
_WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_FRACTION = "[.,]<fraction5>" + "".join(f"(?:<fraction{n}>" for n in (4, 3, 2, 1, 0))
_CLOCK = f"<hour>:<minute>(?::<second>(?:{_FRACTION}[0-9]*{')?' * 5})?)?(?: ?<meridiem>)?"
_ZONE = "(?: ?(?:Z|UTC|GMT|(?:UTC|GMT)?<zone_sign><zone_hour>(?::?<zone_minute>)?))?"
_LOCAL_ZONE = "(?: [A-Z]{1,2}[SDE]T)?"
"""An abbreviation such as EST does not identify an offset, so the local time is used."""
_DAYS = "(?:<days_sign>?(?:(?:(?:<days4>?<days3>)?<days2>)?<days1>)?<days0> days?,? [+]?)?"
_DATES = (
    f"{_YEAR}[-/.]<month>[-/.]<day>",
    f"{_ORDINAL_DAY}[.]?[-/ ]?<month_name>[.]?,?[-/ ]?{_ANY_YEAR}",
    f"<month_name>[.]?[- ]{_ORDINAL_DAY}(?:, ?|[- ]){_ANY_YEAR}",
)
_PERIODS = (
    f"{_RECENT_YEAR}(?:[-/M]<padded_month>|[- ]?Q<quarter>|-?W<week>|[- ]<month_name>)",
    f"(?:<month>[-/]|Q<quarter>[- ]|<month_name>[- ]){_RECENT_YEAR}",
    "<month_name>-<short_year>",
    f"{_YEAR}-<month>-<day>/[-0-9]{{10}}",
)
DATE_ORDERS = {
    "": (),
    "day first": (
        f"<day>[-/]<month>[-/]{_ANY_YEAR}",
        f"<day>[.] ?<month>[.] ?{_YEAR}",
        "<padded_day>[.]<padded_month>[.]<short_year>",
    ),
    "month first": (
        f"<month>[-/]<day>[-/]{_ANY_YEAR}",
        f"<month>[.] ?<day>[.] ?{_YEAR}",
        "<padded_month>[.]<padded_day>[.]<short_year>",
    ),
    "year first": ("<short_year>[-/.]<padded_month>[-/.]<padded_day>",),
}
"""The templates, beyond those that every format has, for dates such as 01/02/24."""
_PLACEHOLDER = re.compile(r"<(\w+)>")


@dataclass(frozen=True)
class TimeFormat:
    """Values are microseconds. A period, or an interval of dates, has the value of its start."""

    kind: str = DATETIME
    date_order: str = ""

    @cached_property
    def template(self) -> str:
        if self.kind == DURATION:
            return f" *{_DAYS}{_CLOCK} *"
        zone = _LOCAL_ZONE + (_ZONE if self.kind == ZONED_DATETIME else "")
        time = f"(?:(?:T|,? +){_CLOCK}{zone})?"
        dates = "|".join(_DATES + DATE_ORDERS[self.date_order])
        forms = [
            f"{_WEEKDAY}(?:{dates}){time}",
            f"{_WEEKDAY}<month_name> +<day> <hour>:<minute>:<second>{zone} {_YEAR}",
            f"{_YEAR}<padded_month><padded_day>T<padded_hour><minute><second>{zone}",
            rf"[(\[]{_DATES[0]}{time}, [-+0-9:. ]+[)\]]",
            *_PERIODS,
        ]
        return f" *(?:{'|'.join(forms)}) *"

    @cached_property
    def field_names(self) -> list[str]:
        """The field of each of the pattern's groups."""
        return _PLACEHOLDER.findall(self.template)

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return _compile_format(self)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Omits the cached properties, since skops cannot restore a compiled pattern.
        return TimeFormat, astuple(self)

    def make_pattern(self, overrides: Mapping[str, str]) -> str:
        """Return the regular expression, with `overrides` replacing some fields' patterns."""
        return _PLACEHOLDER.sub(
            lambda match: f"({overrides.get(match[1], FIELDS[match[1]].pattern)})", self.template
        )

    def parse(self, texts: Sequence[str]) -> tuple[HostArray, HostArray]:
        """Return each text's value, or 0, and the mask of the texts that match."""
        values, is_match = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
        for start in range(0, len(texts), _TEXTS_PER_BATCH):
            batch = slice(start, start + _TEXTS_PER_BATCH)
            matches = list(map(self.regex.fullmatch, texts[batch]))
            is_match[batch] = list(map(bool, matches))
            fields = self._read_fields([match.groups() for match in matches if match])
            values[batch][is_match[batch]] = self.compute_microseconds(fields)
        return values, is_match

    def _read_fields(self, groups: list[tuple[str, ...]]) -> dict[str, Any]:
        fields: dict[str, Any] = defaultdict(int)
        if len(groups) == 1:
            # Arithmetic on Python integers keeps the prediction of one row fast.
            for name, spelling in zip(self.field_names, groups[0], strict=True):
                if spelling:
                    fields[name] = FIELDS[name].values[spelling]
            return fields
        for name, spellings in zip(self.field_names, zip(*groups, strict=True), strict=False):
            if any(spellings):
                values = map(FIELDS[name].values.get, spellings, repeat(0))
                fields[name] += np.fromiter(values, np.int64, len(groups))
        return fields

    def compute_microseconds(self, fields: Mapping[str, Any]) -> Any:
        """Combine integers, arrays or ONNX tensors. `fields` must give 0 for an absent name."""
        hour, meridiem = fields["hour"] + fields["padded_hour"], fields["meridiem"]
        hour = hour + (meridiem // 2 - (meridiem + 1) // 2 * (hour // 12)) * 12
        offset = (fields["zone_hour"] * 60 + fields["zone_minute"]) * (fields["zone_sign"] * 2 - 1)
        if self.kind == DURATION:
            days = _combine_digits(fields, "days", 5) * (fields["days_sign"] * -2 + 1)
        else:
            days = _count_days(fields)
        seconds = ((days * 24 + hour) * 60 + fields["minute"] + offset) * 60 + fields["second"]
        return seconds * 10**6 + _combine_digits(fields, "fraction", 6)


def _combine_digits(fields: Mapping[str, Any], name: str, digit_count: int) -> Any:
    return sum(fields[f"{name}{power}"] * 10**power for power in range(digit_count))


def _count_days(fields: Mapping[str, Any]) -> Any:
    """Return the days since 1970. Years start in March here, so that leap days come last."""
    month = fields["month"] + fields["padded_month"] + fields["month_name"] + fields["quarter"] * 3
    century = fields["century"] + fields["recent_century"]
    year = century * 100 + fields["year"] + fields["short_year"] + (month + 10) // 12 + 399
    day_of_year = ((month + 10) % 12 * 153 + 2) // 5 + fields["day"] + fields["padded_day"]
    days = year * 365 + year // 4 - year // 100 + year // 400 + day_of_year
    # With an ISO week, `days` is 1 January. Week 1 starts on the Monday on or before 4 January.
    week = fields["week"]
    return days + (week + 52) // 53 * (week * 7 - 4 - (days + 5) % 7) - _DAYS_BEFORE_1970


@cache
def _compile_format(time_format: TimeFormat) -> re.Pattern[str]:
    """Every text column is tested against several formats, whose patterns are slow to build."""
    return re.compile(time_format.make_pattern({}))
