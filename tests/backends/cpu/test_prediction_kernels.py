"""The CPU's binning and prediction kernels, on the host CPU and on simpler instruction sets."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from arrayboost.arrays import HOST
from arrayboost.backends.common import sorting
from arrayboost.backends.common.node_format import pack_node, pack_split
from arrayboost.backends.common.primitives import to_float, to_int
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.backends.cpu.decorators import jit_kernel
from arrayboost.backends.cpu.predict.ensemble import CompiledTrees
from arrayboost.backends.records import THRESHOLDS_PER_FEATURE, FlatTrees
from arrayboost.backends.reference.backend import ReferenceBackend

BATCH_SIZES = 1, 2, 12, 30, 64, 255, 256, 257, 700
N_BINS = 200


def make_random_trees(rng, n_splits, width, has_bitsets):
    """Return trees of arbitrary shape, including splits that send no bin left."""
    nodes, offsets = [], [0]
    for count in n_splits:
        tree_nodes, node_index = np.zeros(2 * count + 1, np.int64), -1
        for k in range(count):
            node_index = rng.integers(node_index + 1, min(node_index + 3, 2 * k) + 1)
            bin_threshold = (
                255 if has_bitsets and rng.random() < 0.4 else rng.choice([0, rng.integers(N_BINS)])
            )
            tree_nodes[node_index] = pack_node(
                pack_split(rng.integers(5), bin_threshold, rng.integers(2)), 2 * k + 1
            )
        nodes.append(tree_nodes)
        offsets.append(offsets[-1] + len(tree_nodes))
    bitsets = rng.integers(-(2**63), 2**63, 4 * offsets[-1] if has_bitsets else 4)
    values = rng.normal(size=(width, offsets[-1]))
    return FlatTrees(np.hstack(nodes), values, np.array(offsets), bitsets)


@pytest.mark.parametrize(("width", "n_outputs"), [(1, 1), (1, 2), (3, 3)])
@pytest.mark.parametrize("has_bitsets", [False, True])
@pytest.mark.parametrize("trees_class", [FlatTrees, CompiledTrees])
def test_add_trees_matches_reference_for_any_tree_shape(
    rng, width, n_outputs, has_bitsets, trees_class
):
    trees = trees_class(
        *make_random_trees(rng, [0, 1, 7, 254, 255, 256, 900, 3, 63, 2] * 2, width, has_bitsets)
    )
    X_binned = rng.integers(N_BINS, size=(5, 2400), dtype=np.uint8) * (rng.random((5, 2400)) > 0.1)
    expected = np.ones((n_outputs, 2400))
    ReferenceBackend(HOST).add_trees(trees, range(2, 20), X_binned, expected)
    for n_rows in (*BATCH_SIZES, 2400):
        raw_predictions = np.ones((n_outputs, n_rows))
        with CpuBackend(2) as backend:
            backend.add_trees(trees, range(2, 20), X_binned[:, :n_rows].copy(), raw_predictions)
        np.testing.assert_array_equal(raw_predictions, expected[:, :n_rows])


def test_vectorized_prediction_reads_feature_indices_over_16_bits():
    nodes = np.array([pack_node(pack_split(2**16 + 1, 1, 0), 1), 0, 0])
    trees = CompiledTrees(nodes, np.array([[0.0, 1, 2]]), np.array([0, 3]), np.zeros(4, np.int64))
    X_binned, raw_predictions = np.zeros((2**16 + 2, 256), np.uint8), np.zeros((1, 256))
    X_binned[-1, ::2] = 2
    CpuBackend(1).add_trees(trees, range(1), X_binned, raw_predictions)
    assert raw_predictions[0].tolist() == [2, 1] * 128


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bin_values_matches_searchsorted_for_any_threshold_count(rng, dtype):
    counts, backend = np.arange(255), CpuBackend(1)
    thresholds = np.where(
        np.arange(THRESHOLDS_PER_FEATURE) < counts[:, None], np.arange(256), np.inf
    )
    values = rng.permutation([np.nan, np.inf, -np.inf, *np.arange(-1, 256, 0.5)])
    block = np.tile(values[:, None], 255).astype(dtype)
    X_binned = np.empty((255, len(values) + 3), np.uint8)
    expected = [(np.searchsorted(row, values) + 1) * ~np.isnan(values) for row in thresholds]
    for layout in (block, np.asfortranarray(block), block[::-1].copy()[::-1]):
        X_binned[:] = 0
        backend.bin_values(
            layout, counts, backend.arrange_thresholds(thresholds.astype(dtype)), X_binned, 3
        )
        np.testing.assert_array_equal(X_binned[:, 3:], expected)


def test_binning_and_prediction_reach_offsets_above_two_to_the_31():
    n_features, n_rows, backend = 257, 2**23, CpuBackend(1)
    # Only the pages that are written take memory.
    X_binned, raw_predictions = np.zeros((n_features, n_rows), np.uint8), np.zeros((1, n_rows))
    thresholds = np.full((n_features, THRESHOLDS_PER_FEATURE), np.inf)
    thresholds[:, 0] = 0
    block, features = np.ones((1, n_features)), np.arange(n_features)
    backend.bin_values(
        block, features, backend.arrange_thresholds(thresholds), X_binned, n_rows - 1
    )
    nodes = np.array([pack_node(pack_split(n_features - 1, 1, 0), 1), 0, 0])
    trees = CompiledTrees(nodes, np.array([[0.0, 0, 1]]), np.array([0, 3]), np.zeros(4, np.int64))
    backend.add_trees(trees, range(1), X_binned, raw_predictions)
    assert np.flatnonzero(raw_predictions).tolist() == [n_rows - 1]


def convert_numbers(integers, floats, from_integers, from_floats):
    for i in range(len(integers)):
        from_integers[i], from_floats[i] = to_float(integers[i]), to_int(floats[i])


def test_int_and_float_conversions_match_numpy(rng):
    near_powers = (1 << np.arange(63)[:, None]) + np.arange(-3, 4)
    halfway = (2**53 + np.arange(1, 8, 2)[:, None] << np.arange(10)).ravel()
    any_magnitude = rng.integers(2**62, size=5000) >> rng.integers(63, size=5000)
    integers = np.hstack([near_powers.ravel(), halfway, any_magnitude])
    integers = np.hstack([integers, -integers, -(2**63), 2**63 - 1024])
    floats = integers + rng.choice([-0.75, -0.5, 0, 0.5], len(integers))
    from_integers, from_floats = np.empty_like(floats), np.empty_like(integers)
    jit_kernel(convert_numbers)(integers, floats, from_integers, from_floats)
    assert from_integers.tobytes() == integers.astype(np.float64).tobytes()
    np.testing.assert_array_equal(from_floats, floats.astype(np.int64))


def run_tests_with_cpu_features(features, keyword_expression):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    result = subprocess.run(
        [*command, "-k", keyword_expression],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features},
        text=True,
        capture_output=True,
    )
    assert result.returncode == 0, result.stdout[-3000:]


def test_lookups_and_conversions_pass_on_the_nearest_of_the_other_cpus():
    features = "+avx2" if get_host_cpu_features().get("avx512f") else ""
    run_tests_with_cpu_features(features, "add_trees or float32 or float_conversions")


@pytest.mark.exhaustive
@pytest.mark.parametrize("features", ["", "+avx2"])
def test_kernels_pass_when_compiled_for_other_cpus(features):
    if features and not get_host_cpu_features().get(features[1:]):
        pytest.skip(f"{features} is not supported by the host CPU")
    run_tests_with_cpu_features(features, "not other_cpus")


@pytest.mark.parametrize("n_estimators", [1, 2, 51])
def test_weighted_medians_match_sorting(rng, n_estimators):
    extremes = rng.choice([-1e308, -5e-324, 0, 5e-324, 1, 1 + 2**-52, 1e308], (n_estimators, 70))
    predictions = np.hstack([rng.normal(size=(n_estimators, 99)), extremes])
    for weights in (np.ones(n_estimators, np.int64), rng.integers(1, 2**32, n_estimators)):
        half_weight = (int(weights.sum()) + 1) // 2
        expected = sorting.compute_weighted_medians(HOST, predictions, weights, half_weight)
        np.testing.assert_array_equal(
            CpuBackend(1).compute_weighted_medians(predictions, weights, half_weight), expected
        )
