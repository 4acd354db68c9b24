"""A warm start on the same data does not continue after AdaBoost's terminal stop."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import arrayboost
from arrayboost import AdaBoostClassifier, AdaBoostRegressor
from tests.helpers import make_dataset, make_labels, make_target, predict_scores

MODEL_DIRECTORY = Path(__file__).parents[2] / "models" / "stopped"
ROW_INDICES = np.arange(20.0)[:, None]
STEP, ALTERNATING = (ROW_INDICES[:, 0] > 9) * 1.0, ROW_INDICES[:, 0] % 2
CONSTANT = np.zeros((20, 1))
X, SIGNAL = make_dataset(30, 2)

CASES = {
    "perfect stump": (AdaBoostClassifier(), ROW_INDICES, STEP, "no errors"),
    "later perfect tree": (AdaBoostClassifier(max_depth=4), X, make_labels(SIGNAL, 3), "no errors"),
    "chance-level stump": (AdaBoostClassifier(), CONSTANT, np.arange(20) > 6, "than chance"),
    "perfect regressor": (AdaBoostRegressor(), ROW_INDICES, STEP, "no errors"),
    "weak first regressor": (AdaBoostRegressor(), CONSTANT, ALTERNATING, "first estimator's"),
    "weak later regressor": (AdaBoostRegressor(max_depth=1), X, SIGNAL, "next estimator's"),
    "no stop": (AdaBoostClassifier(), X, make_labels(SIGNAL), "all 100"),
    "perfect external": (AdaBoostClassifier(GaussianNB()), ROW_INDICES, STEP, "no errors"),
    "chance-level external": (
        AdaBoostClassifier(DummyClassifier()),
        CONSTANT,
        np.arange(20) > 6,
        "than chance",
    ),
    "exact external": (AdaBoostRegressor(LinearRegression()), X, X[:, 0], "no errors"),
    "weak first external": (AdaBoostRegressor(DummyRegressor()), X[:20], STEP, "first estimator's"),
    "weak later external": (AdaBoostRegressor(LinearRegression()), X, SIGNAL, "next estimator's"),
}


def reload_model(model, path):
    if model.estimator is not None:
        return pickle.loads(pickle.dumps(model))
    model.save(path)
    return arrayboost.load(path)


@pytest.mark.parametrize(("model", "X", "y", "stop_reason"), CASES.values(), ids=CASES)
def test_100_warm_starts_equal_one_fit(tmp_path, model, X, y, stop_reason):
    expected = clone(model).set_params(n_estimators=100, random_state=0).fit(X, y)
    assert stop_reason in expected.stop_reason_
    model = clone(expected).set_params(warm_start=True)
    for n_estimators in range(1, 101):
        model.set_params(n_estimators=n_estimators).fit(X, y)
        if n_estimators % 10 == 1:
            model = reload_model(model, tmp_path / "model.abm")
    assert model.stop_reason_ == expected.stop_reason_
    np.testing.assert_array_equal(model.estimator_weights_, expected.estimator_weights_)
    np.testing.assert_array_equal(predict_scores(model, X), predict_scores(expected, X))


@pytest.mark.parametrize("name", ["perfect stump", "perfect regressor", "weak first regressor"])
def test_file_of_release_0_3_0_keeps_its_terminal_stop(name):
    _, X, y, stop_reason = CASES[name]
    path = MODEL_DIRECTORY / f"{name.replace(' ', '-')}.abm"
    model = arrayboost.load(path).set_params(warm_start=True).fit(X, y)
    assert model.n_estimators_ == 1
    assert stop_reason in model.stop_reason_


@pytest.mark.parametrize("model", [AdaBoostClassifier(), AdaBoostRegressor()])
def test_warm_start_on_new_data_continues_after_a_terminal_stop(model):
    model = clone(model).set_params(warm_start=True, n_estimators=3)
    assert model.fit(X, X[:, 1] > 0).n_estimators_ == 1
    assert model.fit(X, make_target(model, SIGNAL)).n_estimators_ > 1
