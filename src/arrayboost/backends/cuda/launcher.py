"""Compilation of the kernels in `generated.cu` on first use, and launches on the current stream."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.kernel_source import extract_kernel_source
from arrayboost.backends.cuda.launch_config import (
    MAX_SHARED_BYTES,
    count_blocks,
    get_threads_per_block,
)

if TYPE_CHECKING:
    import cupy

# A fused multiply-add rounds once, where the other backends round twice.
COMPILER_OPTIONS = ("--fmad=false",)


def read_cuda_source() -> str:
    return files("arrayboost.backends.cuda").joinpath("generated.cu").read_text("utf-8")


class Launcher:
    """Launches a kernel by name, on a one-dimensional grid. Its device must be current.

    Arrays must be contiguous and have the kernel's dtypes; CuPy checks neither. An `int` or `float`
    is passed as 64 bits, and a named tuple of them as a struct. A NumPy scalar keeps its dtype, so
    one that is narrower than 64 bits must not be passed. None is passed as a null pointer.
    """

    def __init__(self, device_id: int) -> None:
        self.device_id = device_id
        self.n_processors = _count_multiprocessors(device_id)
        self.max_blocks = launch_config.GRID_STRIDE_BLOCKS_PER_PROCESSOR * self.n_processors

    def count_grid_stride_blocks(self, n_rows: int) -> int:
        """The grid size for a grid-stride loop, capped because each block ends with atomics."""
        return min(count_blocks(n_rows), self.max_blocks)

    def __call__(self, name: str, n_blocks: int, *arguments: Any, shared_bytes: int = 0) -> None:
        if not n_blocks:
            return  # CUDA rejects an empty grid, which a worker with no rows would launch.
        kernel = _load_kernel(self.device_id, name, shared_bytes > 0)
        converted = tuple(map(_convert_argument, arguments))
        kernel((n_blocks,), (get_threads_per_block(name),), converted, shared_mem=shared_bytes)


def _convert_argument(argument: Any) -> Any:
    if argument is None:
        return 0  # A 64-bit integer, like a pointer.
    return pack_struct(argument) if isinstance(argument, tuple) else argument


def clear_kernel_cache() -> None:
    """Make the next launch read and compile the source again."""
    _load_kernel.cache_clear()


@cache
def _count_multiprocessors(device_id: int) -> int:
    import cupy

    return int(cupy.cuda.Device(device_id).attributes["MultiProcessorCount"])


@cache
def _load_kernel(device_id: int, name: str, has_dynamic_shared_memory: bool) -> "cupy.RawKernel":
    """Compile one kernel, or read it from CuPy's disk cache. A fit runs a fraction of them."""
    import cupy

    source = extract_kernel_source(read_cuda_source(), name)
    kernel = cupy.RawModule(code=source, options=COMPILER_OPTIONS).get_function(name)
    if has_dynamic_shared_memory:
        # This is an attribute of the function, not of a launch, so it also applies in graphs.
        kernel.max_dynamic_shared_size_bytes = MAX_SHARED_BYTES
    return kernel


def pack_struct(fields: tuple[Any, ...]) -> HostArray:
    """Convert a named tuple to a one-element structured array, which CuPy passes by value."""
    return np.array([fields], get_struct_dtype(type(fields)))


@cache
def get_struct_dtype(tuple_type: Any) -> np.dtype[Any]:
    hints = get_type_hints(tuple_type).items()
    return np.dtype([(name, np.float64 if hint is float else np.int64) for name, hint in hints])
