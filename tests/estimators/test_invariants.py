"""Invariants that hold for every estimator, on the inputs where boosting libraries break them."""

import gc
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone, is_classifier, is_regressor

import arrayboost
from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_target,
    predict_scores,
)

TREES = [DecisionTreeClassifier(max_depth=4), DecisionTreeRegressor(max_depth=4)]
ALL_MODELS = [*ENSEMBLES, *TREES]
WEIGHTED_MODELS = [model for model in ALL_MODELS if is_classifier(model) or is_regressor(model)]
BOOSTERS = [model for model in ENSEMBLES if hasattr(model, "n_iter_no_change")]
X, SIGNAL = make_dataset()


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


@parametrize_models(ALL_MODELS)
def test_scale_of_x_does_not_change_the_partition(model):
    y = make_target(model, SIGNAL)
    scaled_leaves = fit_clone(model, X * 1e-9, y).apply(X * 1e-9)
    np.testing.assert_array_equal(scaled_leaves, fit_clone(model, X, y).apply(X))


@parametrize_models(list(filter(is_regressor, ALL_MODELS)))
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1, 1e9)])
def test_predictions_scale_and_shift_with_y(model, scale, shift):
    y = np.round(SIGNAL * 1024) / 1024
    transformed = fit_clone(model, X, y * scale + shift).predict(X)
    expected = fit_clone(model, X, y).predict(X)
    np.testing.assert_allclose((transformed - shift) / scale, expected, atol=1e-5)


@parametrize_models(WEIGHTED_MODELS)
@pytest.mark.parametrize("weight", [1e-8, 1 / len(X)])
def test_equal_weights_give_the_unweighted_model(model, weight):
    y = make_target(model, SIGNAL)
    weighted, expected = fit_clone(model, X, y, np.full(len(X), weight)), fit_clone(model, X, y)
    np.testing.assert_array_equal(weighted.apply(X), expected.apply(X))
    np.testing.assert_allclose(predict_scores(weighted, X), predict_scores(expected, X), atol=1e-11)
    np.testing.assert_allclose(weighted.feature_importances_, expected.feature_importances_)


@parametrize_models(WEIGHTED_MODELS)
def test_zero_weights_delete_rows(model):
    y, mask = make_target(model, SIGNAL), np.arange(len(X)) % 3 > 0
    assert_same_model(fit_clone(model, X, y, mask * 1.0), fit_clone(model, X[mask], y[mask]))


@parametrize_models(
    [AdaBoostRegressor(), RandomForestRegressor(10, random_state=0), DecisionTreeRegressor()]
)
def test_one_huge_weight_does_not_hide_the_other_rows(rng, model):
    X, weights = rng.random((2000, 1)), np.r_[1e6, np.ones(1999)]
    y = np.sin(6 * X[:, 0])
    assert fit_clone(model, X, y, weights).score(X[1:], y[1:]) > 0.9


@parametrize_models(
    [AdaBoostRegressor(), RandomForestRegressor(10, random_state=0), DecisionTreeRegressor()]
)
def test_one_huge_target_does_not_hide_the_other_rows(rng, model):
    X = np.r_[[[1.0, 0.0]], np.c_[np.zeros(1999), rng.random(1999)]]
    y = np.r_[1e9, np.sin(6 * X[1:, 1])]
    assert fit_clone(model, X, y).score(X[1:], y[1:]) > 0.9


@pytest.mark.parametrize(("learning_rate", "n_estimators"), [(23.0, 60), (0.01, 2000)])
def test_adaboost_regressor_stays_finite(learning_rate, n_estimators):
    model = AdaBoostRegressor(learning_rate=learning_rate, n_estimators=n_estimators).fit(X, SIGNAL)
    for values in (model.estimator_weights_, model.feature_importances_, model.predict(X)):
        assert np.isfinite(values).all()


@parametrize_models(
    [
        GradientBoostingClassifier(n_estimators=2, learning_rate=0.1),
        AdaBoostClassifier(n_estimators=2),
        RandomForestClassifier(2, bootstrap=False),
        DecisionTreeClassifier(),
    ]
)
@pytest.mark.parametrize("class_count", [2, 3])
def test_predict_is_the_first_maximum_of_predict_proba(model, class_count):
    # Each class has one row at x = 0, which gives tied probabilities there.
    X = np.r_[np.zeros(class_count), np.arange(class_count) + 1][:, None]
    model = fit_clone(model, X, np.tile(np.arange(class_count), 2))
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@parametrize_models(list(filter(is_classifier, BOOSTERS)))
def test_class_of_one_row_is_trained_on_with_early_stopping(model):
    X = np.r_[np.arange(100) % 2, 2.0][:, None]
    params = {"n_iter_no_change": 5, "validation_fraction": 0.5, "learning_rate": 0.5}
    for seed in range(5):
        result = fit_clone(model, X, X[:, 0], random_state=seed, n_estimators=20, **params)
        assert result.predict([[2.0]]).tolist() == [2]


@parametrize_models(BOOSTERS)
def test_loaded_model_is_truncated_to_its_best_iteration(tmp_path, model):
    y = make_target(model, SIGNAL, 3)
    model = clone(model).set_params(learning_rate=0.5, random_state=0)
    stopped = clone(model).set_params(n_estimators=500, n_iter_no_change=4)
    stopped.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:]).save(tmp_path / "model.abm")
    loaded = arrayboost.load(tmp_path / "model.abm")
    best_count = np.argmin(loaded.curves_["validation"]) + 1
    assert loaded.n_estimators_ == best_count < len(loaded.curves_["validation"])
    expected = fit_clone(model, X[:200], y[:200], n_estimators=best_count)
    for name in ("predict", "predict_proba", "decision_function", "apply"):
        if hasattr(model, name):
            np.testing.assert_array_equal(getattr(loaded, name)(X), getattr(expected, name)(X))
    if not isinstance(model, AdaBoostRegressor):
        np.testing.assert_array_equal(loaded.shap_values(X), expected.shap_values(X))


@parametrize_models(ENSEMBLES)
def test_100_warm_starts_equal_one_fit(model):
    X, signal = make_dataset(100, missing=0.05)
    y = make_target(model, signal, 3)
    model = clone(model).set_params(random_state=0, warm_start=True)
    if hasattr(model, "learning_rate"):
        model.set_params(learning_rate=0.1)
    for n_estimators in range(1, 101):
        model.set_params(n_estimators=n_estimators).fit(X, y)
    np.testing.assert_array_equal(
        predict_scores(model, X), predict_scores(fit_clone(model, X, y), X)
    )


@parametrize_models(ALL_MODELS)
def test_fit_leaves_parameters_untouched(model):
    model = clone(model).set_params(categorical_features=[0])
    parameters = model.get_params()
    model.fit(np.round(X), make_target(model, SIGNAL))
    assert all(value is parameters[name] for name, value in model.get_params().items())
    assert clone(model).get_params() == parameters


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_failed_fit_frees_its_buffers_without_the_garbage_collector(error):
    def raise_error(fit):
        raise error

    def run_failing_fit():
        with pytest.raises(error):
            model.fit(X, y, callbacks=[raise_error])

    X, y = make_dataset(20_000, 10)
    model = GradientBoostingRegressor(n_estimators=3, learning_rate=0.1)
    run_failing_fit()
    gc.disable()
    tracemalloc.start()
    try:
        run_failing_fit()
        retained_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert retained_bytes < X.size
