"""ONNX nodes that parse numbers and times from strings, exactly as `TextFormat.parse` does."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.matrix import MISSING_INTEGER
from arrayboost.data.text.number_formats import MAX_SEPARATORS, IntervalFormat, NumberFormat
from arrayboost.data.text.parsing import TextFormat
from arrayboost.data.text.time_formats import FIELDS, TimeFormat
from arrayboost.io.onnx.graph import GraphBuilder, Tensor


def add_parser(graph: GraphBuilder, text_format: TextFormat, texts: Tensor) -> tuple[Tensor, type]:
    """Return the values and their dtype. A text that does not match is missing."""
    is_match = graph.add_node("RegexFullMatch", texts, pattern=text_format.regex.pattern)
    if isinstance(text_format, TimeFormat):
        times = _parse_times(graph, text_format, texts)
        return graph.add_node("Where", is_match, times, MISSING_INTEGER), np.int64
    # Cast fails on a text that is not a number.
    placeholder = "0" if isinstance(text_format, NumberFormat) else "(0, 0]"
    texts = graph.add_node("Where", is_match, texts, _make_string(placeholder))
    if isinstance(text_format, IntervalFormat):
        numbers = _parse_midpoints(graph, texts)
    else:
        numbers = _parse_numbers(graph, text_format, texts)
    return graph.add_node("Where", is_match, numbers, np.nan), np.float64


def _make_string(text: str) -> HostArray:
    return np.array([text], object)


def _parse_numbers(graph: GraphBuilder, number_format: NumberFormat, texts: Tensor) -> Tensor:
    for old, new in number_format.replacements:
        is_separator = old in number_format.separators
        texts = _replace_substring(graph, texts, old, new, MAX_SEPARATORS if is_separator else 2)
    texts = _replace_substring(graph, texts, "", "", MAX_SEPARATORS)
    has_trailing_minus = graph.add_node("RegexFullMatch", texts, pattern=".*-")
    negated = graph.add_node(
        "StringConcat", _make_string("-"), _replace_substring(graph, texts, "-", "", 1)
    )
    return graph.add_cast(graph.add_node("Where", has_trailing_minus, negated, texts), np.float64)


def _parse_midpoints(graph: GraphBuilder, texts: Tensor) -> Tensor:
    for character in "([]) ":
        texts = _replace_substring(graph, texts, character, "", 1)
    bounds, _ = _split_strings(graph, texts, ",", 1)
    total = graph.add_node("Add", *(graph.add_cast(bound, np.float64) for bound in bounds))
    return graph.add_node("Div", total, 2.0)


def _split_strings(
    graph: GraphBuilder, texts: Tensor, delimiter: str, limit: int
) -> tuple[list[Tensor], Tensor]:
    """Return `limit` + 1 substrings, padded with "", and how many each text has.

    An empty `delimiter` stands for a run of spaces.
    """
    # StringSplit returns as many columns as the row with the most substrings needs, so one that
    # needs them all is appended.
    widest = _make_string((delimiter or " ").join("0" * (limit + 1)))
    padded = graph.add_node("Concat", texts, widest, axis=0)
    outputs = graph.add_multi_output_node(
        "StringSplit", 2, padded, delimiter=delimiter, maxsplit=limit
    )
    substrings, counts = map(graph.drop_last_row, outputs)
    return [graph.add_node("Gather", substrings, k, axis=1) for k in range(limit + 1)], counts


def _replace_substring(
    graph: GraphBuilder, texts: Tensor, old: str, new: str, limit: int
) -> Tensor:
    """Replace the first `limit` occurrences of `old`."""
    (result, *substrings), counts = _split_strings(graph, texts, old, limit)
    for index, substring in enumerate(substrings, 1):
        if new:
            is_found = graph.add_node("Greater", counts, index)
            inserted = graph.add_node("Where", is_found, _make_string(new), _make_string(""))
            result = graph.add_node("StringConcat", result, inserted)
        result = graph.add_node("StringConcat", result, substring)
    return result


@dataclass(frozen=True)
class _IntegerTensor:
    """An int64 tensor with Python's operators. `//` and `%` need operands that are not negative."""

    graph: GraphBuilder
    tensor: Tensor

    def _apply_operator(self, operator: str, other: Any) -> "_IntegerTensor":
        operand = other.tensor if isinstance(other, _IntegerTensor) else other
        return _IntegerTensor(self.graph, self.graph.add_node(operator, self.tensor, operand))

    def __add__(self, other: Any) -> "_IntegerTensor":
        return self._apply_operator("Add", other)

    def __sub__(self, other: Any) -> "_IntegerTensor":
        return self._apply_operator("Sub", other)

    def __mul__(self, other: Any) -> "_IntegerTensor":
        return self._apply_operator("Mul", other)

    def __floordiv__(self, other: Any) -> "_IntegerTensor":
        return self._apply_operator("Div", other)

    def __mod__(self, other: Any) -> "_IntegerTensor":
        return self._apply_operator("Mod", other)

    __radd__, __rmul__ = __add__, __mul__


def _parse_times(graph: GraphBuilder, time_format: TimeFormat, texts: Tensor) -> Tensor:
    """ONNX has no capture groups, so each bit of each field is found by a separate match.

    A text still matches with a field restricted to the spellings in which a bit is clear if, and
    only if, that bit is clear or the field is absent.
    """
    fields: dict[str, Any] = defaultdict(int)
    for name in dict.fromkeys(time_format.field_names):
        values = FIELDS[name].values
        for bit in (1 << shift for shift in range(max(values.values()).bit_length())):
            spellings = [s.replace("+", "[+]") for s, value in values.items() if not value & bit]
            # The empty character class stands for a bit that every spelling sets.
            pattern = time_format.make_pattern({name: "|".join(spellings) or r"[^\s\S]"})
            is_clear = graph.add_node("RegexFullMatch", texts, pattern=pattern)
            fields[name] += _IntegerTensor(graph, graph.add_node("Where", is_clear, 0, bit))
    return str(time_format.compute_microseconds(fields).tensor)
