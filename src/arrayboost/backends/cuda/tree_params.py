"""The parameters of the tree being grown, in device memory so that a graph can read them.

Either the host uploads them, or the kernel `prepare_tree` writes them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray
from arrayboost.backends.cuda.kernel_params import LimbLayout
from arrayboost.backends.cuda.launcher import get_struct_dtype
from arrayboost.backends.records import FeatureSampler, QuantizationScales, SplitParams


class DeviceTreeParams:
    """Each array holds structs, as one int64 per field."""

    def __init__(self, device: ArrayDevice, n_levels: int) -> None:
        self.device, allocate = device, self._allocate
        self.scales, self.leaf_scales = allocate(QuantizationScales), allocate(QuantizationScales)
        self.limb_layout = allocate(LimbLayout)
        self.split_params = allocate(SplitParams, n_levels)
        self.samplers = allocate(FeatureSampler, n_levels)
        self.pending_uploads: list[HostArray] = []
        """CuPy keeps no reference to an upload's source, which CUDA may read asynchronously."""

    def _allocate(self, struct_type: Any, *shape: int) -> Array:
        return self.device.empty((*shape, len(struct_type._fields)), np.int64)

    def reserve_levels(self, n_levels: int) -> None:
        """Give each level its own entry. Only the first call may need more than there are."""
        if n_levels > len(self.samplers):
            self.split_params = self._allocate(SplitParams, n_levels)
            self.samplers = self._allocate(FeatureSampler, n_levels)

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The fields of `kernels.arguments.TreeParamArrays`."""
        return self.scales, self.limb_layout, self.split_params, self.samplers

    def get_level(self, depth: int) -> tuple[Array, Array]:
        """Return a level's split parameters and sampler. The deepest levels share one entry."""
        index = min(depth, len(self.samplers) - 1)
        return self.split_params[index], self.samplers[index]

    def upload(self, target: Array, structs: Sequence[tuple[Any, ...]]) -> None:
        words = np.array(list(structs), get_struct_dtype(type(structs[0]))).view(np.int64)
        self.pending_uploads.append(words.reshape(target.shape))
        target.set(self.pending_uploads[-1])
