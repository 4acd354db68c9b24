"""A second array library on the emulated GPU, with JAX's restrictions.

Its arrays reveal their device only through DLPack, have at most 32 bits, import only contiguous
memory, and support indexing and few functions. Any other computation must go through CuPy.
"""

import sys

import numpy as np

from tests.emulator import arrays
from tests.emulator.runtime import Device

iinfo = np.iinfo


class Array:
    def __init__(self, buffer):
        if buffer.dtype.itemsize == 8:
            with buffer.device:
                buffer = buffer.astype(f"{buffer.dtype.kind}4")
        self.buffer, self.device = buffer, f"accelerator {buffer.device.id}"
        self.shape, self.dtype, self.ndim = buffer.shape, buffer.dtype, buffer.ndim
        self.__dlpack__, self.__dlpack_device__ = buffer.__dlpack__, buffer.__dlpack_device__

    def __array_namespace__(self, api_version=None):
        return sys.modules[__name__]

    def __array__(self, dtype=None, copy=None):
        return self.buffer.get()

    def __getitem__(self, index):
        return Array(self.buffer[index])


def asarray(values, device="accelerator 0"):
    with Device(device.removeprefix("accelerator ")):
        return Array(arrays.asarray(values))


def from_dlpack(source):
    buffer = arrays.from_dlpack(source)
    assert buffer.flags.c_contiguous
    return Array(buffer)


def take(array, indices):
    with array.buffer.device:
        return Array(array.buffer[indices.buffer])


def concat(parts, axis=0):
    device = parts[0].buffer.device
    return Array(arrays.ndarray(np.concat([part.buffer.host for part in parts], axis), device))


def reshape(array, shape):
    return Array(arrays.ndarray(array.buffer.host.reshape(shape), array.buffer.device))
