"""Pointer types, the CUDA intrinsics that `cupyx.jit` lacks, and `common.primitives` for CUDA."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from arrayboost.backends.common.primitives import Value
from arrayboost.backends.cuda.kernel_params import LimbLayout
from arrayboost.backends.records import FeatureSampler, QuantizationScales, SplitParams

uint8: Any = np.uint8
int16: Any = np.int16
int32: Any = np.int32
uint32: Any = np.uint32
int64: Any = np.int64
uint64: Any = np.uint64
float64: Any = np.float64

type BoolPtr = Annotated[Any, np.bool]
type UInt8Ptr = Annotated[Any, uint8]
type Int16Ptr = Annotated[Any, int16]
type Int32Ptr = Annotated[Any, int32]
type UInt32Ptr = Annotated[Any, uint32]
type Int64Ptr = Annotated[Any, int64]
type AtomicInt64Ptr = Annotated[Any, uint64]
"""An int64 array, declared unsigned because CUDA's 64-bit `atomicAdd` is."""
type Float64Ptr = Annotated[Any, float64]
# A CUDA graph freezes argument values, so structs that change between trees are passed by pointer.
# Dereferencing one at each use, rather than once, keeps its unused fields out of registers.
type SplitParamsPtr = Annotated[Any, SplitParams]
type FeatureSamplerPtr = Annotated[Any, FeatureSampler]
type QuantizationScalesPtr = Annotated[Any, QuantizationScales]
type LimbLayoutPtr = Annotated[Any, LimbLayout]


@dataclass(frozen=True)
class Intrinsic:
    """A CUDA function. If `return_type` is None, it returns the type of its second argument."""

    name: str
    return_type: Any = None

    def __call__(self, *arguments: Value) -> Value:
        raise TypeError(f"{self.name} can be called only in a CUDA kernel.")


is_null = Intrinsic("!", np.bool)
"""Whether a pointer is null. The host passes None for an array that is absent."""
scalbn = Intrinsic("scalbn", float64)
ballot_sync = Intrinsic("__ballot_sync", uint32)
shfl_sync = Intrinsic("__shfl_sync")
popc = Intrinsic("__popc", int32)
fabs = Intrinsic("fabs", float64)
double_as_longlong = Intrinsic("__double_as_longlong", int64)
longlong_as_double = Intrinsic("__longlong_as_double", float64)

# The translator substitutes the following for the functions of the same names in `primitives`
# and `scalar_primitives`.
round_to_even = Intrinsic("rint", float64)
maximum, minimum = max, min
to_int = int64
to_float = float64


def where(condition: Value, if_true: Value, if_false: Value) -> Value:
    return if_true if condition else if_false


def power_of_two(n: Value) -> Value:
    return longlong_as_double((n + 1023) << 52)


def get_biased_exponent(magnitude: Value) -> Value:
    return double_as_longlong(magnitude) >> 52


def ldexp(x: Value, exponent: Value) -> Value:
    return scalbn(x, int32(exponent))


def get_exponent(magnitude: Value) -> Value:
    return int32(get_biased_exponent(magnitude) - 1022)
