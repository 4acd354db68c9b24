"""Input handling, predictions and fitted state that are common to the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.arrays import ArrayDevice, to_host
from tests.helpers import (
    BOOSTING_ESTIMATORS,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_target,
    predict_scores,
)

parametrize_estimators = pytest.mark.parametrize("model", BOOSTING_ESTIMATORS)
REGRESSOR, *CLASSIFIERS = BOOSTING_ESTIMATORS


@parametrize_estimators
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_staged_predictions_equal_fits_with_fewer_iterations(to_backend, model, method):
    X, signal = make_dataset(60)
    y, method = make_target(model, signal, 3), method if hasattr(model, method) else "predict"
    stages = list(getattr(fit_clone(model, X, y), f"staged_{method}")(to_backend(X)))
    assert len(stages) == 5
    for n_iterations in (2, 5):
        expected = getattr(fit_clone(model, X, y, n_estimators=n_iterations), method)(X)
        np.testing.assert_array_equal(to_host(stages[n_iterations - 1]), expected)


@parametrize_estimators
def test_score_equals_the_weighted_sklearn_metric(to_backend, rng, model):
    X, signal = make_dataset()
    y, weights = make_target(model, signal), rng.random(300)
    model, metric = fit_clone(model, X, y), r2_score if model is REGRESSOR else accuracy_score
    expected = pytest.approx(metric(y, model.predict(X), sample_weight=weights))
    assert model.score(to_backend(X), to_backend(y), to_backend(weights)) == expected
    assert list(model.staged_score(to_backend(X), y, weights))[-1] == expected


@pytest.mark.parametrize("model", CLASSIFIERS)
def test_results_are_on_the_input_device(to_device_backend, model):
    X, signal = make_dataset(60)
    X = to_device_backend(X)
    model = fit_clone(model, X, to_device_backend(signal > 0))
    for result in (
        model.predict(X),
        model.predict_proba(X),
        model.classes_,
        model.feature_importances_,
    ):
        assert ArrayDevice.from_array(result) == ArrayDevice.from_array(X)
    reloaded = pickle.loads(pickle.dumps(model))
    assert isinstance(reloaded.classes_, np.ndarray)
    np.testing.assert_array_equal(reloaded.predict(to_host(X)), to_host(model.predict(X)))


@pytest.mark.parametrize("model", CLASSIFIERS)
@pytest.mark.parametrize("labels", [["down", "up"], [-1, 1], [0, 1, 3], [False, True], [2.0, 5.0]])
def test_predicted_labels_keep_their_values_and_dtype(to_backend, model, labels):
    X = np.arange(30.0)[:, None] % len(labels)
    y = np.array(labels)[X[:, 0].astype(int)]
    model = fit_clone(model, to_backend(X), list(y))
    np.testing.assert_array_equal(to_host(model.predict(to_backend(X))), y, strict=True)
    assert model.score(to_backend(X), y) == 1


def test_tied_probabilities_predict_the_first_class():
    model = GradientBoostingClassifier(n_estimators=2).fit(np.zeros((4, 1)), list("abab"))
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[0]]).tolist() == ["a"]


class DLPackWrapper:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def make_read_only(X):
    X.flags.writeable = False
    return X


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        make_read_only,
        DLPackWrapper,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.astype(">f8"),
        lambda X: X.astype(np.float16),
        lambda X: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
        lambda X: np.where(np.isnan(X), None, X),
    ],
)
def test_model_is_independent_of_the_container_and_layout_of_x(convert):
    X, y = make_dataset(missing=0.1)
    X = np.round(X * 8)
    converted, expected = convert(X.copy()), fit_clone(REGRESSOR, X, y)
    model = fit_clone(REGRESSOR, converted, y)
    assert_same_model(model, expected)
    np.testing.assert_array_equal(model.predict(converted), expected.predict(X))


@parametrize_estimators
def test_fit_and_predict_do_not_modify_their_input(rng, model):
    X, signal = make_dataset(missing=0.1)
    inputs = X, make_target(model, signal), rng.random(300)
    copies = [array.copy() for array in inputs]
    fit_clone(model, *inputs).predict(X)
    np.testing.assert_equal(inputs, copies)


def test_renamed_or_reordered_columns_raise_value_error():
    X, y = make_dataset(n_features=2)
    frame = pd.DataFrame(X, columns=["age", "height"])
    model = fit_clone(REGRESSOR, frame, y)
    with pytest.raises(ValueError, match="weight"):
        model.predict(frame.rename(columns={"height": "weight"}))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["height", "age"]])


@parametrize_estimators
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.eye(3), [0, 1, np.nan], "y contains NaN"),
        (np.eye(3), [0, 1, np.inf], "y contains infinity"),
        (np.eye(3), [0, 1, None], "NaN|missing"),
        (np.eye(3), [0, 1], "inconsistent numbers"),
        (np.eye(3), np.ones((3, 2, 2)), "1d array"),
        (np.zeros((0, 3)), [], "0 sample"),
        (np.zeros(3), [0, 1, 0], "2D array"),
        (np.eye(3) * 1j, [0, 1, 0], "Complex"),
    ],
)
def test_invalid_input_raises_value_error(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        fit_clone(model, X, y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("learning_rate", np.nan),
        ("max_depth", 0),
        ("min_samples_split", 1),
        ("min_samples_leaf", 0),
        ("subsample", 1.5),
        ("max_features", 4),
        ("l2_regularization", -1),
        ("max_bins", 4096),
        ("n_jobs", 0),
        ("device", "gpu"),
        ("device", "cuda:99"),
    ],
)
def test_invalid_parameter_raises_value_error_with_its_name(name, value):
    with pytest.raises(ValueError, match=name):
        GradientBoostingRegressor(**{name: value}).fit(np.eye(3), [0, 1, 2])


@parametrize_estimators
def test_failed_fit_and_set_params_leave_the_fitted_state_unchanged(model):
    X, signal = make_dataset()
    unfitted, model = clone(model), fit_clone(model, X, make_target(model, signal))
    expected = predict_scores(model, X)
    for estimator in (unfitted, model):
        with pytest.raises(ValueError, match="NaN"):
            estimator.fit(X[:, :2], signal * np.nan)
    np.testing.assert_array_equal(predict_scores(model.set_params(learning_rate=0.01), X), expected)
    with pytest.raises(NotFittedError):
        unfitted.predict(X)


def test_verbose_shows_progress(capsys):
    fit_clone(REGRESSOR, *make_dataset())
    assert capsys.readouterr() == ("", "")
    fit_clone(REGRESSOR, *make_dataset(), verbose=True)
    assert "5/5" in capsys.readouterr().err
