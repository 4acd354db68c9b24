"""Array devices, and conversions between array libraries.

An `ArrayDevice` identifies where an array is stored: an Array API namespace and one of its devices.
The host is NumPy on the CPU.
"""

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import array_api_compat.numpy
import numpy as np
from array_api_compat import (
    array_namespace,
    device,
    is_array_api_obj,
    is_cupy_array,
    is_cupy_namespace,
    is_torch_array,
)

type Array = Any
"""An array of any library that follows the Array API."""

type HostArray = np.ndarray[Any, Any]

_DLPACK_CPU = 1
_DLPACK_CUDA_TYPES = 2, 13
"""The device types of CUDA memory and of CUDA managed memory."""
_DLPACK_ALIGNMENT_BYTES = 256
_NULL_CONTEXT = nullcontext()


class ArrayDevice(NamedTuple):
    """An Array API namespace `xp` and the object `handle` that it accepts as `device=`."""

    xp: Any
    handle: Any
    cuda_index: int | None = None
    """The index of the CUDA device, whichever library `xp` is."""

    @staticmethod
    def from_array(array: Array) -> "ArrayDevice":
        if isinstance(array, np.ndarray):
            return HOST
        return ArrayDevice(array_namespace(array), device(array), get_cuda_index(array))

    @property
    def is_host(self) -> bool:
        return self.xp is HOST.xp

    @property
    def is_cuda(self) -> bool:
        return not self.is_host and bool(is_cupy_namespace(self.xp))

    @property
    def shares_host_memory(self) -> bool:
        """Whether NumPy can read this device's arrays without a copy, as for PyTorch on the CPU."""
        return self.is_host or "cpu" in (
            getattr(self.handle, name, None) for name in ("type", "platform")
        )

    def activate(self) -> AbstractContextManager[Any]:
        """Return a context that makes this device current.

        CuPy computes on the current device, regardless of where the operands are stored.
        """
        return self.handle if self.is_cuda else _NULL_CONTEXT

    def to_device(self, array: Array) -> Array:
        """Return `array` on this device, copying it only if it is on another."""
        source = ArrayDevice.from_array(array)
        if source is self or (source.xp is self.xp and source.handle == self.handle):
            return array
        if (
            source.xp is not self.xp
            and self.cuda_index is not None
            and self.cuda_index == source.cuda_index
        ):
            with source.activate():
                return self.xp.from_dlpack(_make_exportable(array))
        host_array = to_host(array)
        if self.is_host:
            return host_array
        # No other array library supports long double.
        host_array = (
            host_array.astype(np.float64) if host_array.dtype == np.longdouble else host_array
        )
        result = self.xp.asarray(host_array, device=self.handle)
        if host_array.dtype.kind in "iu" and host_array.size and not self.is_cuda:
            _check_integer_range(host_array, self.xp.iinfo(result.dtype))
        return result

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        if self is HOST:
            return np.empty(shape, dtype)
        return self.xp.empty(shape, dtype=dtype, device=self.handle)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        return self.xp.full(shape, value, dtype=dtype, device=self.handle)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.xp.int64, device=self.handle)


HOST = ArrayDevice(array_api_compat.numpy, "cpu")


def get_cuda_index(values: Any) -> int | None:
    """Return the index of the CUDA device that holds `values`, or None if they are elsewhere."""
    if is_cupy_array(values):
        return int(values.device.id)
    # Arrow has the method, but raises for the data types that DLPack lacks.
    with suppress(AttributeError, TypeError):
        device_type, index = values.__dlpack_device__()
        if device_type in _DLPACK_CUDA_TYPES:
            return int(index)
    return None


def convert_to_cupy(values: Any) -> Any:
    """Return a CuPy view of another library's CUDA array, and any other value unchanged."""
    if is_cupy_array(values) or get_cuda_index(values) is None:
        return values
    try:
        import cupy
    except ImportError:
        # Without CuPy the array can still be copied to the host, as device="cpu" does.
        return values
    return cupy.from_dlpack(_make_exportable(values))


def get_output_device(X: Any, matrix_device: ArrayDevice) -> ArrayDevice:
    """Return the device for results: that of `X`, even if `X` was read through CuPy."""
    return (
        ArrayDevice.from_array(X)
        if matrix_device.is_cuda and is_array_api_obj(X)
        else matrix_device
    )


def _make_exportable(array: Array) -> Array:
    """Return the same values in a form that other libraries can import through DLPack."""
    if is_cupy_array(array):
        # JAX imports only contiguous, aligned memory.
        is_aligned = array.data.ptr % _DLPACK_ALIGNMENT_BYTES == 0
        return array if is_aligned and array.flags.c_contiguous else array.copy()
    array = array.detach() if is_torch_array(array) else array
    if is_array_api_obj(array) and str(array.dtype).endswith("bfloat16"):
        xp = array_namespace(array)
        return xp.astype(array, xp.float32)
    return array


def _check_integer_range(integers: HostArray, dtype_info: Any) -> None:
    """Unless its 64-bit mode is on, JAX wraps 64-bit integers to 32 bits without an error."""
    if dtype_info.bits < 8 * integers.itemsize and not (
        dtype_info.min <= integers.min() and integers.max() <= dtype_info.max
    ):
        raise ValueError(
            f"Integers from {integers.min()} to {integers.max()} do not fit the "
            f"{dtype_info.bits}-bit arrays of X's library. In JAX, enable jax_enable_x64; or pass "
            "X as a NumPy array."
        )


def to_host(array: Array) -> HostArray:
    if isinstance(array, np.ndarray):
        return array
    if is_cupy_array(array := convert_to_cupy(array)):
        return array.get()
    return np.from_dlpack(array, device="cpu")


def is_dask(values: Any) -> bool:
    # Inspect the type: a data frame resolves unknown attributes as column names.
    return hasattr(type(values), "__dask_graph__")


def compute_if_dask(values: Any) -> Any:
    return values.compute() if is_dask(values) else values


def make_read_only(array: Array) -> Array:
    """Return a read-only view of `array`, or a copy if its library has no such views."""
    if not isinstance(array, np.ndarray):
        return ArrayDevice.from_array(array).xp.asarray(array, copy=True)
    view = array.view()
    view.flags.writeable = False
    return view


def convert_to_array(values: Any) -> Any:
    """Wrap an object that exports a buffer but does not implement the Array API.

    Any array on a CUDA device becomes a CuPy view. Other values are returned unchanged.
    """
    if isinstance(values, np.ndarray):
        return values
    values = convert_to_cupy(values)
    if is_array_api_obj(values):
        return values if is_cupy_array(values) else _make_exportable(values)
    if hasattr(values, "__array__") and not hasattr(values, "__cuda_array_interface__"):
        return values
    supports_dlpack = hasattr(values, "__dlpack__")
    if supports_dlpack and values.__dlpack_device__()[0] == _DLPACK_CPU:
        return np.from_dlpack(values)
    if supports_dlpack or hasattr(values, "__cuda_array_interface__"):
        import cupy

        return cupy.from_dlpack(values) if supports_dlpack else cupy.asarray(values)
    return values


def is_any_true(mask: Array) -> bool:
    device = ArrayDevice.from_array(mask)
    if device.is_cuda and mask.size:
        # CuPy ships `max` compiled, but takes seconds to compile `any` on its first use.
        return bool(device.xp.max(mask.view(np.uint8)))
    return bool(device.xp.any(mask))


def promote_finite_float32(array: Array) -> Array:
    """Do `promote_subnormals` in fewer operations, for a CuPy float32 array of finite values."""
    xp = ArrayDevice.from_array(array).xp
    # With the sign and the other bits in their float64 positions, only the exponent bias differs.
    bits = xp.astype(array.view(xp.int32), xp.int64)
    bits <<= 29
    bits &= ~(7 << 60)
    return bits.view(xp.float64) * 2.0 ** (1023 - 127)


def promote_subnormals(array: Array) -> Array:
    """Convert a CuPy float32 array to float64 exactly, and return other arrays unchanged.

    CuPy flushes subnormal float32 values to 0, so they are decoded from their bits.
    """
    device = ArrayDevice.from_array(array)
    xp = device.xp
    if not device.is_cuda or array.dtype != xp.float32:
        return array
    bits = array.view(xp.int32)
    magnitude_bits = bits & 0x7FFFFFFF
    subnormal = (
        xp.astype(xp.where(bits < 0, -magnitude_bits, magnitude_bits), xp.float64) * 2.0**-149
    )
    return xp.where(magnitude_bits < 1 << 23, subnormal, xp.astype(array, xp.float64))
