"""The passes of Cox's partial likelihood, and the pair counts of the concordance index.

`common.risk_sets` defines the terms. There are few enough time bins for a thread's sums and the
cumulative hazards to stay in its cache, so the rows are read in order and are never sorted.
"""

from numba import uint64

from arrayboost.arrays import HostArray
from arrayboost.backends.common import risk_sets
from arrayboost.backends.common.portable_math import log
from arrayboost.backends.common.risk_sets import (
    HIGH_LIMB,
    LOG_RISK,
    LOW_LIMB,
    MIN_LOG_RISK,
    N_RISK_STATS,
    WEIGHT,
    RiskRows,
    compute_cox_derivatives,
    quantize_risk_stats,
)
from arrayboost.backends.cpu.decorators import jit_inline, jit_kernel, register_module_functions
from arrayboost.backends.cpu.threading.chunks import get_chunk_slice

register_module_functions(risk_sets)


@jit_inline
def sum_risk_stats(
    chunk_index: int,
    thread_index: int,
    rows: RiskRows,
    frequency_weights: HostArray,
    scale: float,
    partial_sums: HostArray,
) -> None:
    """Add a chunk's statistics to `partial_sums`, of shape (thread, time code, stat)."""
    chunk, sums = get_chunk_slice(chunk_index), partial_sums[thread_index]
    time_codes, log_risks, risks = rows.time_codes[chunk], rows.log_risks[chunk], rows.risks[chunk]
    weights, frequencies = rows.relative_weights[chunk], frequency_weights[chunk]
    for i in range(len(time_codes)):
        stats = quantize_risk_stats(log_risks[i], risks[i], weights[i], frequencies[i], scale)
        time_code = uint64(time_codes[i])
        for stat in range(N_RISK_STATS):
            sums[time_code, stat] += stats[stat]


@jit_inline
def compute_cox_gradients(
    chunk_index: int,
    thread_index: int,
    rows: RiskRows,
    frequency_weights: HostArray,
    cumulative_hazards: HostArray,
    gradient_stats: HostArray,
) -> None:
    chunk = get_chunk_slice(chunk_index)
    time_codes, risks = rows.time_codes[chunk], rows.risks[chunk]
    frequencies = frequency_weights[chunk]
    hessians, gradients = gradient_stats[0, chunk], gradient_stats[1, chunk]
    for i in range(len(time_codes)):
        expected_events = risks[i] * cumulative_hazards[uint64(time_codes[i] >> 1)]
        hessian, gradient = compute_cox_derivatives(time_codes[i], expected_events, frequencies[i])
        hessians[i], gradients[i] = hessian, gradient


@jit_kernel
def scan_risk_sets(sums: HostArray, scale: float, cumulative_hazards: HostArray) -> float:
    """Write Breslow's cumulative hazard of each time bin, from the (time code, stat) `sums`.

    Return the negative log partial likelihood, minus that of a constant risk, per unit of event
    weight. Without events it is 0.
    """
    high_limb = low_limb = weight = total_event_weight = 0
    loss = 0.0
    for time_bin in range(len(cumulative_hazards) - 1, -1, -1):
        censored, events = 2 * time_bin, 2 * time_bin + 1
        high_limb += sums[censored, HIGH_LIMB] + sums[events, HIGH_LIMB]
        low_limb += sums[censored, LOW_LIMB] + sums[events, LOW_LIMB]
        weight += sums[censored, WEIGHT] + sums[events, WEIGHT]
        event_weight, hazard = sums[events, WEIGHT], 0.0
        if event_weight > 0:
            risk = high_limb + low_limb / scale
            hazard = event_weight / risk
            loss += event_weight * log(risk / weight) - MIN_LOG_RISK * sums[events, LOG_RISK]
            total_event_weight += event_weight
        cumulative_hazards[time_bin] = hazard
    for time_bin in range(1, len(cumulative_hazards)):
        cumulative_hazards[time_bin] += cumulative_hazards[time_bin - 1]
    return loss / max(total_event_weight, 1)


@jit_kernel
def sum_concordant_pairs(
    ranks: HostArray,
    tie_bounds: HostArray,
    n_comparable: HostArray,
    weights: HostArray,
    fenwick_tree: HostArray,
) -> float:
    """Return the weight of the concordant pairs, plus half that of the pairs with tied risks.

    Row i is compared with the first `n_comparable[i]` rows, a count that is 0 or never decreases.
    `ranks` are those of the risks, and the ranks from `tie_bounds[0, i]` to below
    `tie_bounds[1, i]` tie with row i. `fenwick_tree` starts as n_rows + 1 zeros.
    """
    n_inserted, total = 0, 0.0
    for row in range(len(ranks)):
        if n_comparable[row] == 0:
            continue
        while n_inserted < n_comparable[row]:
            node = ranks[n_inserted] + 1
            while node < len(fenwick_tree):
                fenwick_tree[node] += weights[n_inserted]
                node += node & -node
            n_inserted += 1
        weight_below = 0.0
        for side in range(2):
            node = tie_bounds[side, row]
            while node > 0:
                weight_below += fenwick_tree[node]
                node -= node & -node
        total += 0.5 * weights[row] * weight_below
    return total
