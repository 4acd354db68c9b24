"""The same data and seed give bit-identical models on every backend and any number of threads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.backends.common import quantization
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.interface import Backend
from arrayboost.tree import grower, histogram_pool
from tests.helpers import (
    BOOSTING_ESTIMATORS,
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_labels,
    make_target,
    predict_scores,
)


def assert_matches_cpu(to_backend, model, X, y, weights=None):
    cpu_model = fit_clone(model, X, y, weights, n_jobs=1)
    device_model = fit_clone(
        model, to_backend(X), to_backend(y), None if weights is None else to_backend(weights)
    )
    assert_same_model(cpu_model, device_model)
    np.testing.assert_array_equal(
        predict_scores(cpu_model, X), predict_scores(device_model, to_backend(X))
    )
    return cpu_model


@st.composite
def problems(draw, sizes=(12, 33, 257, 700)):
    shape = draw(st.sampled_from(sizes)), draw(st.sampled_from([1, 3, 6, 13, 20, 35]))
    seed = draw(st.integers(0, 1000))
    X, signal = make_dataset(*shape, missing=draw(st.sampled_from([0, 0.05, 0.4])), seed=seed)
    X = np.round(X * draw(st.sampled_from([1, 4, 1e4]))).astype(draw(st.sampled_from("fd")))
    tree_params = {
        "max_depth": st.integers(1, 5),
        "max_bins": st.sampled_from([255, 40, 3]),
        "random_state": st.just(seed),
        "min_samples_leaf": st.sampled_from([1, 1, 4]),
        "min_samples_split": st.sampled_from([2, 2, 11]),
        "min_weight_fraction_leaf": st.sampled_from([0.0, 0.0, 0.04]),
        "max_leaf_nodes": st.sampled_from([None, None, 5]),
        "max_features": st.sampled_from([None, "sqrt", 1]),
    }
    iteration_params = {"n_estimators": st.integers(1, 3)}
    stopping_params = iteration_params | {"n_iter_no_change": st.sampled_from([None, None, 1])}
    boosting_params = tree_params | stopping_params
    boosting_params["subsample"] = st.sampled_from([1.0, 0.6])
    boosting_params["learning_rate"] = st.just(0.1)
    boosting_params["random_thresholds"] = st.sampled_from([0.0, 0.0, 0.5, 1.0])
    boosting_params["l2_regularization"] = st.sampled_from([0.0, 1.0])
    boosting_params["min_impurity_decrease"] = st.sampled_from([0.0, 0.0, 0.005])
    adaboost_params = stopping_params | {
        name: tree_params[name] for name in ("max_depth", "max_bins", "random_state")
    }
    forest_params = tree_params | iteration_params | {"bootstrap": st.booleans()}
    strategies = st.sampled_from(["one_output_per_tree", "multi_output_tree"])
    losses = ["ls", "lad", "huber", "quantile", "poisson", "gamma", "tweedie", "normal"]
    model = draw(
        st.builds(GradientBoostingRegressor, loss=st.sampled_from(losses), **boosting_params)
        | st.builds(GradientBoostingClassifier, multi_strategy=strategies, **boosting_params)
        | st.builds(GradientBoostingRanker, **boosting_params)
        | st.builds(AdaBoostClassifier, **adaboost_params)
        | st.builds(
            AdaBoostRegressor, loss=st.sampled_from(["linear", "exponential"]), **adaboost_params
        )
        | st.builds(
            RandomForestClassifier, criterion=st.sampled_from(["gini", "entropy"]), **forest_params
        )
        | st.builds(
            RandomForestRegressor,
            criterion=st.sampled_from(["squared_error", "absolute_error", "poisson"]),
            **forest_params,
        )
    )
    if draw(st.booleans()):
        X[:, ::2] %= draw(st.sampled_from([5, 30, 200]))
        model.set_params(categorical_features=range(0, X.shape[1], 2))
    rng = np.random.default_rng(seed)
    weights = [None, rng.integers(1, 900, len(X)), rng.lognormal(0, 2, len(X))]
    if isinstance(model, GradientBoostingRanker):
        weights = [np.arange(len(X)) % n_queries for n_queries in (2, 5, 9)]
    y = make_target(model, signal, draw(st.integers(2, 5)))
    return model, X, y, weights[draw(st.integers(0, 2))]


@settings(max_examples=35)
@given(problems())
def test_backends_agree_on_generated_problems(to_device_backend, vary_split_search, problem):
    assert_matches_cpu(to_device_backend, *problem)


@pytest.mark.exhaustive
@settings(max_examples=70)
@given(problems())
def test_backends_agree_on_more_generated_problems(to_device_backend, vary_split_search, problem):
    assert_matches_cpu(to_device_backend, *problem)


@settings(max_examples=60)
@given(problems(sizes=(50, 4100, 9001)), st.integers(2, 7))
def test_model_is_independent_of_thread_count(disable_thread_limits, problem, n_jobs):
    assert_same_model(fit_clone(*problem, n_jobs=1), fit_clone(*problem, n_jobs=n_jobs))


@pytest.mark.parametrize(
    "model",
    [
        *ENSEMBLES[3:],
        *(GradientBoostingRegressor(loss=name) for name in ("lad", "huber", "gamma", "tweedie")),
        GradientBoostingRegressor(loss="normal", max_depth=2, cv=2),
        GradientBoostingRegressor(loss="poisson", max_leaf_nodes=6, subsample=0.7, random_state=0),
        GradientBoostingClassifier(loss="exponential", min_weight_fraction_leaf=0.1),
        RandomForestClassifier(
            criterion="entropy", class_weight="balanced_subsample", random_state=0
        ),
    ],
)
def test_backends_agree_on_other_estimators_and_losses(to_device_backend, model):
    X, signal = make_dataset(150, 4, missing=0.1)
    assert_matches_cpu(
        to_device_backend, clone(model).set_params(n_estimators=2), X, make_target(model, signal)
    )


@pytest.mark.parametrize(
    ("outlier", "bits"),
    [
        (1, quantization.COARSE_BITS),
        (1e5, quantization.MEDIUM_BITS),
        (1e10, quantization.FINE_BITS),
    ],
)
def test_backends_agree_at_each_quantization_precision(
    to_device_backend, monkeypatch, outlier, bits
):
    selected_bits = []
    monkeypatch.setattr(
        grower,
        "select_split_bits",
        lambda *args: (
            selected_bits.append(quantization.select_split_bits(*args)) or selected_bits[-1]
        ),
    )
    X, y = make_dataset(5000, 7, missing=0.02)
    y[:2] = outlier, -outlier
    model = GradientBoostingRegressor(n_estimators=1, max_depth=4)
    assert_matches_cpu(to_device_backend, model, X, y)
    # Only the Python loop calls the patched function.
    monkeypatch.setattr(CpuBackend, "create_booster", lambda backend, plan: None)
    assert_matches_cpu(to_device_backend, model, X, y)
    assert set(selected_bits) == {bits}


def test_backends_agree_on_sums_that_overflow_32_bits(to_device_backend, monkeypatch):
    monkeypatch.setattr(launch_config, "HISTOGRAM_BLOCKS_PER_PROCESSOR", 0)
    x = (np.arange(140_000) % 100 == 0) * 1.0
    y = np.arange(len(x)) % 2 * (1 - x)
    model = GradientBoostingRegressor(n_estimators=1, max_depth=1, learning_rate=1.0)
    model = assert_matches_cpu(to_device_backend, model, x[:, None], y)
    np.testing.assert_allclose(model.predict([[0.0], [1.0]]), [y[x == 0].mean(), 0], atol=1e-3)


@pytest.mark.parametrize("n_histogram_blocks", [1, 2, 3, 7])
def test_pool_too_small_for_a_level_gives_the_same_model(
    to_cuda, force_histograms, monkeypatch, n_histogram_blocks
):
    X, y = make_dataset(600, 70, missing=0.1)
    model = GradientBoostingRegressor(
        n_estimators=1, max_depth=4, max_bins=14, max_features=0.5, random_state=0
    )
    expected = fit_clone(model, X, y)
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", n_histogram_blocks * 2 * 15 * 24 * 8)
    assert_same_model(expected, assert_matches_cpu(to_cuda, model, X, y))


@pytest.mark.parametrize("model", ENSEMBLES)
def test_backends_agree_on_high_cardinality_categories(
    to_device_backend, vary_split_search, rng, model
):
    X = rng.integers(0, [3, 255, 70, 900], (2600, 4)) * 1.0
    signal = X[:, 1] % 2 + X[:, 2] % 3 + X[:, 3] % 2 + rng.normal(size=2600)
    X[rng.random(2600) < 0.1, 2] = np.nan
    model = clone(model).set_params(n_estimators=1, max_depth=4, categorical_features=[1, 2, 3])
    assert_matches_cpu(
        to_device_backend, model, X, make_target(model, signal, 3), np.arange(2600) % 40 + 1
    )


def test_backends_agree_on_unlimited_depth(to_device_backend, vary_split_search):
    X = np.arange(30.0)[:, None]
    model = assert_matches_cpu(
        to_device_backend, AdaBoostClassifier(max_depth=None), X, np.arange(30) % 2
    )
    assert model.score(X, np.arange(30) % 2) == 1


def test_cuda_matches_cpu_on_a_tree_with_many_nodes(to_cuda, vary_split_search, monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_LEAF_SUMS_SHARED_BYTES", 1024)
    X, y = make_dataset(3000, 3)
    model = GradientBoostingRegressor(
        n_estimators=1, max_depth=11, l2_regularization=0, max_bins=31
    )
    assert len(assert_matches_cpu(to_cuda, model, X, y).model_.ensemble.gains) > 1024


def test_backends_agree_on_many_classes(to_device_backend, vary_split_search):
    X, signal = make_dataset(400, 4)
    assert_matches_cpu(
        to_device_backend,
        AdaBoostClassifier(n_estimators=3, max_depth=3),
        X,
        make_labels(signal, 11),
    )


@pytest.mark.parametrize("model", ENSEMBLES)
def test_model_is_independent_of_input_block_size(to_backend, monkeypatch, model):
    X, signal = make_dataset(150, missing=0.1)
    single_block_model = fit_clone(model, X, make_target(model, signal))
    expected = predict_scores(single_block_model, X)
    for backend in Backend.__subclasses__():
        monkeypatch.setattr(backend, "max_block_elements", 350)
    multi_block_model = fit_clone(model, to_backend(X), make_target(model, signal))
    assert_same_model(single_block_model, multi_block_model)
    np.testing.assert_array_equal(predict_scores(multi_block_model, to_backend(X)), expected)


@pytest.mark.parametrize("model", BOOSTING_ESTIMATORS)
def test_model_is_independent_of_row_order(rng, model):
    X, signal = make_dataset(5000, missing=0.1)
    y, weights, order = make_target(model, signal, 3), rng.random(5000), rng.permutation(5000)
    assert_same_model(
        fit_clone(model, X, y, weights), fit_clone(model, X[order], y[order], weights[order])
    )
