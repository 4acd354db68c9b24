"""Device arrays that reject what CuPy's reject, and log every transfer to or from the host."""

from types import SimpleNamespace
from weakref import WeakValueDictionary

import numpy as np

from tests.emulator.ordering import is_pinned
from tests.emulator.runtime import (
    Device,
    assert_not_capturing,
    finish_uploads,
    get_current_stream,
    record_event,
    start_upload,
)

DLPACK_CPU_DEVICE = 1, 0
DLPACK_CUDA_TYPE = 2
MAX_ARRAY_ELEMENTS = 1 << 31
allocations = WeakValueDictionary()
"""The buffers that a device array still references, by address."""


def get_base_array(host):
    return host if host.base is None else host.base


class ndarray:
    __array_ufunc__ = None

    def __init__(self, host, device=None):
        self.host, self.device = np.asarray(host), device or Device()
        if device is None:
            allocations[get_base_array(self.host).ctypes.data] = get_base_array(self.host)

    shape = property(lambda self: self.host.shape)
    dtype = property(lambda self: self.host.dtype)
    ndim = property(lambda self: self.host.ndim)
    size = property(lambda self: self.host.size)
    data = property(lambda self: SimpleNamespace(ptr=self.host.ctypes.data))
    flags = property(lambda self: self.host.flags)
    T = property(lambda self: ndarray(self.host.T, self.device))

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self):
        get_current_stream().record_access(self.host)
        get_current_stream().complete()
        record_event("download", n_bytes=self.host.nbytes)
        finish_uploads()
        return self.host.copy()

    def set(self, host, stream=None):
        assert (host.shape, host.dtype) == (self.shape, self.dtype)
        assert self.host.flags.c_contiguous
        if stream is not None:
            assert stream.device == self.device
            record_event("upload", "pinned" if is_pinned(host) else "pageable", host.nbytes)
            stream.enqueue_copy(host, self.host)
            return
        record_event("upload", n_bytes=host.nbytes)
        start_upload(host)
        self.host[...] = host

    def __dlpack_device__(self):
        return DLPACK_CUDA_TYPE, self.device.id

    def __dlpack__(self, *, dl_device=None, **options):
        if dl_device is None:
            return self
        if dl_device != DLPACK_CPU_DEVICE:
            raise BufferError("The array is not in host memory.")
        return self.get().__dlpack__(max_version=options.get("max_version"))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self.host)

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else (index,)
        if not any(isinstance(part, ndarray | np.ndarray) for part in parts):
            # A view launches no kernel, so any device may be current.
            return ndarray(self.host[(*parts, ...) if ... not in parts else parts], self.device)
        if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
            record_event("download", "boolean mask size")
        record_event("array", "__getitem__")
        return _wrap_result(_unwrap_argument(self)[_unwrap_argument(index)])

    def view(self, dtype):
        return ndarray(self.host.view(dtype), self.device)


def _unwrap_argument(value, is_accessed=True):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type numpy.ndarray.")
    if isinstance(value, ndarray):
        if value.device != Device():
            raise ValueError("The array's device is not the current device.")
        if is_accessed:
            get_current_stream().record_access(value.host)
        return value.host
    if type(value) in (list, tuple):
        return type(value)(_unwrap_argument(part, is_accessed) for part in value)
    return value


def _wrap_result(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(value)
    return tuple(map(_wrap_result, value)) if isinstance(value, tuple) else value


_DATA_DEPENDENT_SHAPE_FUNCTIONS = {"nonzero", "unique", "flatnonzero"}
_VIEW_FUNCTIONS = {"reshape", "ravel", "transpose", "broadcast_to", "expand_dims", "squeeze"}
_SUBNORMAL_FLUSHING_FUNCTIONS = {
    "astype",
    "__eq__",
    "__ne__",
    "__lt__",
    "__le__",
    "__gt__",
    "__ge__",
}


def _flush_subnormals(value):
    """CuPy compiles its built-in kernels with -ftz=true."""
    if isinstance(value, ndarray) and value.dtype == np.float32:
        is_subnormal = np.abs(value.host) < np.finfo(np.float32).tiny
        return ndarray(np.where(is_subnormal, np.float32(0), value.host), value.device)
    return value


def wrap_numpy_function(function):
    name = getattr(function, "__name__", "")

    def wrapper(*arguments, **options):
        if name in _DATA_DEPENDENT_SHAPE_FUNCTIONS:
            record_event("download", f"{name} output size")
        if name in _SUBNORMAL_FLUSHING_FUNCTIONS:
            arguments = tuple(map(_flush_subnormals, arguments))
        if name == "empty" and np.prod(arguments[0], dtype=float) > MAX_ARRAY_ELEMENTS:
            raise MemoryError(f"Out of memory allocating an array of shape {arguments[0]}.")
        with np.errstate(all="ignore"):
            result = function(
                *_unwrap_argument(arguments, name not in _VIEW_FUNCTIONS),
                **{k: _unwrap_argument(v) for k, v in options.items()},
            )
        if name == "empty":
            assert_not_capturing("allocation")
            result.reshape(-1).view(np.uint8).fill(0xA5)
            # CuPy's pool may return memory that earlier work on the stream still uses.
            get_current_stream().record_access(result)
        elif name not in _VIEW_FUNCTIONS and isinstance(
            result, np.ndarray | np.generic | tuple | None
        ):
            record_event("array", name)
        return _wrap_result(result)

    wrapper.__name__, wrapper.__doc__ = name, ""
    return wrapper


def _wrap_in_place_operator(method):
    def wrapper(self, other):
        record_event("array", method.__name__)
        method(_unwrap_argument(self), _unwrap_argument(other))
        return self

    return wrapper


for _name in (
    "add",
    "sub",
    "mul",
    "matmul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(ndarray, _method, wrap_numpy_function(getattr(np.ndarray, _method)))
    setattr(ndarray, f"__i{_name}__", _wrap_in_place_operator(getattr(np.ndarray, f"__i{_name}__")))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs", "setitem"):
    setattr(ndarray, f"__{_name}__", wrap_numpy_function(getattr(np.ndarray, f"__{_name}__")))
for _name in ("argsort", "astype", "copy", "fill", "ravel", "reshape", "sort"):
    setattr(ndarray, _name, wrap_numpy_function(getattr(np.ndarray, _name)))


def array(source, dtype=None, copy=True):
    if isinstance(source, ndarray):
        is_reusable = not copy and dtype in (None, source.dtype) and source.device == Device()
        return source if is_reusable else ndarray(np.array(source.host, dtype))
    host = np.array(source, dtype)
    if host.dtype.kind not in "biufc" or host.dtype == np.longdouble:
        raise ValueError(f"Unsupported dtype {host.dtype}.")
    record_event("upload", n_bytes=host.nbytes)
    return ndarray(host)


def from_dlpack(source):
    """The emulator's DLPack capsule for device memory is the device array itself."""
    assert source.__dlpack_device__()[0] == DLPACK_CUDA_TYPE
    return source.__dlpack__()


def asarray(source, dtype=None):
    return array(source, dtype, copy=False)
