"""Inference of each column's encoders from the training rows.

Every decision depends only on a column's distinct values and dtype, so it is the same for any
partitioning of the rows and for any repetition of them.
"""

import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress, filterfalse
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.columns import EMPTY, NUMBER, TEXT, Column, ColumnError
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.fitting.warm_start import (
    conform_column,
    group_encoders_by_column,
    is_blank,
    update_encoders,
)
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.text.format_inference import (
    KNOWN_AFFIX,
    MAX_LABEL_COUNT,
    MAX_OUTLIER_FRACTION,
    REMEDY,
    infer_format,
)
from arrayboost.data.text.number_formats import IntervalFormat, NumberFormat, match_texts
from arrayboost.data.text.parsing import (
    IGNORE_ALL,
    IGNORE_WORDS,
    TextFormat,
    has_digit,
    is_placeholder,
    spell_numbers,
)

_MAX_BINS = 255
_POSTCODE_WIDTH, _MIN_CODE_WIDTH, _MIN_CODE_SPACING = 5, 3, 4
_CODE = re.compile(r"\s*[0-9]+(?: [0-9]+)*[A-Z]?\s*")
_ZERO_PADDED = re.compile(r"\s*0[0-9].*")


class ColumnSummary(NamedTuple):
    """The distinct values and dtype of a column, in one or more partitions."""

    encoder: ColumnEncoder
    """Treats text as categories."""
    is_declared: bool
    is_ordered: bool
    ordinal_encoder: ColumnEncoder | None
    """Ranks the categories, if the dtype lists them in a meaningful order."""


_NUMERIC_SUMMARY = ColumnSummary(ColumnEncoder(NUMBER), False, False, None)


def infer_encoders(
    matrix: InputMatrix,
    categorical_indices: Set[int],
    monotonic_indices: Set[int],
    previous: BinMapper | None,
) -> BinMapper:
    """Return a bin mapper without thresholds, names or target encodings.

    The columns in `categorical_indices` get only a categorical encoder, and those in
    `monotonic_indices` only an ordinal one, if their values have an order. `previous` is the bin
    mapper of the model that a warm start continues.
    """
    previous_encoders = group_encoders_by_column(previous) if previous else {}
    categorical_indices = categorical_indices | {
        index
        for index, (first, *_) in previous_encoders.items()
        if first.categories is not None and first.kind != TEXT
    }
    summaries = _summarize_matrix(matrix, categorical_indices, previous_encoders, frozenset())
    # A CSV reader gives numbers for the partitions in which a text column happens to hold no text.
    kinds = [{summary.encoder.kind for summary in parts} for parts in summaries]
    mixed = {index for index, column_kinds in enumerate(kinds) if column_kinds >= {NUMBER, TEXT}}
    if mixed := mixed - previous_encoders.keys():
        summaries = _summarize_matrix(matrix, categorical_indices, previous_encoders, mixed)
    primary, secondary = [], {}
    for index, parts in enumerate(summaries):
        name = matrix.values.format_column_name(index)
        with _prefix_column_errors(name):
            summary = _merge_summaries(parts, name)
            is_known = index in previous_encoders and not is_blank(previous_encoders[index][0])
            is_categorical = index in categorical_indices
            if is_known and (not is_categorical or summary.encoder.categories is None):
                encoders = update_encoders(
                    previous_encoders[index], summary.encoder, summary.ordinal_encoder
                )
            elif is_categorical:
                encoders = [summary.encoder]
            else:
                encoders = _choose_encoders(summary, index in monotonic_indices)
        primary.append(encoders[0])
        if len(encoders) > 1:
            secondary[index] = encoders[1]
    return BinMapper([*primary, *secondary.values()], [], None, tuple(secondary))


@contextmanager
def _prefix_column_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ColumnError as error:
        raise ValueError(f"Column {name} {error}") from None


def _summarize_matrix(
    matrix: InputMatrix,
    categorical_indices: Set[int],
    previous_encoders: dict[int, list[ColumnEncoder]],
    text_indices: Set[int],
) -> list[list[ColumnSummary]]:
    """Return each column's summaries from every worker: one for each kind of value.

    The numbers in the columns in `text_indices` are converted to text first.
    """
    local_summaries: list[dict[str, list[ColumnSummary]]] = [{} for _ in range(matrix.n_features)]
    for index in matrix.list_numeric_columns():
        is_passthrough = all(encoder.is_passthrough for encoder in previous_encoders.get(index, ()))
        if is_passthrough and index not in categorical_indices:
            local_summaries[index][NUMBER] = [_NUMERIC_SUMMARY]
    scanned = {index: by_kind for index, by_kind in enumerate(local_summaries) if not by_kind}
    partition: Any
    for _, partition in matrix.iter_partitions(scanned):
        with partition.input_device.activate():
            for index, by_kind in scanned.items():
                column = partition.read_column(index)
                if index in previous_encoders:
                    with _prefix_column_errors(matrix.values.format_column_name(index)):
                        column = conform_column(
                            column, previous_encoders[index], index in categorical_indices
                        )
                elif index in text_indices and column.kind == NUMBER:
                    column = spell_numbers(column)
                summary = _summarize_column(column, index in categorical_indices)
                parts = by_kind.setdefault(summary.encoder.kind, [])
                parts.append(summary)
                if len(parts) > 1:
                    _compact_summaries(parts, matrix.values.format_column_name(index))
    merged = []
    for index, by_kind in enumerate(local_summaries):
        name = matrix.values.format_column_name(index)
        with _prefix_column_errors(name):
            merged.append([_merge_summaries(parts, name) for parts in by_kind.values()])
    by_column = zip(*matrix.shard.communicator.allgather(merged), strict=True)
    return [[summary for parts in by_worker for summary in parts] for by_worker in by_column]


def _summarize_column(column: Column, is_categorical: bool) -> ColumnSummary:
    ordinal = None
    if column.get_categories is not None and not is_categorical:
        categories = column.get_categories()
        values = categories.values
        if categories.texts is not None:
            values = np.array(categories.texts, object)[values]
        elif values.dtype != np.uint64:
            values = values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
        ordinal = ColumnEncoder(
            categories.kind, ordered_categories=np.array([*dict.fromkeys(values)], values.dtype)
        )
    encoder = ColumnEncoder.from_column(column, is_categorical)
    return ColumnSummary(encoder, column.is_declared_categorical, column.is_ordered, ordinal)


def _compact_summaries(parts: list[ColumnSummary], name: str) -> None:
    """Merge `parts` in place once the later ones have as many categories as the first.

    Memory then follows the number of distinct values, and not that times the partition count.
    """
    sizes = [0 if (values := part.encoder.categories) is None else len(values) for part in parts]
    if sum(sizes[1:]) >= sizes[0]:
        with _prefix_column_errors(name):
            parts[:] = [_merge_summaries(parts, name)]


def _merge_summaries(parts: list[ColumnSummary], name: str) -> ColumnSummary:
    if len(parts) == 1:
        return parts[0]
    encoder = ColumnEncoder.merge([part.encoder for part in parts], name)
    ordinals: list[Any] = [
        part.ordinal_encoder for part in parts if part.ordinal_encoder is not None
    ]
    longest = max(ordinals, key=lambda ordinal: len(ordinal.ordered_categories), default=None)
    for ordinal in ordinals:
        remaining = iter(longest.ordered_categories.tolist() if longest else ())
        if not all(category in remaining for category in ordinal.ordered_categories.tolist()):
            raise ColumnError("has different ordered categories in different partitions.")
    is_declared = any(part.is_declared for part in parts)
    return ColumnSummary(encoder, is_declared, any(part.is_ordered for part in parts), longest)


def _choose_encoders(summary: ColumnSummary, is_monotonic: bool) -> list[ColumnEncoder]:
    """Return one or two encoders, of which the primary one is first."""
    if summary.encoder.kind == EMPTY:
        return [summary.encoder]
    if summary.ordinal_encoder is not None:
        ordered = _simplify_ordinal_encoder(summary.ordinal_encoder)
        # The order of a Polars Enum may be arbitrary, unless the values themselves confirm it.
        if summary.is_ordered or is_monotonic or ordered.ordered_categories is None:
            return [ordered]
        return [ordered, summary.encoder]
    if summary.encoder.kind == TEXT:
        return _choose_text_encoders(summary, is_monotonic)
    return [summary.encoder]


def _simplify_ordinal_encoder(ordinal: ColumnEncoder) -> ColumnEncoder:
    """Read categories by value if their values increase, so that undeclared ones are ordered."""
    categories: Any = ordinal.ordered_categories
    if ordinal.kind != TEXT:
        return ColumnEncoder(ordinal.kind) if _is_increasing(categories) else ordinal
    try:
        text_format = infer_format(sorted(categories))
    except ColumnError:
        return ordinal
    if text_format is None or isinstance(text_format, NumberFormat):
        return ordinal
    values, is_match = text_format.parse(categories)
    if is_match.all() and _is_increasing(values):
        return ColumnEncoder(text_format.kind, text_format=text_format, ignored=IGNORE_WORDS)
    return ordinal


def _is_increasing(values: HostArray) -> bool:
    return bool(np.all(values[:-1] < values[1:]))


def _choose_text_encoders(summary: ColumnSummary, is_monotonic: bool) -> list[ColumnEncoder]:
    categories: Any = summary.encoder.categories
    if (text_format := infer_format(categories)) is None:
        return [summary.encoder]
    is_match = match_texts(text_format.regex, categories)
    matches, unmatched = (list(compress(categories, mask)) for mask in (is_match, ~is_match))
    non_placeholders = list(filterfalse(is_placeholder, unmatched))
    malformed = list(filter(has_digit, non_placeholders))
    if len(matches) <= len(non_placeholders):
        return [summary.encoder]
    # An unseen word is missing, as an unseen category is. So is "5+" beside a few small integers.
    is_few_codes = len(matches) <= MAX_LABEL_COUNT and match_texts(_CODE, matches).all()
    ignored = IGNORE_ALL if is_few_codes else IGNORE_WORDS
    parsed = ColumnEncoder(text_format.kind, text_format=text_format, ignored=ignored)
    categorical = replace(summary.encoder, text_format=text_format)
    if malformed:
        _check_malformed(text_format, matches, malformed)
        if is_monotonic:
            raise ColumnError(
                f"is in monotonic_cst, but holds {malformed[0]!r}, which has no order among values "
                f"such as {matches[0]!r}. Convert the column, or make it an ordered categorical."
            )
        encoders = [categorical, replace(parsed, ignored=IGNORE_ALL)]
        return encoders if match_texts(_CODE, matches).all() else encoders[::-1]
    if is_monotonic or summary.is_ordered:
        return [parsed]
    if isinstance(text_format, NumberFormat):
        is_padded = match_texts(_ZERO_PADDED, matches).any()
        if is_padded and not unmatched and match_texts(_CODE, matches).all():
            return [summary.encoder]
        if summary.is_declared or is_padded or _may_be_codes(text_format, matches, not unmatched):
            encoders = [categorical, replace(parsed, ignored=IGNORE_ALL)]
            is_label = summary.is_declared or is_padded or len(categories) <= MAX_LABEL_COUNT
            # A secondary encoder's category splits must gain more, so they overfit quantities less.
            is_primary = is_label or _get_common_width(matches) >= _POSTCODE_WIDTH
            return encoders if is_primary else encoders[::-1]
    if isinstance(text_format, IntervalFormat) and _has_equal_values(text_format, matches):
        return [categorical, parsed]
    if not non_placeholders:
        return [parsed]
    return [parsed, replace(categorical, categories=np.array(non_placeholders, object))]


def _check_malformed(text_format: TextFormat, matches: list[str], malformed: list[str]) -> None:
    """Raise if many quantities would be lost. Plain numbers among other codes are not counted."""
    is_plain = text_format == NumberFormat() and not any("," in text for text in matches)
    if not is_plain and len(malformed) > max(MAX_LABEL_COUNT, MAX_OUTLIER_FRACTION * len(matches)):
        raise ColumnError(f"mixes formats, as in {matches[0]!r} and {malformed[0]!r}. {REMEDY}")


def _may_be_codes(text_format: NumberFormat, texts: list[str], is_all_numeric: bool) -> bool:
    """Whether numeric `texts` may be identifiers, such as postcodes or version numbers.

    A column that `is_all_numeric` is text on purpose, since a CSV reader would have parsed it.
    """
    digits = texts
    for suffix in filterfalse(KNOWN_AFFIX.fullmatch, text_format.suffixes):
        digits = [text.replace(suffix, "") for text in digits]
    if not match_texts(_CODE, digits).all():
        return is_all_numeric and _has_equal_values(text_format, texts)
    if is_all_numeric or len(texts) > _MAX_BINS:
        return True
    # Each value has a separate bin, so splits on the number can isolate any code. Categories would
    # only overfit ages, heights or years, which are narrow or fill their range.
    is_sparse = np.ptp(text_format.parse(texts)[0]) > _MIN_CODE_SPACING * len(texts)
    return _get_common_width(digits) >= (_MIN_CODE_WIDTH if is_sparse else _POSTCODE_WIDTH)


def _get_common_width(texts: list[str]) -> int:
    """Return the length that all of `texts` have, or 0."""
    width, *other_widths = set(map(len, texts))
    return 0 if other_widths else width


def _has_equal_values(text_format: TextFormat, texts: list[str]) -> bool:
    return len(np.unique(text_format.parse(texts)[0])) < len(texts)
