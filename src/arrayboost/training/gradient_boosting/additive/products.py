"""Matrix products on one thread. BLAS would use every core, whatever `n_jobs` is."""

from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

from arrayboost.arrays import Array

_get_controller = cache(ThreadpoolController)
_LIMIT_LOCK = Lock()
"""The limit is process-wide, so overlapping calls could restore the wrong one."""


def multiply_matrices(left: Array, right: Array) -> Array:
    with _LIMIT_LOCK, _get_controller().limit(limits=1, user_api="blas"):
        return left @ right
