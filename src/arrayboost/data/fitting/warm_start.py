"""A warm start's encoders: the previous fit's formats, with the categories of the new rows.

Inferring formats again would be unsafe. A batch can be too short to show whether the day or the
month is first, and a CSV reader can give it another dtype.
"""

from dataclasses import replace
from itertools import compress, filterfalse
from typing import Any

import numpy as np

from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.columns import EMPTY, NUMBER, TEXT, Column
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.text.number_formats import match_texts
from arrayboost.data.text.parsing import has_digit, is_placeholder, spell_numbers


def group_encoders_by_column(bin_mapper: BinMapper) -> dict[int, list[ColumnEncoder]]:
    """Return, for each column that had values, its first ordered and first categorical encoder."""
    by_column: dict[int, dict[bool, ColumnEncoder]] = {}
    for column, encoder in zip(bin_mapper.encoder_to_column, bin_mapper.encoders, strict=True):
        if encoder.kind != EMPTY:
            by_column.setdefault(column, {}).setdefault(encoder.categories is None, encoder)
    return {column: list(encoders.values()) for column, encoders in by_column.items()}


def is_blank(encoder: ColumnEncoder) -> bool:
    """Whether the column held only placeholders, so that its format is still unknown."""
    categories = encoder.categories
    return encoder.kind == TEXT and categories is not None and all(map(is_placeholder, categories))


def conform_column(column: Column, previous: list[ColumnEncoder], is_categorical: bool) -> Column:
    """Convert `column` to the kind of value that its categories had, if it had any."""
    encoder = next((encoder for encoder in previous if encoder.categories is not None), previous[0])
    if column.kind in (encoder.kind, EMPTY) or (is_blank(encoder) and column.kind != NUMBER):
        return column
    if is_categorical and encoder.reads_text and column.kind == TEXT:
        return column
    if encoder.kind != TEXT:
        return encoder.convert_time_unit(encoder.convert_column(column))
    matched: Any = encoder.convert_column(column, allow_no_match=column.kind == NUMBER)
    if column.kind != NUMBER:
        return matched
    spelled: Any = spell_numbers(column)
    new_indices = np.where(spelled.values < 0, -1, spelled.values + len(matched.texts))
    indices = np.where(matched.values < 0, new_indices, matched.values)
    return Column(TEXT, indices, None, matched.texts + spelled.texts)


def update_encoders(
    previous: list[ColumnEncoder], current: ColumnEncoder, ordinal: ColumnEncoder | None
) -> list[ColumnEncoder]:
    """`current` has the new rows' categories, and `ordinal` those that their dtype orders."""
    encoders = []
    for encoder in previous:
        if encoder.categories is None:
            is_ordinal = encoder.ordered_categories is not None
            is_redeclared = ordinal and is_ordinal and ordinal.kind == encoder.kind
            encoders.append(ordinal if ordinal and is_redeclared else encoder)
            continue
        categories: Any = encoder.categories if current.categories is None else current.categories
        if encoders and encoder.text_format and not any(map(has_digit, encoder.categories)):
            # These categories are only the words among numbers or times.
            unmatched = compress(categories, ~match_texts(encoder.text_format.regex, categories))
            words = list(filterfalse(is_placeholder, unmatched))
            categories = np.array(words or encoder.categories, object)
        encoders.append(replace(encoder, categories=categories, encodings=None, reads_codes=False))
    return encoders
