"""Monotonic and interaction constraints hold exactly, for any parameters and on every backend."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.isotonic import IsotonicRegression

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRanker, GradientBoostingRegressor
from arrayboost.backends.common.node_format import get_feature, get_left_child
from arrayboost.backends.cpu.tree.builder import CpuTreeBuilder
from arrayboost.data import matrix
from arrayboost.tree import histogram_pool, interactions, monotonic
from tests.helpers import (
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
    make_labels,
    make_target,
    predict_scores,
)
from tests.integration.test_reproducibility import assert_matches_cpu

BASE_MODEL = GradientBoostingRegressor(n_estimators=6, learning_rate=0.3, max_depth=4, n_jobs=1)
ONE_TREE = clone(BASE_MODEL).set_params(n_estimators=1, learning_rate=1.0, l2_regularization=0)


def compute_max_violation(model, X, column, sign):
    """Return the largest change against `sign` in any row's score as `column` crosses its bins."""
    bin_mapper = model.model_.ensemble.bin_mapper
    bin_thresholds = bin_mapper.bin_thresholds[list(bin_mapper.feature_to_column).index(column)]
    values, n_rows = np.append(bin_thresholds, np.inf), len(X)
    rows = pd.DataFrame(X).iloc[np.tile(np.arange(n_rows), len(values))].copy()
    rows.isetitem(column, values.repeat(n_rows))
    scores = predict_scores(model, rows if hasattr(X, "columns") else rows.to_numpy())
    return (-sign * np.diff(scores.reshape(len(values), -1), axis=0)).max()


def collect_path_columns(model):
    """Return the set of input columns on each root-to-leaf path."""
    ensemble, paths = model.model_.ensemble, set()
    stack = [(root, 0, frozenset()) for root in ensemble.trees.offsets[:-1]]
    while stack:
        root, node_index, used = stack.pop()
        if node := ensemble.trees.nodes[root + node_index]:
            used |= {int(ensemble.bin_mapper.feature_to_column[get_feature(node)])}
            stack += [(root, get_left_child(node) + side, used) for side in (0, 1)]
        else:
            paths.add(used)
    return paths


def expand_groups(constraint, n_columns):
    if isinstance(constraint, str):
        size = {"no_interactions": 1, "pairwise": 2}[constraint]
        return [set(group) for group in combinations(range(n_columns), size)]
    listed = [set(group) for group in constraint or []]
    return [*listed, set(range(n_columns)).difference(*listed)]


@st.composite
def problems(draw, sizes=(40, 300), widths=(3, 6, 35)):
    """Generate problems whose target violates the monotonic signs as often as it follows them."""
    seed, n_columns = draw(st.integers(0, 1000)), draw(st.sampled_from(widths))
    rng, n_rows = np.random.default_rng(seed), draw(st.sampled_from(sizes))
    X, signal = make_dataset(n_rows, n_columns, draw(st.sampled_from([0, 0.2])), seed)
    signal += 2 * np.sin(3 * np.nan_to_num(X[:, 0]))
    signs, categorical_features = rng.integers(-1, 2, n_columns), None
    signs[0] = draw(st.sampled_from([1, -1]))
    if draw(st.booleans()):
        X[:, 1] = np.round(X[:, 1] * draw(st.sampled_from([1, 30])))
        signs[1] = 0
        categorical_features = [1]
        signal += np.nan_to_num(X[:, 1]) % 2
    groups = [rng.choice(n_columns, 2 + n_columns // 4, replace=False).tolist() for _ in range(2)]
    choices = {
        "monotonic_cst": [signs],
        "interaction_cst": [None, None, "pairwise", "no_interactions", groups],
        "categorical_features": [categorical_features],
        "random_state": [seed],
        "n_jobs": [1],
        "n_estimators": [2],
        "learning_rate": [0.3, 4.0],
        "max_depth": [5, 3],
        "max_bins": [40, 255],
        "max_leaf_nodes": [None, None, 7],
        "max_features": [None, 0.5],
        "random_thresholds": [0.0, 0.5, 1.0],
        "min_samples_leaf": [1, 3],
        "subsample": [1.0, 0.7],
        "l2_regularization": [0.0, 1.0],
    }
    strategies = {name: st.sampled_from(values) for name, values in choices.items()}
    losses = st.sampled_from(["ls", "lad", "huber", "quantile", "poisson", "gamma", "tweedie"])
    class_losses = st.sampled_from(["log_loss", "exponential"])
    model = draw(
        st.builds(GradientBoostingRegressor, loss=losses, **strategies)
        | st.builds(GradientBoostingClassifier, loss=class_losses, **strategies)
        | st.builds(GradientBoostingRanker, **strategies)
    )
    weights = [None, rng.integers(1, 9, n_rows), rng.lognormal(0, 2, n_rows)]
    if isinstance(model, GradientBoostingRanker):
        weights = [np.arange(n_rows) % 5]
    return model, X, make_target(model, signal), draw(st.sampled_from(weights))


@settings(max_examples=50)
@given(problems(widths=(3, 6)))
def test_monotonic_and_interaction_constraints_hold(vary_split_search, problem):
    """This includes rows with missing values in columns that had none in training."""
    model, (X, rng) = fit_clone(*problem), (problem[1], np.random.default_rng(0))
    rows = rng.permuted(X, axis=0)[:40]
    rows[rng.random(rows.shape) < 0.2] = np.nan
    for column in np.flatnonzero(model.monotonic_cst):
        assert compute_max_violation(model, rows, column, model.monotonic_cst[column]) <= 0
    groups = expand_groups(model.interaction_cst, X.shape[1])
    assert all(any(used <= group for group in groups) for used in collect_path_columns(model))


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("categorical_features", [None, [2]])
def test_monotonicity_holds_on_an_exhaustive_grid(rng, missing, categorical_features):
    """The target is mostly noise, which leaves many adjacent leaves out of order.

    Poisson's hessians differ from the weights, which decide the side of unseen missing values.
    """
    grid = np.array(list(product([0, 1, 2, 3, 4, np.nan], repeat=3)))
    params = {
        "monotonic_cst": [1, -1, 0],
        "categorical_features": categorical_features,
        "max_depth": 5,
    }
    for _ in range(30):
        X = rng.integers(0, 5, (80, 3)) * 1.0
        y = np.exp((X[:, 0] - X[:, 1]) / 3 + rng.normal(size=80))
        X[rng.random(X.shape) < missing] = np.nan
        scores = fit_clone(ONE_TREE, X, y, loss="poisson", **params).predict(grid).reshape(6, 6, 6)
        assert np.diff(scores[:5], axis=0).min() >= 0 >= np.diff(scores[:, :5], axis=1).max()


@settings(max_examples=15)
@given(problems())
def test_backends_agree_under_constraints(to_device_backend, vary_split_search, problem):
    assert_matches_cpu(to_device_backend, *problem)


@settings(max_examples=25)
@given(problems(sizes=(300, 4100)), st.integers(1, 3))
def test_model_is_independent_of_sparsity_and_thread_count(
    monkeypatch, disable_thread_limits, problem, n_jobs
):
    monkeypatch.setattr(matrix, "MAX_SPARSE_STORAGE_DENSITY", 1)
    model, X, y, weights = problem
    X = np.where(np.abs(X) < 0.7, 0, X)
    model.set_params(categorical_features=None)
    dense = fit_clone(model, X, y, weights)
    assert_same_model(dense, fit_clone(model, sparse.csr_array(X), y, weights, n_jobs=n_jobs))
    assert_same_model(dense, fit_clone(model, X, y, weights, n_jobs=n_jobs))


def test_batched_level_search_gives_the_same_model(to_backend, force_histograms, monkeypatch):
    X, y = make_dataset(300, 40)
    model = clone(ONE_TREE).set_params(
        monotonic_cst=[1, -1] * 20, interaction_cst="pairwise", max_bins=14
    )
    expected = fit_clone(model, X, y)
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", 1)
    assert_same_model(expected, fit_clone(model, to_backend(X), y))


@pytest.mark.parametrize(
    ("n_outputs", "options"), [(3, {}), (13, {}), (1, {"loss": "quantile", "alpha": [0.2, 0.8]})]
)
def test_multi_output_leaves_are_monotonic(
    to_device_backend, vary_split_search, n_outputs, options
):
    """Some of the targets decrease with the constrained column."""
    X, signal = make_dataset(200, 3, missing=0.1)
    y = np.outer(signal, np.cos(np.arange(n_outputs))).squeeze()
    model = clone(BASE_MODEL).set_params(
        n_estimators=2, max_depth=3, monotonic_cst={0: 1}, **options
    )
    model = assert_matches_cpu(
        to_device_backend, model.set_params(multi_strategy="multi_output_tree"), X, y
    )
    assert (
        compute_max_violation(model, X[:30], 0, 1)
        <= 0
        < compute_max_violation(model, X[:30], 0, -1)
    )


def test_monotonicity_holds_when_the_pair_buffer_must_grow(monkeypatch):
    monkeypatch.setattr(monotonic, "_INITIAL_PAIRS_PER_NODE", 1)
    X, y = make_dataset(2000)
    model = fit_clone(ONE_TREE, X, y, max_depth=None, monotonic_cst=[1, 1, 1, -1, 0])
    assert compute_max_violation(model, X[:200], 0, 1) <= 0
    assert compute_max_violation(model, X[:200], 3, -1) <= 0


def test_deep_tree_on_one_column_equals_isotonic_regression(vary_split_search, rng):
    x, weights = np.arange(200.0), rng.integers(1, 5, 200)
    y = np.sin(x / 15) - x / 40 + rng.normal(size=200)
    model = fit_clone(ONE_TREE, x[:, None], y, weights, max_depth=None, monotonic_cst=[-1])
    expected = IsotonicRegression(increasing=False).fit_transform(x, y, sample_weight=weights)
    np.testing.assert_allclose(model.predict(x[:, None]), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("y", "loss", "expected"),
    [
        ([0, 3, 10, 13], "ls", [0, 3, 10, 13]),
        ([0, 4, 21, 20], "ls", [0, 4, 20.6, 20.6]),
        ([0, 4, 21, 20], "lad", [0, 4, 21, 21]),
    ],
    ids=["in order", "pooled at the mean", "pooled at the heavier"],
)
def test_only_adjacent_leaves_out_of_order_are_pooled(monkeypatch, y, loss, expected):
    """The root splits on the constrained column, and its children on the other."""
    X = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    monkeypatch.setattr(CpuTreeBuilder, "grow_tree", lambda *_: False)
    monkeypatch.setattr(interactions.InteractionTracker, "sample_features", select_column_by_depth)
    params = {"monotonic_cst": [1, 0], "interaction_cst": "pairwise", "max_depth": 2}
    model = fit_clone(ONE_TREE, X, y, [8, 8, 3, 2], loss=loss, **params)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


def select_column_by_depth(tracker, sampler):
    n_nodes, depth = tracker.paths.shape
    return np.tile(np.arange(2) == depth, (n_nodes, 1))


def test_violating_split_is_replaced_by_a_weaker_valid_one(to_backend, vary_split_search):
    X, _ = make_dataset()
    model = fit_clone(
        ONE_TREE, to_backend(X), X[:, 1] - 5 * X[:, 0], max_depth=1, monotonic_cst={0: 1}
    )
    assert collect_path_columns(model) == {frozenset([1])}


@pytest.mark.parametrize("missing_target", [-9.0, 9.0])
def test_missing_values_are_unconstrained(to_backend, vary_split_search, missing_target):
    X, y = np.array([[0.0], [1], [2], [np.nan]]), np.array([0, 1, 2, missing_target])
    model = fit_clone(ONE_TREE, to_backend(X), y, monotonic_cst=[1])
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)


def test_vacuous_constraints_give_the_same_model():
    X, y = make_dataset(n_features=2)
    model = clone(BASE_MODEL).set_params(max_features=1, random_state=0)
    unconstrained = fit_clone(model, X, y)
    for groups in ("pairwise", [], [{0, 1}, {0}]):
        assert_same_model(
            unconstrained, fit_clone(model, X, y, monotonic_cst=[0, 0], interaction_cst=groups)
        )


@pytest.mark.parametrize("groups", [None, [[0, 1, 2], [2, 3, 4]]])
def test_best_first_feature_sampling_matches_between_fused_and_depthwise_growth(
    force_histograms, monkeypatch, groups
):
    """Alternating targets are split off one at a time, along a path of over 32 splits."""
    X, y = make_dataset(200, 6)
    X[:60], y[:60] = np.arange(60)[:, None] + 9, np.resize([-20, 20], 60)
    params = {"max_depth": None, "max_leaf_nodes": 120, "max_features": 3, "random_state": 0}
    model = clone(ONE_TREE).set_params(interaction_cst=groups, **params)
    fused_model = fit_clone(model, X, y)
    monkeypatch.setattr(CpuTreeBuilder, "grow_tree", lambda *_: False)
    assert_same_model(fused_model, fit_clone(model, X, y))


def test_overlapping_groups_and_the_unlisted_columns_are_all_used():
    X, _ = make_dataset(1000)
    y = X[:, 0] * X[:, 1] + X[:, 1] * X[:, 2] + X[:, 3] * X[:, 4] + X.sum(axis=1)
    model = fit_clone(BASE_MODEL, X, y, n_estimators=20, interaction_cst=[(0, 1), (1, 2)])
    assert {used for used in collect_path_columns(model) if len(used) > 1} == {
        frozenset(pair) for pair in [(0, 1), (1, 2), (3, 4)]
    }


def test_node_samples_among_its_allowed_features():
    X, y = make_dataset(1000, 10)
    params = {"max_depth": 2, "max_features": 1, "interaction_cst": "no_interactions"}
    model = fit_clone(BASE_MODEL, X, y, random_state=0, **params)
    assert np.mean([tree.get_n_leaves() for tree in model.estimators_[:, 0]]) > 3.5


def test_constraints_apply_to_data_frame_columns_not_encoded_features():
    frame, y = make_frame()
    frame = frame[["shop", "colour", "grade", "size"]]
    params = {"monotonic_cst": {"size": 1}, "interaction_cst": [["size", "colour"], [0]]}
    model = GradientBoostingRegressor(n_jobs=1, **params).fit(frame, y)
    assert len(model.model_.ensemble.bin_mapper.feature_to_column) > 4
    assert (
        compute_max_violation(model, frame[:20], 3, 1)
        <= 0
        < compute_max_violation(model, frame[:20], 3, -1)
    )
    assert {used for used in collect_path_columns(model) if len(used) > 1} == {frozenset([1, 3])}


@pytest.mark.parametrize(
    ("signs", "groups"),
    [
        ({"a": 1, 2: -1}, [{"a", 1}, np.array([2, 3])]),
        (np.array([1, 0, -1, 0, 0]), "pairwise"),
        (pd.Series([1, 0, -1, 0, 0]), (range(2), pd.Index(["c", "d"]))),
    ],
)
def test_warm_start_of_a_saved_model_keeps_its_constraints(tmp_path, signs, groups):
    X, y = make_dataset(missing=0.1)
    X = pd.DataFrame(X, columns=list("abcde"))
    model = clone(BASE_MODEL).set_params(
        monotonic_cst=signs, interaction_cst=groups, warm_start=True
    )
    fit_clone(model, X, y, n_estimators=2).save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model").set_params(n_estimators=6)
    assert_same_model(loaded.fit(X, y), fit_clone(model, X, y))
    for change in ({"monotonic_cst": {"b": 1}}, {"interaction_cst": "no_interactions"}):
        with pytest.raises(ValueError, match=f"warm_start cannot change {next(iter(change))}"):
            arrayboost.load(tmp_path / "model").set_params(n_estimators=7, **change).fit(X, y)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotonic_cst": [1, 0]}, r"shape \(2,\), but X has 7 columns"),
        ({"monotonic_cst": {"size": 0.5}}, r"only -1, 0 or 1, but it holds \[0.5\]"),
        ({"monotonic_cst": [None] * 7}, "only -1, 0 or 1"),
        ({"monotonic_cst": {"sise": 1}}, "'sise', but X has no column"),
        ({"monotonic_cst": {"size": 1, 0: -1}}, "both by name and by index"),
        ({"monotonic_cst": {"grade": 1, "shop": -1}}, r"categorical columns \['grade', 'shop'\]"),
        ({"monotonic_cst": {"size": 1}}, "y has 3 classes"),
        ({"interaction_cst": ["size", "shop"]}, "must hold groups of columns"),
        ({"interaction_cst": [[0, 7]]}, "7, but X has no column"),
        ({"interaction_cst": [[-1]]}, "-1, but X has no column"),
        ({"interaction_cst": [[True, False]]}, "True, but X has no column"),
        ({"interaction_cst": "triples"}, "interaction_cst"),
    ],
)
def test_invalid_constraint_error_names_the_cause(params, message):
    frame, signal = make_frame(60)
    with pytest.raises(ValueError, match=message):
        GradientBoostingClassifier(n_jobs=1, **params).fit(frame, make_labels(signal, 3))
