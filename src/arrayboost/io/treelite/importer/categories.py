"""The encoder and the bitsets for another library's splits of one categorical column.

A bitset has 255 bins. If the column has more categories, consecutive splits share a feature for as
long as they divide the categories into at most 255 groups, and each group is one bin.
"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.records import MAX_BINS_PER_FEATURE, N_BIN_VALUES
from arrayboost.data.columns import NUMBER, TEXT
from arrayboost.data.encoding.column_encoder import ColumnEncoder

_MAX_CONSECUTIVE_CODES = 1 << 16
"""Up to this bound, the codes that no split lists are categories too, which plots can name."""


class CategoricalSplits(NamedTuple):
    encoder: ColumnEncoder
    output_indices: HostArray
    """(split,) the index of each split's feature among the encoder's."""
    bitsets: HostArray
    """(split, 4)"""


def convert_labels(labels: Sequence[Any]) -> tuple[str, HostArray]:
    """Return the kind of column that holds `labels`, and `labels` as an array."""
    if labels and all(isinstance(label, str) for label in labels):
        return TEXT, np.array(list(map(str, labels)), object)
    if all(isinstance(label, Real | np.bool) for label in labels):
        numbers = np.array(labels)
        if numbers.dtype == np.uint64:
            return NUMBER, numbers
        return NUMBER, numbers.astype(np.int64 if numbers.dtype.kind in "biu" else np.float64)
    raise ValueError(
        f"a column's category labels, {list(labels[:3])}, are not all strings or all numbers"
    )


def encode_categorical_splits(
    category_lists: HostArray,
    missing_go_right: HostArray,
    labels: Sequence[Any] | None,
    missing_range: tuple[float, float] | None,
) -> CategoricalSplits:
    """Each split sends its list of codes left. Without `labels`, the column holds those codes."""
    encoder, original_codes = _create_encoder(category_lists, labels, missing_range)
    n_codes = len(original_codes) + 1
    groups, bitsets, output_indices = [np.zeros(n_codes, np.int64)], [], []
    pending: list[HostArray] = []
    if is_narrow := len(original_codes) <= MAX_BINS_PER_FEATURE:
        groups = [np.arange(n_codes)]
    for codes, is_missing_right in zip(category_lists, missing_go_right, strict=True):
        goes_left = np.append(not is_missing_right, np.isin(original_codes, codes))
        if not is_narrow:
            refined = _refine_groups(groups[-1], goes_left)
            if refined.max() > MAX_BINS_PER_FEATURE:
                bitsets.append(_pack_bitsets(groups[-1], pending))
                groups, pending = [*groups, np.zeros(n_codes, np.int64)], []
                refined = _refine_groups(groups[-1], goes_left)
            groups[-1] = refined
        pending.append(goes_left)
        output_indices.append(len(groups) - 1)
    bitsets.append(_pack_bitsets(groups[-1], pending))
    if not is_narrow:
        encoder = replace(encoder, encodings=np.maximum(groups, 1).astype(np.uint8))
    return CategoricalSplits(encoder, np.array(output_indices, np.int64), np.concatenate(bitsets))


def _create_encoder(
    category_lists: HostArray,
    labels: Sequence[Any] | None,
    missing_range: tuple[float, float] | None,
) -> tuple[ColumnEncoder, HostArray]:
    """Return an encoder without groups, and the original code of each of its categories."""
    if labels is None:
        codes = np.unique(np.concatenate([np.zeros(1, np.int64), *category_lists]))
        # The last code stands for all that no split lists.
        codes = np.append(codes, codes[-1] + 1)
        codes = np.arange(codes[-1] + 1) if codes[-1] < _MAX_CONSECUTIVE_CODES else codes
        return ColumnEncoder(NUMBER, codes, missing_range=missing_range, reads_codes=True), codes
    kind, values = convert_labels(labels)
    codes = np.argsort(values)
    if missing_range is not None:
        codes = codes[(codes < missing_range[0]) | (codes > missing_range[1])]
    return ColumnEncoder(kind, values[codes]), codes


def _refine_groups(groups: HostArray, goes_left: HostArray) -> HostArray:
    """Divide the groups that a split separates, and index the result from 1."""
    keys = 2 * groups + goes_left
    return np.cumsum(np.bincount(keys) > 0)[keys]


def _pack_bitsets(bins: HostArray, left_masks: list[HostArray]) -> HostArray:
    """`bins` and each of `left_masks` have one entry per code."""
    bits = np.zeros((len(left_masks), N_BIN_VALUES), bool)
    for split_bits, goes_left in zip(bits, left_masks, strict=True):
        split_bits[bins[goes_left]] = True
    return np.packbits(bits, axis=1, bitorder="little").view("<i8")
