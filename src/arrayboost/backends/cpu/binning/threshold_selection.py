"""Selecting at most `max_bins - 1` bin thresholds from a column's candidates.

The rules are in `common.threshold_rules`. This serves every backend that does not implement
`SupportsBracketSelection`, and all sparse input.
"""

from arrayboost.arrays import HostArray
from arrayboost.backends.common import threshold_rules
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.common.threshold_rules import (
    MAX_WEIGHT,
    compute_quantile_weight,
    is_light_weight,
    is_next_candidate_closer,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel, register_module_functions

register_module_functions(threshold_rules)


@jit_inline
def _find_max_light_weight(weights: HostArray, total: int, max_bins: int) -> int:
    """Return the largest weight of a value that is not heavy."""
    n_heavy, ceiling = 0, MAX_WEIGHT
    while True:
        heaviest = n_tied = 0
        for i in range(len(weights)):
            heaviest = max(heaviest, where(weights[i] < ceiling, weights[i], 0))
        for i in range(len(weights)):
            n_tied += to_int(weights[i] == heaviest)
        for _ in range(max(n_tied, 1)):
            if is_light_weight(heaviest, total, max_bins, n_heavy):
                return heaviest
            n_heavy, total = n_heavy + 1, total - heaviest
        ceiling = heaviest


@jit_inline
def _select_quantile_thresholds(
    weights: HostArray,
    max_light_weight: int,
    max_bins: int,
    tail_refinement: float,
    candidate_indices: HostArray,
    is_selected: HostArray,
) -> None:
    """Isolate each heavy value, and put the remaining thresholds at quantiles of the others.

    `weights` has the weight between each two candidates, and is overwritten.
    """
    n_remaining, light_total = max_bins - 1, 0
    for threshold in range(len(weights) - 1):
        if max(weights[threshold], weights[threshold + 1]) > max_light_weight:
            is_selected[candidate_indices[threshold]], n_remaining = True, n_remaining - 1
    for i in range(len(weights)):
        weights[i] = light_total = light_total + where(weights[i] > max_light_weight, 0, weights[i])
    threshold = 0
    for step in range(1, n_remaining + 1):
        target = compute_quantile_weight(step, n_remaining, light_total, tail_refinement)
        while threshold < len(weights) - 2 and is_next_candidate_closer(
            weights[threshold], weights[threshold + 1], target
        ):
            threshold += 1
        is_selected[candidate_indices[threshold]] = True


@jit_inline
def select_column_thresholds(
    weight_below: HostArray,
    total: int,
    max_bins: int,
    tail_refinement: float,
    scratch: HostArray,
    is_selected: HostArray,
) -> None:
    """Mark at most `max_bins - 1` of a column's candidates: all distinct ones, if they fit.

    `weight_below` is each candidate's cumulative weight. `scratch` has shape (2, candidates + 1).
    """
    candidate_indices, weights, n_distinct, previous = scratch[0], scratch[1], 0, 0
    for index in range(len(weight_below)):
        if index == 0 or weight_below[index] != previous:
            weight = weight_below[index] - previous
            candidate_indices[n_distinct], weights[n_distinct] = index, weight
            n_distinct, previous = n_distinct + 1, weight_below[index]
    weights[n_distinct] = total - previous
    if n_distinct < max_bins:
        for threshold in range(n_distinct):
            is_selected[candidate_indices[threshold]] = True
    else:
        max_light_weight = _find_max_light_weight(weights[: n_distinct + 1], total, max_bins)
        _select_quantile_thresholds(
            weights[: n_distinct + 1],
            max_light_weight,
            max_bins,
            tail_refinement,
            candidate_indices,
            is_selected,
        )


@jit_kernel
def select_thresholds(
    weight_below: HostArray,
    totals: HostArray,
    n_candidates: HostArray,
    max_bins: int,
    tail_refinement: float,
    scratch: HostArray,
    is_selected: HostArray,
) -> None:
    """Mark the bin thresholds in `is_selected`, of shape (column, candidate), initially False.

    The first three arguments are the host fields of `CandidateThresholds`.
    """
    for column in range(len(totals)):
        column_weights = weight_below[column, : n_candidates[column]]
        select_column_thresholds(
            column_weights, totals[column], max_bins, tail_refinement, scratch, is_selected[column]
        )
