"""`shap_values` equals Shapley's formula, summed over every subset of columns."""

import math
import pickle
import tracemalloc
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import arrayboost
from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.arrays import ArrayDevice, to_host
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    get_bin_threshold,
    get_feature,
    get_left_child,
    get_missing_go_right,
)
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.backends.cuda import shap as cuda_shap
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.data.binning.binner import Binner
from arrayboost.data.validation import check_matrix
from tests.helpers import (
    fit_clone,
    make_dataset,
    make_frame,
    make_labels,
    make_target,
    predict_scores,
    replace_ensemble,
)

X, SIGNAL = make_dataset(150, missing=0.1)
SMALL_PARAMS = {"n_estimators": 3, "max_depth": 4, "random_state": 0}
CASES = {
    "regression": (GradientBoostingRegressor(subsample=0.7, **SMALL_PARAMS), SIGNAL),
    "two classes": (GradientBoostingClassifier(**SMALL_PARAMS), make_labels(SIGNAL)),
    "three classes": (GradientBoostingClassifier(**SMALL_PARAMS), make_labels(SIGNAL, 3)),
    "ranking": (GradientBoostingRanker(**SMALL_PARAMS), make_labels(SIGNAL, 4)),
    "stumps": (AdaBoostClassifier(n_estimators=5), make_labels(SIGNAL)),
    "adaboost": (AdaBoostClassifier(**SMALL_PARAMS), make_labels(SIGNAL, 3)),
    "classification forest": (RandomForestClassifier(2, random_state=0), make_labels(SIGNAL, 3)),
    "regression forest": (
        RandomForestRegressor(**SMALL_PARAMS),
        np.column_stack([SIGNAL, 1e-9 * SIGNAL**2]),
    ),
    "classification tree": (DecisionTreeClassifier(), make_labels(SIGNAL)),
    "regression tree": (DecisionTreeRegressor(), SIGNAL),
    "best first": (GradientBoostingRegressor(max_leaf_nodes=6, **SMALL_PARAMS), SIGNAL),
    "one leaf": (GradientBoostingRegressor(min_samples_split=999, **SMALL_PARAMS), SIGNAL),
}


@cache
def get_fitted_model(case):
    estimator, y = CASES[case]
    return fit_clone(estimator, X, y)


def compute_conditional_expectations(model, X, known):
    """Return (n_subsets, n_rows, n_outputs) expectations, given each mask of `known` columns."""
    ensemble = model.model_.ensemble
    bin_mapper, (nodes, values, offsets, bitsets) = ensemble.bin_mapper, ensemble.trees
    binner = Binner(bin_mapper.bin_thresholds, np.arange(len(bin_mapper.bin_thresholds)))
    bins = binner.bin_matrix(
        CpuBackend(1),
        bin_mapper.encode_matrix(check_matrix(X, by_column=not bin_mapper.is_passthrough)),
    ).astype(np.int64)

    def compute_expectation(root, node_index):
        node = nodes[node_index]
        if node == 0:
            return values[:, node_index]
        left, bin_indices = root + get_left_child(node), bins[get_feature(node)]
        if get_bin_threshold(node) == CATEGORICAL_SPLIT:
            is_left = bitsets[4 * node_index + bin_indices // 64] >> bin_indices % 64 & 1
        else:
            is_left = (get_missing_go_right(node) <= bin_indices) & (
                bin_indices <= get_bin_threshold(node)
            )
        fraction = ensemble.covers[left] / ensemble.covers[node_index]
        left_probability = np.where(
            known[:, bin_mapper.feature_to_column[get_feature(node)], None], is_left, fraction
        )[..., None]
        return left_probability * compute_expectation(root, left) + (
            1 - left_probability
        ) * compute_expectation(root, left + 1)

    sums = np.zeros((len(known), bins.shape[1], len(ensemble.baseline))) + ensemble.baseline
    for tree, root in enumerate(offsets[:-1]):
        first = tree * len(values) % len(ensemble.baseline)
        sums[..., first : first + len(values)] += compute_expectation(root, root)
    return sums / (len(model) if hasattr(model, "bootstrap") else 1)


def compute_brute_force_shap(model, X):
    n_columns = X.shape[1]
    known = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns) & 1).astype(bool)
    expectations = compute_conditional_expectations(model, X, known)
    weights = np.array([1 / (n_columns * math.comb(n_columns - 1, k)) for k in range(n_columns)])
    values = []
    for column in range(n_columns):
        without = np.flatnonzero(~known[:, column])
        gains = expectations[without + 2**column] - expectations[without]
        values.append(np.tensordot(weights[known[without].sum(axis=1)], gains, 1))
    values = np.stack([*values, expectations[0]], axis=-1)
    return values[:, 0] if values.shape[1] == 1 else values


def assert_close(actual, expected):
    """Compare up to rounding error, relative to the scale of each output."""
    assert actual.shape == expected.shape
    scales = np.abs(expected).max(axis=(0, -1), keepdims=True)
    np.testing.assert_allclose(actual / scales, expected / scales, rtol=0, atol=1e-13)


@pytest.mark.parametrize("case", CASES)
def test_values_match_brute_force_and_are_identical_on_every_backend(to_backend, case):
    model, rows = get_fitted_model(case), to_backend(X[:19])
    values = model.shap_values(rows)
    assert ArrayDevice.from_array(values) == ArrayDevice.from_array(rows)
    assert_close(to_host(values), compute_brute_force_shap(model, X[:19]))
    np.testing.assert_array_equal(to_host(values), model.shap_values(X[:19]))


@pytest.mark.parametrize("case", CASES)
def test_values_sum_to_the_raw_prediction(case):
    model = get_fitted_model(case)
    np.testing.assert_allclose(
        model.shap_values(X).sum(axis=-1), predict_scores(model, X), atol=1e-13
    )


def test_values_match_a_worked_example():
    """An AND of two columns, with the second true for three quarters of the weight."""
    rows = np.array([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]])
    model = DecisionTreeRegressor().fit(rows, [0, 0, 0, 16], [1, 3, 1, 3])
    np.testing.assert_allclose(model.shap_values(rows[2:]), [[3, -9, 0, 6], [7, 3, 0, 6]])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_column_encoded_as_several_features_gets_one_value(device):
    frame, signal = make_frame()
    model = GradientBoostingClassifier(n_estimators=2, max_depth=6).fit(
        frame, make_labels(signal, 3)
    )
    ensemble = model.model_.ensemble
    used = np.unique(get_feature(ensemble.trees.nodes))
    assert np.bincount(ensemble.bin_mapper.feature_to_column[used]).max() > 1
    assert (get_bin_threshold(ensemble.trees.nodes) == CATEGORICAL_SPLIT).any()
    rows = frame[:20].assign(colour=["unseen", *frame["colour"][1:20]])
    assert_close(
        model.set_params(device=device).shap_values(rows), compute_brute_force_shap(model, rows)
    )


def test_high_cardinality_categorical_splits_match_brute_force(to_backend, rng):
    rows = np.column_stack([rng.permutation(2000) % 200, rng.normal(size=2000)])
    y = rng.normal(size=200)[rows[:, 0].astype(int)] * (rows[:, 1] > 0)
    model = GradientBoostingRegressor(
        categorical_features=[0], **SMALL_PARAMS | {"learning_rate": 0.1}
    )
    model.fit(rows, y)
    assert model.model_.ensemble.bin_mapper.has_categorical_splits
    assert_close(
        to_host(model.shap_values(to_backend(rows[:40]))),
        compute_brute_force_shap(model, rows[:40]),
    )


@pytest.mark.parametrize("density", [0.02, 0.3])
def test_sparse_equals_dense_and_unused_columns_get_zero(density):
    matrix = sparse.random_array((300, 80), density=density, format="csr", rng=0)
    model = GradientBoostingRegressor(**SMALL_PARAMS).fit(matrix, matrix[:, 40:50].sum(axis=1))
    values = model.shap_values(matrix)
    np.testing.assert_array_equal(values, model.shap_values(matrix.toarray()))
    np.testing.assert_allclose(values.sum(axis=1), model.predict(matrix), atol=1e-13)
    np.testing.assert_array_equal(values[:, :-1].any(axis=0), model.feature_importances_ > 0)


@cache
def fit_chain_tree(depth):
    """Fit a tree that splits off one row at each level, on a new column each time."""
    rows = np.vstack([np.eye(depth), np.zeros(depth)])
    model = DecisionTreeRegressor().fit(rows, np.arange(depth + 1) == depth)
    assert model.get_depth() == depth
    return model, rows


def test_path_through_many_columns_matches_the_exact_integral(to_backend):
    """Only one leaf is nonzero, so the integrand is a product that can be integrated exactly."""
    model, rows = fit_chain_tree(depth := 120)
    order = model.tree_.feature[model.tree_.feature >= 0]
    fractions = [Fraction(depth - level, depth - level + 1) for level in range(depth)]
    values = to_host(model.shap_values(to_backend(rows[-1:])))[0]
    for level in (0, depth // 2, depth - 1):
        terms = np.array([1 - fractions[level]])
        for fraction in fractions[:level] + fractions[level + 1 :]:
            terms = np.convolve(terms, [fraction, 1 - fraction])
        exact = sum(term / (power + 1) for power, term in enumerate(terms))
        assert values[order[level]] == pytest.approx(float(exact), rel=1e-12)
    assert values.sum() == pytest.approx(1, abs=1e-13)


def test_repeated_splits_on_a_column_match_brute_force(rng):
    rows = rng.normal(size=(1500, 6))
    weights = np.exp(4 * rng.normal(size=1500))
    model = RandomForestRegressor(1, random_state=0).fit(rows, rng.normal(size=1500), weights)
    assert model[0].get_depth() > 25
    assert_close(model.shap_values(rows[:8]), compute_brute_force_shap(model, rows[:8]))


def test_zero_weight_leaf_matches_brute_force():
    model = fit_clone(DecisionTreeRegressor(max_depth=1), X, SIGNAL)
    replace_ensemble(model, replace(model.model_.ensemble, covers=np.array([1.0, 0.0, 1.0])))
    assert_close(model.shap_values(X), compute_brute_force_shap(model, X))


@pytest.mark.usefixtures("disable_thread_limits")
@pytest.mark.parametrize("case", ["three classes", "classification forest"])
def test_values_are_independent_of_block_size_and_thread_count(monkeypatch, case):
    expected = get_fitted_model(case).shap_values(X)
    model = pickle.loads(pickle.dumps(get_fitted_model(case))).set_params(n_jobs=3)
    monkeypatch.setattr("arrayboost.model.shap._VISITS_PER_ELEMENT", 8)
    monkeypatch.setattr(CpuBackend, "max_block_elements", 2000)
    np.testing.assert_array_equal(model.shap_values(X), expected)


def test_cuda_values_are_independent_of_scratch_and_block_size(monkeypatch, cupy):
    model = get_fitted_model("three classes")
    monkeypatch.setattr(cuda_shap, "_MAX_SCRATCH_ELEMENTS", 1)
    monkeypatch.setattr("arrayboost.model.shap._VISITS_PER_ELEMENT", 8)
    monkeypatch.setattr(CudaBackend, "max_block_elements", 2000)
    np.testing.assert_array_equal(model.shap_values(cupy.asarray(X)).get(), model.shap_values(X))


def test_peak_memory_is_close_to_the_output_size(monkeypatch):
    model, rows = get_fitted_model("stumps"), np.tile(X, (400, 1))
    model.shap_values(X)
    monkeypatch.setattr(CpuBackend, "max_block_elements", 1 << 13)
    tracemalloc.start()
    size, peak = model.shap_values(rows).nbytes, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * size


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(init=LinearRegression(), **SMALL_PARAMS),
        GradientBoostingClassifier(init=GaussianNB(), **SMALL_PARAMS),
    ],
)
def test_init_prediction_is_in_the_last_column(model):
    rows = np.nan_to_num(X)
    model = fit_clone(model, rows, make_target(model, SIGNAL, 3))
    values = model.shap_values(rows)
    np.testing.assert_allclose(values.sum(axis=-1), predict_scores(model, rows), atol=1e-13)
    assert_close(values[..., :-1], compute_brute_force_shap(model, rows)[..., :-1])


def test_poisson_values_are_on_the_log_scale():
    model = GradientBoostingRegressor(loss="poisson", **SMALL_PARAMS).fit(X, np.exp(SIGNAL))
    np.testing.assert_allclose(np.exp(model.shap_values(X).sum(axis=1)), model.predict(X))


def test_forest_values_are_the_mean_of_tree_values():
    forest = get_fitted_model("classification forest")
    assert_close(forest.shap_values(X), np.mean([tree.shap_values(X) for tree in forest], axis=0))


def test_values_are_correct_after_warm_start_and_reload(tmp_path):
    model = GradientBoostingRegressor(warm_start=True, **SMALL_PARAMS).fit(X, SIGNAL)
    model.shap_values(X)
    model.set_params(n_estimators=5, max_depth=6).fit(X, SIGNAL).save(tmp_path / "model.abm")
    assert_close(model.shap_values(X), compute_brute_force_shap(model, X))
    loaded = arrayboost.load(tmp_path / "model.abm")
    np.testing.assert_array_equal(loaded.shap_values(X), model.shap_values(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AdaBoostRegressor(n_estimators=2), "median"),
        (AdaBoostClassifier(GaussianNB()), "GaussianNB"),
    ],
)
def test_non_additive_model_is_rejected(model, message):
    rows = np.nan_to_num(X)
    with pytest.raises(ValueError, match=message):
        fit_clone(model, rows, make_target(model, SIGNAL)).shap_values(rows)


@pytest.mark.parametrize("name", ["boosting", "forest"])
def test_version_1_model_file_is_rejected(name):
    directory = Path(__file__).parents[1] / "models"
    frame = pd.read_json(directory / "rows.json", orient="table")
    with pytest.raises(ValueError, match="Refit"):
        arrayboost.load(directory / f"v1-{name}.abm").shap_values(frame)


def test_wrong_column_count_and_unfitted_model_are_rejected():
    with pytest.raises(ValueError, match="expecting 5 features"):
        get_fitted_model("regression").shap_values(X[:, :4])
    with pytest.raises(NotFittedError):
        RandomForestRegressor().shap_values(X)


def test_values_scale_with_leaf_values_and_ignore_shifts():
    expected = get_fitted_model("regression tree").shap_values(X)[:, :-1]
    for factor, shift, tolerance in ((2.0**-300, 0, 0), (2.0**100, 0, 0), (1, 1e9, 1e-5)):
        model = fit_clone(DecisionTreeRegressor(), X, SIGNAL)
        ensemble = model.model_.ensemble
        replace_ensemble(model, ensemble.with_values(ensemble.trees.values * factor + shift))
        values = model.shap_values(X)[:, :-1] / factor
        np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance)


def test_benchmark_prints_a_result_row(run_module):
    pytest.importorskip("xgboost")
    arguments = (
        "--shape",
        "300x6",
        "--iterations",
        "2",
        "--depths",
        "3",
        "--rows",
        "5",
        "--threads",
        "1",
    )
    assert "\n| 3 | 5 | " in run_module("benchmarks.shap_values", *arguments)
