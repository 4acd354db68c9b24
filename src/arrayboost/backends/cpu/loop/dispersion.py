"""The dispersion of a tree's gradients, which `tree.dispersion` specifies."""

import math

from numba import float64, uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common.tree_rules import DISPERSION_SUM_WIDTH, compute_squared_residual
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.objectives.row_weights import load_weight
from arrayboost.backends.cpu.simd.intrinsics import allocate_on_stack


@jit_inline
def estimate_dispersion(
    _a: int,
    _b: int,
    _c: int,
    thread_index: int,
    row_indices: HostArray,
    gradient_stats: HostArray,
    frequency_weights: HostArray | None,
    scratch: HostArray,
    dispersion: HostArray,
) -> None:
    """Write the one element of `dispersion`. `scratch` is (2, len(row_indices))."""
    hessians, terms, total, dispersion[0] = scratch[0], scratch[1], 0.0, 0.0
    for stat in range(len(gradient_stats)):
        values, weighted = gradient_stats[stat], scratch[min(stat, 1)]
        for i in range(len(row_indices)):
            row = row_indices[i]
            weighted[i] = values[uint64(row)] * load_weight(frequency_weights, row)
        stat_sum = _sum_in_order(weighted)
        if stat == 0:
            total = stat_sum
        elif total > 0:
            for i in range(len(terms)):
                terms[i] = compute_squared_residual(hessians[i], terms[i], stat_sum / total)
            dispersion[0] += _sum_in_order(terms) / total
        else:
            dispersion[0] = math.inf


@jit_inline
def _sum_in_order(values: HostArray) -> float:
    partial_sums, total = allocate_on_stack(float64, DISPERSION_SUM_WIDTH), 0.0
    for i in range(DISPERSION_SUM_WIDTH):
        partial_sums[i] = 0.0
    for start in range(0, len(values), DISPERSION_SUM_WIDTH):
        block = values[start : start + DISPERSION_SUM_WIDTH]
        for i in range(len(block)):
            partial_sums[i] += block[i]
    for i in range(DISPERSION_SUM_WIDTH):
        total += partial_sums[i]
    return total
