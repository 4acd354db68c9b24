"""Detection of entities whose rows are similar but not equal, such as noisy repeated measurements.

Such rows either share an identifier or are consecutive. Both are tested in the same way: in the
ranks of a many-valued numeric column, a row must be much closer to its candidate partner than to a
control row, and about as far from the control as from a random row.
"""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random

_MIN_SIMILARITY, _MIN_Z_SCORE = 0.3, 5
"""The relative decrease in rank distance, which is 0.3 at a correlation of about 0.5."""
_MIN_CONTROL_DISTANCE = 0.8
"""Relative to a random row. A closer control shows a trend or a correlation of columns."""
_MAX_PAIRS = 2048
_CONTROL_LAG = 16
"""Rows this far apart belong to different entities. Longer runs are trends or categories."""
_MIN_RUN_COLUMNS = 2
_MAX_WINDOW, _MIN_WINDOW, _MIN_WINDOW_COUNT = 16, 4, 40
_BLOCK_SIZE = 128


def find_similar_columns(
    ranks: HostArray, rows: HostArray, partners: HostArray, controls: HostArray
) -> HostArray:
    """Return a mask of the columns in which `rows` are closer to `partners` than to `controls`.

    `ranks` is (column, row). The other three are row indices of equal length.
    """
    step = max(1, len(rows) // _MAX_PAIRS)
    rows, partners, controls = rows[::step], partners[::step], controls[::step]
    control_distances = _compute_distances(ranks, rows, controls)
    decreases = control_distances - _compute_distances(ranks, rows, partners)
    totals = decreases.sum(axis=1)
    is_significant = totals > _MIN_Z_SCORE * np.sqrt((decreases * decreases).sum(axis=1))
    control_totals = control_distances.sum(axis=1)
    random_totals = _compute_distances(ranks, rows, hash_random(3, rows) % ranks.shape[1]).sum(
        axis=1
    )
    is_local = control_totals >= _MIN_CONTROL_DISTANCE * random_totals
    return is_significant & is_local & (totals >= _MIN_SIMILARITY * control_totals)


def find_run_boundaries(ranks: HostArray, indices: HostArray, count: int) -> HostArray | None:
    """Return where to cut the rows into blocks that keep short runs of similar rows together.

    `ranks` is (column, row) for the sampled rows, whose increasing `indices` are below `count`.
    Return None if consecutive rows are no more similar than others.
    """
    rows = np.flatnonzero(np.diff(indices) == 1)
    distant = np.searchsorted(indices, indices[rows] + _CONTROL_LAG) % len(indices)
    is_similar = find_similar_columns(ranks, rows, rows + 1, distant)
    if np.count_nonzero(is_similar) < _MIN_RUN_COLUMNS:
        return None
    if len(indices) < count:
        # The ends of the runs are unknown, but long blocks divide few of them.
        return np.arange(_BLOCK_SIZE, count, _BLOCK_SIZE)
    ranks = ranks[is_similar] * (len(indices) // (ranks[is_similar].max(axis=1, keepdims=True) + 1))
    steps = _compute_distances(ranks, rows, rows + 1).sum(axis=0)
    window = min(max(count // _MIN_WINDOW_COUNT, _MIN_WINDOW), _MAX_WINDOW)
    starts = np.arange(0, len(steps) - window + 1, window)
    return 1 + starts + steps[: len(starts) * window].reshape(-1, window).argmax(axis=1)


def _compute_distances(ranks: HostArray, rows: HostArray, others: HostArray) -> HostArray:
    return np.abs(ranks[:, rows].astype(np.int64) - ranks[:, others])
