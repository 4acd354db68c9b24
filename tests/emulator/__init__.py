"""An emulator of CuPy and a GPU, so that whole fits run through the CUDA backend on any machine.

`arrays` wraps NumPy arrays with CuPy's restrictions, `kernels` runs the generated CUDA source on
the CPU, `runtime` has devices, streams and graphs, `ordering` detects races between streams, and
`install` registers them as `cupy`.
"""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.emulator import arrays, kernels, ordering, runtime
from tests.emulator.runtime import log

__all__ = ["install", "log"]


def install():
    cuda = _register_module(
        "cupy.cuda",
        Device=runtime.Device,
        Stream=runtime.Stream,
        Event=runtime.StreamEvent,
        alloc_pinned_memory=ordering.allocate_pinned_memory,
        get_current_stream=runtime.get_current_stream,
        runtime=SimpleNamespace(getDeviceCount=lambda: runtime.N_DEVICES),
        device=_register_module("cupy.cuda.device", Device=runtime.Device),
    )
    linalg, fft = (
        _register_module(f"cupy.{name}", **_wrap_namespace(getattr(np, name)))
        for name in ("linalg", "fft")
    )
    overrides = {"ndarray": arrays.ndarray, "asarray": arrays.asarray, "array": arrays.array}
    overrides |= {"asnumpy": arrays.ndarray.get, "RawModule": kernels.RawModule}
    overrides |= {
        "argsort": arrays.wrap_numpy_function(_stable_argsort),
        "from_dlpack": arrays.from_dlpack,
    }
    _register_module("cupy", **_wrap_namespace(np) | overrides, cuda=cuda, linalg=linalg, fft=fft)


def _stable_argsort(array, axis=-1, kind=None):
    """CuPy's sort is stable for every `kind`, so it breaks ties differently from NumPy's."""
    return np.argsort(array, axis, kind="stable")


def _register_module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module


def _wrap_namespace(namespace):
    """Return NumPy's types and constants unchanged, and its functions wrapped for device arrays."""
    members = {
        name: getattr(namespace, name) for name in namespace.__all__ if name in vars(namespace)
    }
    return {
        name: arrays.wrap_numpy_function(member)
        if callable(member) and not isinstance(member, type)
        else member
        for name, member in members.items()
        if not name.startswith("_") and not isinstance(member, ModuleType)
    }
