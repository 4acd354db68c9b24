"""Thresholds for a `max_bins` above 255.

The backends select among a few thousand candidates, which are too few for that. Here every distinct
value of the row sample is a candidate. This runs on the host, for every backend.
"""

from collections.abc import Iterator

import numpy as np

from arrayboost.arrays import HOST, Array, HostArray, to_host
from arrayboost.backends.common.sorting import CandidateThresholds
from arrayboost.backends.records import MAX_BINS_PER_FEATURE
from arrayboost.data.binning.thresholds import BinSpacing, select_brackets
from arrayboost.data.matrix import MISSING_INTEGER, InputMatrix, SparseMatrix


def find_fine_brackets(
    matrix: InputMatrix,
    rows: Array | None,
    quantized_weights: Array | None,
    spacing: BinSpacing,
    features: HostArray,
) -> Iterator[tuple[int, HostArray]]:
    """Yield (feature, brackets) for those of `features` that have over 255 distinct values.

    The arguments are those of `find_threshold_brackets`.
    """
    rows = None if rows is None else to_host(rows)
    weights = None if quantized_weights is None else to_host(quantized_weights)
    if isinstance(matrix, SparseMatrix):
        matrix, rows = SparseMatrix(matrix.get_csr_rows(rows)), None
        entry_counts = np.bincount(matrix.values.indices, minlength=matrix.n_features)
        features = features[entry_counts[features] >= MAX_BINS_PER_FEATURE]
    for feature in features.tolist():
        values = matrix.read_block(HOST, rows, range(feature, feature + 1))[:, 0]
        is_present = values == values
        if matrix.is_columnar and values.dtype == np.int64:
            is_present = values != MISSING_INTEGER
        distinct, cumulative_weights = _accumulate_weights(
            values[is_present], None if weights is None else weights[is_present]
        )
        if len(distinct) > MAX_BINS_PER_FEATURE:
            candidates = CandidateThresholds(
                distinct[None, :-1],
                distinct[None, 1:],
                cumulative_weights[None, :-1],
                cumulative_weights[-1:],
                np.array([len(distinct) - 1]),
            )
            yield feature, select_brackets(candidates, spacing)[0]


def _accumulate_weights(
    values: HostArray, weights: HostArray | None
) -> tuple[HostArray, HostArray]:
    """Return the sorted distinct values, and the weight of the rows up to and including each."""
    distinct, counts = np.unique(values, return_counts=True)
    row_counts = np.cumsum(counts, dtype=np.int64)
    if weights is None:
        return distinct, row_counts
    return distinct, np.cumsum(weights[np.argsort(values)], dtype=np.int64)[row_counts - 1]
