"""The segmented radix sort equals NumPy's stable sort of each segment."""

import numpy as np
import pytest

from arrayboost.arrays import ArrayDevice, to_host
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.launcher import Launcher
from arrayboost.backends.cuda.radix_sort import RadixSort
from tests.backends.cuda.loop_checks import check_hazards


def assert_sorts_segments(cupy, keys, sizes, key_bits, has_values=True, gap=0):
    """The sort runs twice, since its counters must be ready for the next iteration."""
    stops = np.cumsum(np.add(sizes, gap))
    starts, device = stops - sizes, ArrayDevice.from_array(cupy.zeros(1))
    launch = Launcher(device.handle.id)
    sort = RadixSort(device, launch, len(keys), (starts, stops), key_bits, has_values)
    for input_keys in (keys, keys[::-1].copy()):
        sort.keys[:] = cupy.asarray(input_keys.view(np.int64))
        if has_values:
            sort.values[:] = cupy.arange(len(keys), dtype=np.int32)
        sort.launch_passes()
        for start, stop in zip(starts, stops, strict=True):
            order = start + np.argsort(input_keys[start:stop], stable=True)
            actual_keys = to_host(sort.sorted_keys)[start:stop].view(np.uint64)
            np.testing.assert_array_equal(actual_keys, input_keys[order])
            if has_values:
                np.testing.assert_array_equal(to_host(sort.sorted_values)[start:stop], order)


@pytest.mark.parametrize("size", [0, 1, 33, 2048, 2049])
@pytest.mark.parametrize(("key_bits", "has_values"), [(1, True), (20, True), (64, False)])
def test_sort_is_stable_and_unsigned(cupy, rng, size, key_bits, has_values):
    keys = rng.integers(2**key_bits, size=size, dtype=np.uint64)
    assert_sorts_segments(cupy, keys, [size], key_bits, has_values)


def test_segments_may_be_empty_separated_or_span_several_groups_of_chunks(cupy, rng):
    sizes = [0, 1, 3000, 0, 70 * 2048 + 5, 31, *[2] * 40]
    keys = rng.integers(2**10, size=sum(sizes) + 3 * len(sizes), dtype=np.uint64)
    assert_sorts_segments(cupy, keys, sizes, 10, gap=3)


def test_chunks_of_several_tiles_have_no_hazards(cupy, rng, monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_SORT_CHUNKS", 2)
    keys = rng.integers(3, size=6500, dtype=np.uint64) * np.uint64(0x10101)
    with check_hazards():
        assert_sorts_segments(cupy, keys, [6400, 100], 18)
