"""The sketch of all outputs' gradients on which a tree with vector leaves is grown.

`training.gradient_boosting.multi_output_tree` specifies it.
"""

from arrayboost.arrays import HostArray
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.common.primitives import to_int, where
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.records import Records
from arrayboost.backends.cpu.threading.chunks import get_chunk_slice
from arrayboost.backends.fused_boosting import SKETCH_STREAM


@jit_inline
def order_outputs(
    _a: int,
    n_sums: int,
    _c: int,
    thread_index: int,
    cursors: Records,
    seeds: HostArray,
    output_order: HostArray,
    signs: HostArray,
) -> None:
    """Write the output at each position, and the sign with which its gradients are added."""
    seed, n_outputs = hash_random(seeds[cursors[0].iteration], SKETCH_STREAM), len(output_order)
    for output in range(n_outputs):
        key, rank = hash_random(seed, output), 0
        for other in range(n_outputs):
            rank += to_int(hash_random(seed, other) < key)
        position = rank if n_sums < n_outputs else output
        output_order[position], signs[position] = output, 1.0 if key & 1 else -1.0


@jit_inline
def add_to_sketch(
    chunk_index: int,
    position: int,
    _c: int,
    thread_index: int,
    signs: HostArray,
    gradient_stats: HostArray,
    sketch: HostArray,
) -> None:
    """Add one output's (2, row) statistics to the (1 + n_sums, row) `sketch`."""
    rows, n_sums, sign = get_chunk_slice(chunk_index), len(sketch) - 1, signs[position]
    factor = 1.0 / len(signs) if position == len(signs) - 1 else 1.0
    hessians, hessian_sums = gradient_stats[0, rows], sketch[0, rows]
    for i in range(len(hessians)):
        hessian_sums[i] = (where(position > 0, hessian_sums[i], 0.0) + hessians[i]) * factor
    gradients, sums = gradient_stats[1, rows], sketch[1 + position % n_sums, rows]
    for i in range(len(gradients)):
        sums[i] = where(position >= n_sums, sums[i], 0.0) + sign * gradients[i]
