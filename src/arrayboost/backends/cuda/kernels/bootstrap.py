"""Bootstrap sampling: the number of times that each row is drawn."""

from cupyx import jit

from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.cuda.kernels.dialect import Int32Ptr, Int64Ptr, int64
from arrayboost.backends.cuda.kernels.partitioning import find_interval
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index


def count_bootstrap_draws(
    n_draws: int, seed: int, n_intervals: int, bounds: Int64Ptr, counts: Int32Ptr
) -> None:
    """Add each draw to the zeroed count of its interval, with one thread per draw."""
    draw = get_global_thread_index()
    if draw < n_draws:
        interval = find_interval(bounds, int64(0), n_intervals, hash_random(seed, draw))
        jit.atomic_add(counts, interval, 1)
