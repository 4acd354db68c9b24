"""The kernels that select weighted quantiles agree with sorting."""

import numpy as np
import pytest

from arrayboost.arrays import ArrayDevice, to_host
from arrayboost.backends.common import sorting
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.backends.cuda.quantiles import QuantileSelector
from arrayboost.backends.records import RowWeights

N_ROWS = 1500
VALUE_FACTORIES = {
    "normal": lambda rng: rng.normal(size=N_ROWS),
    "ties": lambda rng: rng.choice([-2.0, -0.0, 0.0, 3.0], N_ROWS),
    "balanced": lambda rng: np.arange(N_ROWS) % 2 * 1.0,
    "adjacent": lambda rng: rng.choice([-1, 1]) * (1 + rng.permutation(N_ROWS) * 2.0**-52),
    "subnormal": lambda rng: rng.integers(-700, 700, N_ROWS) * 5e-324,
    "extreme": lambda rng: rng.choice([-1, 1], N_ROWS) * 10 ** rng.uniform(-308, 308, N_ROWS),
}
parametrize_values = pytest.mark.parametrize("distribution", VALUE_FACTORIES)


@pytest.fixture
def backend(cupy):
    backend = CudaBackend(ArrayDevice.from_array(cupy.zeros(1)))
    backend.launch.max_blocks = 2  # Each thread then has several rows to compact.
    return backend


def compute_sorted_quantiles(values, groups, weights, n_groups, quantile):
    device = ArrayDevice.from_array(values)
    return sorting.compute_quantiles(device, values, groups, weights, n_groups, quantile)


@parametrize_values
@pytest.mark.parametrize(("n_groups", "max_bins"), [(1, 1 << 20), (9, 1 << 20), (150, 1)])
def test_quantiles_match_sorting(cupy, backend, rng, monkeypatch, distribution, n_groups, max_bins):
    monkeypatch.setattr(launch_config, "MAX_SELECTION_BINS", max_bins)
    values = VALUE_FACTORIES[distribution](rng)
    groups = rng.integers(0, max(n_groups - 1, 1), N_ROWS, np.int32)
    for weights, quantile in (
        (np.ones(N_ROWS, np.int32), 0.5),
        (rng.integers(0, 3, N_ROWS, np.int32), 0.25),
        (rng.integers(1, 2**30, N_ROWS, np.int32), 1 - 1e-9),
    ):
        arrays = values, groups, weights
        actual = backend.compute_quantiles(*map(cupy.asarray, arrays), n_groups, quantile)
        assert actual.tobytes() == compute_sorted_quantiles(*arrays, n_groups, quantile).tobytes()


def test_bins_that_overflow_the_shared_hash_table_are_counted(cupy, backend, rng):
    backend.launch.max_blocks = 1
    values, groups = 10 ** rng.uniform(-300, 300, 6000), rng.integers(0, 9, 6000, np.int32)
    arrays = values, groups, np.ones(6000, np.int32)
    actual = backend.compute_quantiles(*map(cupy.asarray, arrays), 9, 0.5)
    np.testing.assert_array_equal(actual, compute_sorted_quantiles(*arrays, 9, 0.5))


@parametrize_values
def test_scale_excludes_zeros_only_if_it_would_be_zero(cupy, backend, rng, distribution):
    selector = QuantileSelector(backend.device, backend.launch, N_ROWS, 1)
    groups, subtrahends = np.zeros(N_ROWS, np.int32), cupy.zeros(N_ROWS)
    for n_zeros in (0, N_ROWS // 2, N_ROWS // 2 + 1, N_ROWS):
        values, weights = VALUE_FACTORIES[distribution](rng), np.ones(N_ROWS, np.int32)
        values[:n_zeros] = 0.0
        expected = compute_sorted_quantiles(abs(values), groups, weights, 1, 0.5)
        if not expected.any():
            expected = compute_sorted_quantiles(
                abs(values), groups, weights * (values != 0), 1, 0.5
            )
        sample = RowWeights(None, None, None)
        actual = selector.launch_scale(cupy.asarray(values), subtrahends, sample, 0.5)
        np.testing.assert_array_equal(to_host(actual), expected)
