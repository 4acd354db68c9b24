"""The exported trees and links give the model's predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from arrayboost import AdaBoostClassifier, AdaBoostRegressor, GradientBoostingClassifier
from arrayboost.data.validation import check_matrix
from arrayboost.io.onnx.export import export_to_onnx
from arrayboost.model.links import WeightedMedianLink
from arrayboost.model.model import Output
from tests.helpers import fit_clone, make_dataset, make_labels, make_target
from tests.io.onnx.helpers import (
    ADABOOST_REGRESSOR,
    BOOSTER,
    CLASSIFIER,
    FOREST,
    FOREST_REGRESSOR,
    PARAMS,
    SIGNAL,
    TREE,
    X,
    assert_onnx_agrees,
    for_each_model,
    load_graph,
    make_boundary_rows,
)


@pytest.mark.parametrize(
    "loss", ["absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", "exponential"]
)
def test_link_of_the_fitted_loss_is_exported(loss):
    model = GradientBoostingClassifier(**PARAMS) if loss == "exponential" else BOOSTER
    y = make_labels(SIGNAL) if loss == "exponential" else np.exp(SIGNAL)
    model = fit_clone(model, X, y, loss=loss)
    assert_onnx_agrees(model.set_params(loss=type(model)().loss), X)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_large_raw_predictions_do_not_overflow(n_classes):
    model = AdaBoostClassifier(n_estimators=5, learning_rate=23, n_jobs=1)
    assert_onnx_agrees(model.fit(X, make_labels(SIGNAL, n_classes)), X)


@pytest.mark.parametrize("model", [BOOSTER, TREE, ADABOOST_REGRESSOR, FOREST_REGRESSOR])
def test_large_baseline_loses_no_precision(model):
    rows = X.astype(np.float32)
    assert_onnx_agrees(fit_clone(model, rows, SIGNAL + 1e9), rows, rtol=0)


def test_multi_output_forest_matches_predict_exactly():
    y = np.stack([SIGNAL, SIGNAL**2 + 1e9, -SIGNAL], axis=1)
    assert_onnx_agrees(fit_clone(FOREST_REGRESSOR, X, y), X, rtol=0)


@pytest.mark.parametrize("leaf_width", [1, 2, 4])
def test_leaves_of_any_width_match_predict(leaf_width, rng):
    model = fit_clone(CLASSIFIER, X, make_labels(SIGNAL, 4)).model_
    values = rng.normal(size=(leaf_width, len(model.ensemble.gains)))
    ensemble = replace(model.ensemble.with_values(values), baseline=np.arange(4.0))
    model = replace(model, ensemble=ensemble)
    labels, probabilities = load_graph(export_to_onnx(model)).run(None, {"X": X})
    np.testing.assert_array_equal(labels, model.predict(check_matrix(X), Output.CLASS_INDEX))
    np.testing.assert_allclose(probabilities, model.predict(check_matrix(X)), rtol=1e-14)


def test_tied_probabilities_give_the_label_of_predict(rng):
    model = fit_clone(FOREST, X, rng.integers(0, 3, len(X)), n_estimators=12, min_samples_split=4)
    probabilities = np.sort(assert_onnx_agrees(model, make_dataset(5000, seed=1)[0], rtol=0)[1])
    margins = probabilities[:, -1] - probabilities[:, -2]
    assert np.any(margins == 0)
    assert np.any((margins > 0) & (margins < 1e-15))


def test_weighted_median_of_equal_weights_is_the_lower_median():
    estimator = fit_clone(ADABOOST_REGRESSOR, X, SIGNAL)
    tree_predictions = np.sort([tree.predict(X) for tree in estimator.estimators_], axis=0)
    model = replace(estimator.model_, link=WeightedMedianLink(np.ones(6)))
    [actual] = load_graph(export_to_onnx(model)).run(None, {"X": X})
    np.testing.assert_array_equal(actual, tree_predictions[2])
    np.testing.assert_array_equal(actual, model.predict(check_matrix(X)))


@for_each_model
def test_single_leaf_trees_match_predict(model):
    y = make_target(model, SIGNAL, 3) if isinstance(model, AdaBoostRegressor) else SIGNAL > 1
    for rows in (np.ones((len(y), 2)), pd.DataFrame({"a": ["same"] * len(y), "b": None})):
        assert_onnx_agrees(fit_clone(model, rows, y), rows)


@pytest.mark.parametrize("model", [FOREST, FOREST_REGRESSOR])
def test_ensemble_of_leaves_stumps_and_deeper_trees_matches_predict(model):
    rows = np.arange(4.0)[:, None]
    model = fit_clone(model, rows, [0, 1, 2, 1], n_estimators=100)
    assert {tree.get_n_leaves() for tree in model} == {1, 2, 3, 4}
    assert_onnx_agrees(model, make_boundary_rows(model, np.float64, 100))
