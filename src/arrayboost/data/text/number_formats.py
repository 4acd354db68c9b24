"""Numbers and intervals written as text.

A format is a regular expression and a list of substring replacements after which a match is a
float literal. The expression is valid for both Python and RE2, so ONNX graphs use the same one.
"""

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.columns import NUMBER

MAX_SEPARATORS = 12
"""An upper bound on the occurrences of one separator, or on the runs of spaces, in a match."""

MULTIPLIERS = frozenset(["%", "\N{PER MILLE SIGN}", "k", "K", "M", "B", "bn"])
"""Suffixes that scale a number, so that it is not comparable with one that lacks them."""

_NO_BREAK_SPACES = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_APOSTROPHES = "'\N{RIGHT SINGLE QUOTATION MARK}"
_MINUS = "\N{MINUS SIGN}"
_SPACE = f"(?: *|[{_NO_BREAK_SPACES}])"
# The bounds on digits and exponents keep each value a normal float64, which ONNX Runtime requires.
_EXPONENT = "(?:[eE][-+]?(?:[01]?[0-9]{1,2}|2[0-5][0-9]))?"
_INFINITY = "inf|Inf|INF|Infinity"
_BOUND = rf"[-+]?(?:[0-9]{{1,30}}(?:\.[0-9]{{0,40}})?{_EXPONENT}|inf)"


def match_texts(regex: re.Pattern[str], texts: Sequence[str]) -> HostArray:
    """Return the mask of the texts that `regex` matches in full."""
    return np.fromiter(map(bool, map(regex.fullmatch, texts)), bool, len(texts))


@dataclass(frozen=True)
class NumberFormat:
    """Such as "-1,234.5", "($12.00)" or "1.234,5 kg". Separators and affixes are optional."""

    decimal_mark: str = "."
    prefixes: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    has_period_separators: bool = False
    """Whether training values had "." between thousands, which CSV readers take for a fraction."""

    kind = NUMBER

    @cached_property
    def pattern(self) -> str:
        separator = f"[{self.separators} ]"
        integer = f"[0-9]{{1,30}}|[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}}){{1,6}}"
        if self.decimal_mark == ".":
            integer += "|[1-9][0-9]?(?:,[0-9]{2}){1,5},[0-9]{3}"
        mark = f"[{self.decimal_mark}]"
        fixed = f"(?:(?:{integer})(?:{mark}[0-9]{{0,40}})?|{mark}[0-9]{{1,40}})"
        number = fixed if self.suffixes else f"(?:{fixed}{_EXPONENT}|{_INFINITY})"
        prefix = f"(?:{_join_literals(self.prefixes)}{_SPACE})?" if self.prefixes else ""
        suffix = f"(?:{_SPACE}{_join_literals(self.suffixes)})?" if self.suffixes else ""
        sign = f"[-+{_MINUS}]"
        forms = [
            f"(?:{sign}?{prefix}|{prefix}{sign}){number}{suffix}",
            rf"\({prefix}{number}{suffix}\)",
            rf"{prefix}\({number}\){suffix}",
            f"{prefix}{fixed}{suffix}-",
        ]
        return f"\t? *(?:{'|'.join(forms)}){_SPACE}\t?"

    @cached_property
    def replacements(self) -> list[tuple[str, str]]:
        """The (old, new) pairs, in order. Then spaces go, and a trailing minus moves first."""
        affixes = sorted(self.prefixes + self.suffixes, key=len, reverse=True)
        pairs = [(old, "") for old in (*affixes, *self.separators, ")", "\t")]
        return [*pairs, ("(", "-"), (_MINUS, "-"), *([(",", ".")] * (self.decimal_mark == ","))]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Omits the cached properties, since skops cannot restore a compiled pattern.
        return NumberFormat, astuple(self)

    @property
    def separators(self) -> str:
        return ("," if self.decimal_mark == "." else ".") + _APOSTROPHES + _NO_BREAK_SPACES

    def parse(self, texts: Sequence[str]) -> tuple[HostArray, HostArray]:
        """Return each text's value, or NaN, and the mask of the texts that match."""
        is_match = match_texts(self.regex, texts)
        joined = "\n".join(compress(texts, is_match.tolist()))
        for old, new in self.replacements:
            joined = joined.replace(old, new)
        values = np.full(len(texts), np.nan)
        literals = joined.replace(" ", "").split()
        values[is_match] = [-float(s[:-1]) if s[-1] == "-" else float(s) for s in literals]
        return values, is_match

    def accepts_numbers(self, values: HostArray) -> bool:
        """Whether `values`, none of them missing, have one meaning in a column of this format."""
        if not MULTIPLIERS.isdisjoint(self.suffixes):
            return not values.any()
        if self.has_period_separators and values.dtype.kind == "f" and values.any():
            return not np.all((np.abs(values) < 1000) & (values.round(3) == values))
        return True


@dataclass(frozen=True)
class IntervalFormat:
    """Such as "(0, 20]", as pandas and Polars write intervals. The value is the midpoint."""

    kind = NUMBER
    pattern = rf"[(\[]({_BOUND}), ?({_BOUND})[)\]]"
    regex = re.compile(pattern)

    def parse(self, texts: Sequence[str]) -> tuple[HostArray, HostArray]:
        """Return each text's midpoint, or NaN, and the mask of the texts that match."""
        midpoints = (
            (float(match[1]) + float(match[2])) / 2 if match else np.nan
            for match in map(self.regex.fullmatch, texts)
        )
        return np.fromiter(midpoints, np.float64, len(texts)), match_texts(self.regex, texts)

    def accepts_numbers(self, values: HostArray) -> bool:
        """A number does not identify an interval."""
        return not len(values)


def _join_literals(literals: Sequence[str]) -> str:
    # `re.escape` also escapes spaces, which is needless in either dialect.
    escaped = (re.sub(r"[$.^*+?()\[\]{}|\\]", r"\\\g<0>", literal) for literal in literals)
    return f"(?:{'|'.join(escaped)})"
