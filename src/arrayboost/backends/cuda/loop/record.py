"""A record is the device buffer for one iteration's results. It starts the iteration as zeros."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray


class Field(NamedTuple):
    """The location of an array of 8-byte elements in a record."""

    words: slice
    shape: tuple[int, ...]
    dtype: Any

    def view(self, record_words: Array | HostArray) -> Array:
        """Return the field of a record on the device, or of a downloaded one."""
        return record_words[self.words].view(self.dtype).reshape(self.shape)


class Record:
    def __init__(self, device: ArrayDevice) -> None:
        self.device, self.size = device, 0

    def add_field(self, *shape: int, dtype: Any = np.int64) -> Field:
        """Call this only before `words` is first used."""
        start, self.size = self.size, self.size + math.prod(shape)
        return Field(slice(start, self.size), shape, dtype)

    @cached_property
    def words(self) -> Array:
        return self.device.empty(self.size, np.int64)

    def __getitem__(self, field: Field) -> Array:
        return field.view(self.words)
