"""A `CustomLoss` supports everything that a built-in loss does, on every backend."""

import pickle

import numpy as np
import pytest
from array_api_compat import array_namespace
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import arrayboost
from arrayboost import CustomLoss, GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.arrays import to_host
from tests.helpers import assert_same_model, make_dataset, make_labels, predict_scores

FIXED_PARAMS = {
    "n_estimators": 3,
    "learning_rate": 0.3,
    "max_depth": 2,
    "n_jobs": 1,
    "random_state": 0,
}
X, SIGNAL = make_dataset(200)
Y, WEIGHTS = np.column_stack([SIGNAL, 1000 * X[:, 1]]), 1 + X[:, 3] ** 2


class Squared(CustomLoss):
    def value(self, y, scores):
        return (scores - y) * (scores - y)

    def gradient(self, y, scores):
        return 2 * (scores - y)

    def hessian(self, y, scores):
        return 0 * y + 2


class Absolute(CustomLoss):
    def value(self, y, scores):
        return abs(scores - y)

    def gradient(self, y, scores):
        return array_namespace(y).sign(scores - y)


class Poisson(CustomLoss):
    def value(self, y, scores):
        return self.link(scores) - y * scores

    def gradient(self, y, scores):
        return self.link(scores) - y

    def hessian(self, y, scores):
        return self.link(scores)

    def link(self, scores):
        return array_namespace(scores).exp(scores)


class CrossEntropy(CustomLoss):
    def compute_probabilities(self, scores):
        xp = array_namespace(scores)
        odds = xp.exp(scores)
        return odds / (1 + odds if scores.ndim == 1 else xp.sum(odds, axis=1, keepdims=True))

    def value(self, y, scores):
        xp, probabilities = array_namespace(y), self.compute_probabilities(scores)
        if y.ndim == 1:
            return -2 * xp.log(xp.where(y == 1, probabilities, 1 - probabilities))
        return -xp.sum(y * xp.log(probabilities), axis=1)

    def gradient(self, y, scores):
        return self.compute_probabilities(scores) - y

    def hessian(self, y, scores):
        return self.compute_probabilities(scores) * (1 - self.compute_probabilities(scores))


class CrossEntropyWithLink(CrossEntropy):
    link = CrossEntropy.compute_probabilities


def create_regressor(loss, **params):
    return GradientBoostingRegressor(loss=loss, **FIXED_PARAMS | params)


def create_classifier(loss, **params):
    return GradientBoostingClassifier(loss=loss, **FIXED_PARAMS | params)


@pytest.mark.parametrize(
    ("model", "name", "y"),
    [
        (create_regressor(Squared()), "squared_error", SIGNAL),
        (create_regressor(Squared()), "squared_error", Y),
        (create_classifier(CrossEntropy()), "log_loss", make_labels(SIGNAL, 5) % 2),
        (create_classifier(CrossEntropyWithLink()), "log_loss", make_labels(SIGNAL, 5) % 2),
        (create_classifier(CrossEntropyWithLink()), "log_loss", make_labels(SIGNAL, 5) % 3),
        (create_classifier(CrossEntropyWithLink()), "log_loss", Y > 0),
    ],
)
def test_reimplemented_builtin_loss_gives_the_same_model(model, name, y):
    model = clone(model).set_params(subsample=0.7, n_iter_no_change=3)
    builtin = clone(model).set_params(loss=name).fit(X, y, WEIGHTS)
    model.fit(X, y, WEIGHTS)
    method = "predict_proba" if name == "log_loss" else "predict"
    np.testing.assert_allclose(*(getattr(m, method)(X) for m in (model, builtin)), atol=1e-6)
    for curve in ("train_score_", "validation_score_", "oob_scores_"):
        np.testing.assert_allclose(getattr(model, curve), getattr(builtin, curve), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (create_regressor(Squared()), Y),
        (create_regressor(Absolute(), max_leaf_nodes=3), SIGNAL),
        (create_classifier(CrossEntropyWithLink()), make_labels(SIGNAL, 3)),
    ],
)
def test_backends_train_the_same_model(to_device_backend, model, y):
    model = clone(model).set_params(n_estimators=2, subsample=0.8)
    on_host, on_device = (
        clone(model).fit(X, y),
        model.fit(to_device_backend(X), to_device_backend(y)),
    )
    # An array library's exp and sum may round differently on each device.
    if not isinstance(model.loss, CrossEntropyWithLink):
        assert_same_model(on_host, on_device)
    np.testing.assert_allclose(
        predict_scores(on_device, to_device_backend(X)), predict_scores(on_host, X)
    )
    np.testing.assert_array_equal(
        to_host(on_device.predict(to_device_backend(X))), on_host.predict(X)
    )


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_baseline_minimizes_the_loss(unit):
    y, offset = unit * np.exp(SIGNAL[:199]), X[:199, 2]
    assert create_regressor(Absolute()).fit(X[:199], y).baseline_ == pytest.approx(np.median(y))
    model = create_regressor(Poisson()).fit(X[:199], y, offset=offset)
    assert np.exp(model.baseline_) == pytest.approx(y.sum() / np.exp(offset).sum(), rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_line_search_adapts_to_the_scale_of_y(unit):
    model = create_regressor(Absolute(), n_estimators=20, max_depth=4).fit(X, SIGNAL * unit)
    assert model.score(X, SIGNAL * unit) > 0.7


def test_max_step_limits_leaf_values():
    loss = Squared()
    loss.max_step = 0.01
    model = create_regressor(loss).fit(X, SIGNAL)
    assert np.abs(model.predict(X) - model.baseline_).max() == pytest.approx(0.03)


def test_auto_params_match_those_of_the_builtin_loss():
    model = GradientBoostingRegressor(loss=Squared(), learning_rate=0.5, max_depth=2, n_jobs=1)
    builtin = clone(model).set_params(loss="squared_error")
    assert model.fit(X, SIGNAL).chosen_ == builtin.fit(X, SIGNAL).chosen_


def test_model_without_custom_link_can_be_saved_and_warm_started(tmp_path):
    model, y = create_classifier(CrossEntropy()), make_labels(SIGNAL, 3)
    model.fit(X, y).save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model").set_params(warm_start=True, n_estimators=5)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.describe().loss == "custom loss"
    assert loaded.to_onnx() == model.to_onnx()
    with pytest.raises(ValueError, match=r"set_params\(loss="):
        loaded.fit(X, y)
    with pytest.raises(ValueError, match="with another link"):
        loaded.set_params(loss=CrossEntropyWithLink()).fit(X, y)
    loaded.set_params(loss=CrossEntropy()).fit(X, y)
    assert_same_model(loaded, model.set_params(n_estimators=5).fit(X, y))


def test_model_with_custom_link_can_only_be_pickled(tmp_path):
    model = create_regressor(Poisson()).fit(X, np.exp(SIGNAL)).set_params(loss="squared_error")
    with pytest.raises(ValueError, match="Use pickle"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="link of your loss"):
        model.to_onnx()
    expected = np.exp(model.shap_values(X).sum(axis=1))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), expected)
    with pytest.raises(ValueError, match="init cannot be an estimator"):
        create_regressor(Poisson(), init=LinearRegression()).fit(X, np.exp(SIGNAL))


def modify_scores_in_place(y, scores):
    scores -= y
    return scores


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("value", lambda y, s: ((s - y) ** 2).mean(), r"Squared.value must .* shape \(200,\)"),
        ("gradient", lambda y, s: (s - y)[:, None], r"not shape \(200, 1\)"),
        ("gradient", lambda y, s: None, "not NoneType"),
        ("gradient", lambda y, s: np.where(y > 1, np.nan, s), "gradient returned NaN"),
        ("gradient", lambda y, s: y - s, "sign of its gradient"),
        ("gradient", modify_scores_in_place, "read-only"),
        ("hessian", lambda y, s: y, "never be negative"),
        ("hessian", lambda y, s: 0 * y, "Remove the method"),
        ("link", lambda s: s[1:], "link must return"),
    ],
)
def test_invalid_return_values_raise(method, function, message):
    setattr(loss := Squared(), method, function)
    with pytest.raises(ValueError, match=message):
        create_regressor(loss).fit(X, SIGNAL).predict(X)


def test_classifier_link_outside_0_to_1_raises():
    (loss := CrossEntropy()).link = lambda scores: scores
    with pytest.raises(ValueError, match="from 0 to 1"):
        create_classifier(loss).fit(X, SIGNAL > 0).predict(X)
