"""Harrell's concordance index: the fraction of comparable pairs that the risks order correctly."""

from typing import Any

import numpy as np

from arrayboost.arrays import HOST, Array, HostArray, to_host
from arrayboost.backends.host import sum_concordant_pairs
from arrayboost.data.shard import RowShard
from arrayboost.data.survival_targets import check_survival_targets
from arrayboost.data.validation import check_targets, check_weights, take_rows

TIE_TOLERANCE = 1e-8
"""Risks within this of each other tie, as in scikit-survival."""


def score_risks(risks: Array, y: Any, sample_weight: Any) -> float:
    """Validate the user's arguments, and return the concordance. Rows of weight 0 are dropped."""
    shard = RowShard.create_single_process(risks.shape[0])
    y = check_targets(y, shard.n_rows, allow_multi_output=True)
    weights = check_weights(HOST, 1.0 if sample_weight is None else sample_weight, shard)
    (rows,) = np.nonzero(weights)
    y = check_survival_targets(HOST, shard, take_rows(y, rows))
    return compute_concordance(y.T, to_host(risks)[rows], weights[rows])


def compute_concordance(y: Array, risks: Array, weights: Array) -> float:
    """`y` is (row, 2) events and times. This takes O(n log n) time, on the host.

    An event is comparable with every row of a later time, and with the censored rows of its own
    time. A pair has the product of its rows' weights, and counts half if their risks tie.
    """
    (events, times), risks, weights = to_host(y).T, to_host(risks), to_host(weights)
    # By decreasing time with censored rows first, an event's comparable rows are a prefix.
    order = np.lexsort((events, -times))
    events, times, risks = events[order], times[order], risks[order]
    weights = weights[order] / weights.max()
    starts_run = np.concatenate([[True], (np.diff(times) != 0) | (np.diff(events) != 0)])
    run_starts = np.maximum.accumulate(np.where(starts_run, np.arange(len(order)), 0))
    n_comparable = np.where(events > 0, run_starts, 0)
    total = np.sum(weights * np.cumulative_sum(weights, include_initial=True)[n_comparable])
    if not total > 0:
        raise ValueError(
            "The concordance is not defined, because y has no comparable pair: an event, and "
            "another row that is known to have no event until that time."
        )
    ranks, tie_bounds = _rank_risks(risks)
    fenwick_tree = np.zeros(len(order) + 1)
    concordant = sum_concordant_pairs(ranks, tie_bounds, n_comparable, weights, fenwick_tree)
    return min(float(concordant / total), 1.0)


def _rank_risks(risks: HostArray) -> tuple[HostArray, HostArray]:
    """Return each row's rank, and the (2, row) start and stop of the ranks that tie with it."""
    order = np.argsort(risks, kind="stable")
    sorted_risks = risks[order]
    ranks, tie_bounds = np.empty(len(order), np.int64), np.empty((2, len(order)), np.int64)
    ranks[order] = np.arange(len(order))
    tie_bounds[0, order] = np.searchsorted(sorted_risks, sorted_risks - TIE_TOLERANCE, "left")
    tie_bounds[1, order] = np.searchsorted(sorted_risks, sorted_risks + TIE_TOLERANCE, "right")
    return ranks, tie_bounds
