"""Best-first growth, path masks and categorical splits on the device equal those of the CPU."""

from collections import Counter

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from arrayboost.backends.cuda import launch_config, launcher
from arrayboost.backends.cuda.loop.trees import IterationTrees
from arrayboost.backends.cuda.tree_builder import CudaTreeBuilder
from arrayboost.tree import histogram_pool
from tests.helpers import assert_same_model, make_dataset, make_labels, make_target

OPTIONS = {
    "n_estimators": 2,
    "learning_rate": 0.3,
    "max_depth": None,
    "max_leaf_nodes": 9,
    "max_bins": 16,
    "min_samples_leaf": 1,
    "random_state": 0,
}


def create_regressor(**options):
    return GradientBoostingRegressor(**OPTIONS | options)


def create_classifier(**options):
    return GradientBoostingClassifier(**OPTIONS | options)


def make_categorical_dataset(n_rows=300, n_features=5, n_categories=12):
    X, signal = make_dataset(n_rows, n_features, missing=0.05)
    for column in (1, n_features - 1):
        categories = np.random.default_rng(column).permutation(n_rows) % n_categories
        X[:, column] = np.where(np.isnan(X[:, column]), np.nan, categories)
        signal += np.sin(categories)
    return X, signal


pytestmark = pytest.mark.usefixtures("force_histograms")
"""The search from rows is slow in the emulator, so only some tests use it."""


@pytest.fixture
def compare_devices(device_log):
    """Fit on both devices, assert that the models are equal, and count the log's events."""

    def compare(model, X, y, is_in_loop=True, **fit_arguments):
        device_log.clear()
        actual = clone(model).set_params(device="cuda").fit(X, y, **fit_arguments)
        counts = Counter(name for event in device_log for name in (event.kind, event.name))
        assert_same_model(actual, clone(model).fit(X, y, **fit_arguments))
        assert (counts["start_iteration"] > 0) == is_in_loop
        return counts

    return compare


@pytest.fixture
def force_overflow(monkeypatch):
    monkeypatch.setattr(launch_config, "INITIAL_LEVELS_PER_DOUBLING", 0)


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 3},
        {"max_leaf_nodes": 12, "max_depth": 4},
        {"max_leaf_nodes": 100, "max_depth": 2},
        {"subsample": 0.7, "max_features": 2, "random_thresholds": 0.5, "min_samples_leaf": 4},
        {"categorical_features": [1, 4]},
    ],
    ids=str,
)
def test_best_first_matches_the_cpu(compare_devices, rng, options):
    X, y = make_categorical_dataset()
    weights = rng.integers(0, 4, len(y))
    counts = compare_devices(create_regressor(**options), X, y, sample_weight=weights)
    assert counts["prune_tree"] > 0


@pytest.mark.parametrize("interaction_cst", [None, "pairwise"])
def test_search_from_rows_matches_the_cpu(compare_devices, monkeypatch, interaction_cst):
    monkeypatch.setattr(CudaTreeBuilder, "min_rows_for_histograms", 300)
    options = {"max_leaf_nodes": 6, "max_features": 2, "categorical_features": [1]}
    model = create_regressor(interaction_cst=interaction_cst, n_estimators=1, **options)
    counts = compare_devices(model, *make_categorical_dataset(100, 3))
    assert counts["build_histograms"] > 0
    assert counts["find_large_node_splits"] > 0


@pytest.mark.parametrize("max_leaf_nodes", [5, 11, 23, 45])
def test_equal_gains_are_split_in_level_order(compare_devices, max_leaf_nodes):
    """Gains are equal within a level, and may exceed those of the level above."""
    bits = (np.arange(64)[:, None] >> np.arange(6)) & 1
    signs = 2.0 * bits - 1
    y = signs[:, 0] + 2 * signs[:, 0] * signs[:, 1] + signs[:, 2:].sum(axis=1)
    model = create_regressor(max_leaf_nodes=max_leaf_nodes, n_estimators=1, l2_regularization=0.0)
    compare_devices(model, bits, y)


def test_pruning_spans_several_passes_of_a_thread_block(compare_devices):
    X, y = make_categorical_dataset(500, 3)
    compare_devices(
        create_regressor(max_leaf_nodes=150, n_estimators=1, categorical_features=[1]), X, y
    )


@pytest.mark.parametrize("n_rows", [2, 3, 7])
def test_leaf_limit_may_exceed_the_row_count(compare_devices, n_rows):
    X, y = make_dataset(n_rows, 2)
    compare_devices(create_regressor(max_leaf_nodes=255), X, y)
    compare_devices(create_regressor(max_leaf_nodes=255), X, np.ones(n_rows))


def test_chain_needs_as_many_levels_as_splits(compare_devices):
    model = create_regressor(max_leaf_nodes=18, l2_regularization=0.0, n_estimators=1)
    counts = compare_devices(model, np.eye(20), 1.5 ** np.arange(20))
    assert counts["prune_tree"] > 1


@pytest.mark.parametrize(
    "options", [{}, {"subsample": 0.7}, {"multi_strategy": "multi_output_tree"}]
)
def test_overflow_has_no_effect(compare_devices, force_overflow, monkeypatch, options):
    monkeypatch.setattr(launch_config, "MAX_BATCH_ITERATIONS", 2)
    X, signal = make_dataset(150, 3, missing=0.05)
    y = make_labels(signal, 3)
    model = create_classifier(n_iter_no_change=3, n_estimators=3, max_leaf_nodes=5, **options)
    counts = compare_devices(model, X, y, X_val=X[:50], y_val=y[:50])
    assert counts["discard_leaf_values"] > 0


def test_overflow_in_the_middle_of_a_batch_keeps_earlier_iterations(compare_devices, monkeypatch):
    """The first tree is balanced and fits the grid exactly. The next one is a chain."""
    monkeypatch.setattr(launch_config, "INITIAL_LEVELS_PER_DOUBLING", 1)
    rows = np.arange(64)
    X = np.column_stack([rows // 8, np.eye(64)[:, :56:8]])
    y = 1e3 * X[:, 0] + X[:, 1:] @ 1.5 ** np.arange(7)
    model = create_regressor(
        n_estimators=3, max_leaf_nodes=8, learning_rate=1.0, l2_regularization=0.0
    )
    assert compare_devices(model, X, y)["prune_tree"] == 3 + 2


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(DecisionTreeClassifier(max_leaf_nodes=5), n_estimators=3),
        AdaBoostRegressor(DecisionTreeRegressor(max_leaf_nodes=5), n_estimators=3),
    ],
)
def test_overflow_leaves_boosting_weights_unchanged(compare_devices, force_overflow, model):
    X, signal = make_dataset(100, 2)
    compare_devices(clone(model).set_params(random_state=0), X, make_target(model, signal))


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_use_the_pruned_leaves(compare_devices, force_overflow, loss):
    compare_devices(create_regressor(loss=loss, max_leaf_nodes=5), *make_dataset(100, 2))


def test_warm_start_matches_the_cpu(force_overflow):
    X, y = make_dataset(100, 3)
    models = [create_regressor(warm_start=True, device=device) for device in ("cuda", "cpu")]
    for model in models:
        model.fit(X, y).set_params(n_estimators=3).fit(X, y)
    assert_same_model(*models)


@pytest.mark.parametrize("n_blocks", [1, 5, 12])
def test_levels_may_exceed_the_pool(compare_devices, monkeypatch, n_blocks):
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", n_blocks * 8 * 2 * 17 * 20)
    X, y = make_categorical_dataset(100, 40)
    options = {"max_leaf_nodes": 6, "max_features": 30, "categorical_features": [1, 39]}
    compare_devices(create_regressor(n_estimators=1, **options), X, y)


@pytest.mark.parametrize(
    "model",
    [
        create_regressor(monotonic_cst=[1, 0, 0, 0, 0], max_features=3),
        RandomForestRegressor(2, max_leaf_nodes=5, max_features=2, random_state=0),
    ],
    ids=["monotonic", "forest"],
)
def test_host_driven_trees_select_splits_on_the_device(device_log, force_overflow, model):
    X, y = make_dataset(150)
    actual = clone(model).set_params(device="cuda").fit(X, y)
    assert any(event.name == "prune_tree" for event in device_log)
    assert_same_model(actual, clone(model).fit(X, y))


def test_host_selects_splits_above_the_leaf_limit(compare_devices, monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_BEST_FIRST_LEAVES", 8)
    model = create_regressor(max_features=3, categorical_features=[1])
    counts = compare_devices(model, *make_categorical_dataset(), is_in_loop=False)
    assert counts["prune_tree"] == 0


def test_state_is_bounded_by_the_leaf_limit(monkeypatch):
    sizes, launch_tree = [], IterationTrees.launch_tree

    def record_sizes(trees, *arguments):
        result, tree = launch_tree(trees, *arguments), trees.tree
        sizes.append((trees.n_nodes, tree.nodes.size, len(tree.pool), tree.row_nodes.dtype))
        return result

    monkeypatch.setattr(IterationTrees, "launch_tree", record_sizes)
    create_regressor(n_estimators=1, device="cuda").fit(*make_dataset(2000, 2))
    assert sizes == [(17, 63, 36, np.uint8)]


@pytest.mark.parametrize("interaction_cst", ["pairwise", "no_interactions", [[0, 1], [1, 2, 4]]])
@pytest.mark.parametrize(
    "options", [{"max_leaf_nodes": None, "max_depth": 4}, {"max_features": 3}], ids=str
)
def test_interaction_constraints_match_the_cpu(compare_devices, interaction_cst, options):
    model = create_regressor(interaction_cst=interaction_cst, n_estimators=2, **options)
    assert compare_devices(model, *make_dataset(150))["mark_allowed_features"] > 0


@pytest.mark.parametrize("interaction_cst", [None, [range(50), range(40, 70)]])
def test_sampling_spans_several_passes_of_a_warp(compare_devices, interaction_cst):
    options = {"max_leaf_nodes": None, "max_depth": 3, "max_features": 37, "n_estimators": 2}
    groups = interaction_cst and list(map(list, interaction_cst))
    compare_devices(create_regressor(interaction_cst=groups, **options), *make_dataset(100, 70))


@pytest.mark.parametrize("n_categories", [2, 70, 255])
def test_categorical_splits_match_the_cpu(vary_split_search, n_categories):
    """Class weights are several gradients, and give many categories the same mean."""
    X, signal = make_categorical_dataset(800, 3, n_categories)
    y = make_labels(signal, 3)
    model = DecisionTreeClassifier(max_depth=3, categorical_features=[1, 2], random_state=0)
    assert_same_model(clone(model).set_params(device="cuda").fit(X, y), model.fit(X, y))


def test_growth_has_no_hazards(
    cupy, compare_devices, vary_split_search, force_overflow, monkeypatch, request
):
    monkeypatch.setattr(cupy.RawModule, "check_hazards", True)
    launcher.clear_kernel_cache()
    request.addfinalizer(launcher.clear_kernel_cache)
    X, signal = make_categorical_dataset(80)
    options = {
        "n_estimators": 1,
        "max_leaf_nodes": 4,
        "max_features": 4,
        "categorical_features": [1, 4],
    }
    compare_devices(create_regressor(interaction_cst=[[0, 1, 2], [1, 4]], **options), X, signal)
    model = create_classifier(multi_strategy="multi_output_tree", **options)
    compare_devices(model, X, make_labels(signal, 3))
