"""A first fit compiles only the kernels that it launches, each from its own excerpt."""

import re

import numpy as np
import pytest

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.arrays import ArrayDevice
from arrayboost.backends.cuda import launcher
from arrayboost.backends.cuda.kernel_source import extract_kernel_source
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.validation import check_finite_floats
from tests.helpers import BOOSTING_ESTIMATORS, fit_clone, make_dataset
from tests.nvrtc import get_register_usage

KERNEL_NAME = r"__global__ \S+ void (\w+)"


def test_every_excerpt_compiles_without_register_spills():
    source = launcher.read_cuda_source()
    for name in re.findall(KERNEL_NAME, source):
        usage = get_register_usage(extract_kernel_source(source, name), 90)
        assert {kernel: spilled for kernel, (_, spilled) in usage.items()} == {name: 0}


@pytest.mark.parametrize("architecture", [75, 120])
@pytest.mark.parametrize("name", ["build_histograms", "find_numerical_splits", "partition_rows"])
def test_main_kernels_have_no_spills_on_the_oldest_and_newest_architectures(name, architecture):
    usage = get_register_usage(
        extract_kernel_source(launcher.read_cuda_source(), name), architecture
    )
    assert {kernel: spilled for kernel, (_, spilled) in usage.items()} == {name: 0}


def test_excerpt_has_only_the_definitions_that_its_kernel_uses():
    excerpt = extract_kernel_source(launcher.read_cuda_source(), "compute_exp")
    assert "struct" not in excerpt
    assert all(
        excerpt.count(f"{name}(") > 1 for name in re.findall(r"__device__ .*?(\w+)\(", excerpt)
    )


def test_fit_compiles_only_the_kernels_that_it_launches(cupy, device_log, monkeypatch):
    def create_module(code, options):
        compiled_names.extend(re.findall(KERNEL_NAME, code))
        return module_class(code, options)

    compiled_names, module_class = [], cupy.RawModule
    monkeypatch.setattr(cupy, "RawModule", create_module)
    launcher.clear_kernel_cache()
    fit_clone(BOOSTING_ESTIMATORS[0], *map(cupy.asarray, make_dataset()))
    launched_names = {event.name for event in device_log if event.kind in ("launch", "replayed")}
    assert sorted(compiled_names) == sorted(launched_names)


@pytest.mark.parametrize("is_classifier", [False, True])
def test_fit_has_few_calls_until_its_data_is_binned(cupy, device_log, monkeypatch, is_classifier):
    def build_and_stop(*arguments):
        build(*arguments)
        raise InterruptedError

    build, (X, y) = BinnedDataset.build, make_dataset()
    monkeypatch.setattr(BinnedDataset, "build", build_and_stop)
    model = GradientBoostingClassifier if is_classifier else GradientBoostingRegressor
    X, y = cupy.asarray(X, np.float32), cupy.asarray(y > 0 if is_classifier else y, np.int32)
    with pytest.raises(InterruptedError):
        model(n_estimators=1, learning_rate=0.1).fit(X, y)
    assert sum(event.kind == "download" for event in device_log) <= 4
    # CuPy compiles a kernel for each other operation.
    precompiled_names = {"min", "max", "sort", "zeros"}
    operations = [event.name for event in device_log if event.kind == "array"]
    assert sum(name not in precompiled_names for name in operations) <= 4


def test_float32_targets_are_converted_exactly(cupy, rng):
    values = rng.integers(0, 2**32, 5000, np.uint32).view(np.float32)
    values = np.append(values[np.isfinite(values)], np.float32([0, -0.0, 1e-45, -1e-45]))
    on_device = cupy.asarray(values)
    converted = check_finite_floats(ArrayDevice.from_array(on_device), on_device, "y", 1e100)
    assert converted.get().tobytes() == values.astype(np.float64).tobytes()


@pytest.mark.parametrize(("value", "error"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
def test_non_finite_float32_targets_are_rejected(cupy, value, error):
    values = cupy.asarray([1, value, 2], np.float32)
    with pytest.raises(ValueError, match=error):
        check_finite_floats(ArrayDevice.from_array(values), values, "y", 1e100)
