"""The values that "auto" parameters resolve to, and the precedence of explicit values."""

import io
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.training.callbacks import progress
from arrayboost.training.gradient_boosting.tuning import cross_validation, tuner
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_frame, make_labels

X, y = make_dataset(400)
FIXED_PARAMS = {"n_estimators": 100, "learning_rate": 0.1}


@pytest.fixture(scope="module")
def model():
    return GradientBoostingRegressor().fit(X, y)


@pytest.fixture
def short_trials(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    monkeypatch.setattr(cross_validation, "MAX_TEST_SIZE", 100)
    monkeypatch.setattr(tuner, "MAX_ITERATIONS", 4)


@pytest.mark.parametrize("noise", [0.1, 10])
def test_auto_params_beat_fixed_params_on_clean_and_noisy_data(noise):
    data, test = (make_friedman1(1000, noise=n, random_state=k) for k, n in enumerate((noise, 0)))
    automatic, fixed = (
        GradientBoostingRegressor(**params).fit(*data) for params in ({}, FIXED_PARAMS)
    )
    assert 1 - automatic.score(*test) < 0.8 * (1 - fixed.score(*test))


def test_many_classes_select_multi_output_trees():
    features, signal = make_dataset(1200)
    labels = make_labels(signal, 6)
    models = [
        GradientBoostingClassifier(**params).fit(features[:600], labels[:600])
        for params in ({"init": "constant"}, FIXED_PARAMS)
    ]
    automatic, fixed = (
        log_loss(labels[600:], estimator.predict_proba(features[600:])) for estimator in models
    )
    assert automatic < fixed
    multi_output_model = models[0]
    assert multi_output_model.chosen_["multi_strategy"] == "multi_output_tree"
    assert multi_output_model.apply(X).shape == (len(X), *multi_output_model.estimators_.shape)
    tree_sum = sum(tree.predict(X[:5]) for tree in multi_output_model.estimators_[:, 4])
    expected = multi_output_model.baseline_[4] + multi_output_model.learning_rate_ * tree_sum
    np.testing.assert_allclose(multi_output_model.decision_function(X[:5])[:, 4], expected)


def test_chosen_params_match_the_model(model):
    assert model.chosen_["n_estimators"] == model.n_estimators_
    assert max(tree.get_depth() for tree in model.estimators_[:, 0]) == model.chosen_["max_depth"]
    assert model.get_params()["n_estimators"] == "auto"


def test_auto_params_are_deterministic_without_random_state(model):
    assert_same_model(fit_clone(model, X, y), model)


@pytest.mark.parametrize(
    "user_params",
    [{"n_estimators": 7}, {"learning_rate": 0.5}, {"max_depth": 1}, {"max_features": None}],
)
def test_user_params_override_auto_params(model, user_params):
    estimator = fit_clone(model, X, y, **user_params)
    assert estimator.chosen_.keys() == model.chosen_.keys() - user_params.keys()
    depth = max(tree.get_depth() for tree in estimator.estimators_[:, 0])
    actual = estimator.n_estimators_, estimator.learning_rate_, depth, estimator.max_features_
    resolved_params = estimator.chosen_ | user_params
    names = "n_estimators", "learning_rate", "max_depth"
    assert actual == (
        *map(resolved_params.get, names),
        resolved_params["max_features"] or X.shape[1],
    )


def test_n_estimators_with_learning_rate_disables_tuning(model):
    fixed = fit_clone(model, X, y, n_estimators=5, learning_rate=0.1)
    assert fixed.chosen_.items() <= tuner.DEFAULT_PARAMS.items()
    assert_same_model(fixed, fit_clone(fixed, X, y, random_state=1))


def test_early_stopping_replaces_trials(model):
    estimator = fit_clone(model, X, y, n_iter_no_change=5, random_state=0)
    assert estimator.n_estimators_ == np.argmin(estimator.curves_["validation"]) + 1 < 1000


def test_warm_start_keeps_chosen_params(model, tmp_path):
    model.save(tmp_path / "model.abm")
    loaded = arrayboost.load(tmp_path / "model.abm").set_params(warm_start=True)
    with pytest.warns(UserWarning, match="adds no iterations"):
        assert_same_model(loaded.fit(X, y), model)
    loaded.set_params(n_estimators=model.n_estimators_ + 3).fit(X[:200], y[:200])
    assert (loaded.chosen_, loaded.learning_rate_) == (model.chosen_, model.learning_rate_)
    assert loaded.n_estimators_ == model.n_estimators_ + 3


def test_twelve_rows_are_fitted(model):
    x = np.arange(12.0)[:, None]
    assert fit_clone(model, x, x[:, 0]).score(x, x[:, 0]) > 0.95
    assert GradientBoostingClassifier().fit(x, x[:, 0] > 3).score(x, x[:, 0] > 3) == 1


def test_integer_weights_equal_repeated_rows_on_small_data(model):
    frequency_weights = np.arange(30) % 4
    weighted = fit_clone(model, X[:30], y[:30], frequency_weights)
    assert_same_model(
        weighted,
        fit_clone(model, X[:30].repeat(frequency_weights, 0), y[:30].repeat(frequency_weights)),
    )


def test_chosen_params_are_independent_of_the_scale_of_y(model):
    scaled = fit_clone(model, X, y * 1e-9)
    assert scaled.chosen_ == model.chosen_
    np.testing.assert_allclose(scaled.predict(X) * 1e9, model.predict(X), atol=1e-6)


@pytest.mark.parametrize("dominant_input", ["weight", "target"])
def test_dominant_row_does_not_cause_underfitting(model, dominant_input):
    target, weights = X[:, 0].copy(), np.ones(len(X))
    (weights if dominant_input == "weight" else target)[0] = 1e6
    errors = fit_clone(model, X, target, weights).predict(X) - target
    assert np.median(np.abs(errors)) < 0.1


def test_count_table_frequencies_are_learned():
    cells, positives = np.indices((3, 3)).reshape(2, -1).T, np.array([9, 1, 5, 2, 8, 3, 7, 4, 6])
    counts = 100 * np.hstack([positives, 10 - positives])
    estimator = GradientBoostingClassifier().fit(
        np.vstack([cells] * 2), np.repeat([1, 0], 9), counts
    )
    np.testing.assert_allclose(estimator.predict_proba(cells)[:, 1], positives / 10, atol=0.01)


def test_unique_id_column_has_zero_importance(model):
    frame, signal = make_frame(800)
    frame["id"] = [f"row {index}" for index in range(len(frame))]
    assert fit_clone(model, frame, signal).feature_importances_[-1] == 0


@pytest.mark.parametrize(
    ("n_classes", "init"),
    [(0, "constant"), (5, "constant"), pytest.param(5, None, marks=pytest.mark.exhaustive)],
)
def test_backends_choose_the_same_params(to_device_backend, short_trials, n_classes, init):
    features, signal = make_dataset(150, 3)
    features[:, 1] = np.arange(150) % 20
    estimator_type = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    estimator, target = (
        estimator_type(categorical_features=[1], init=init),
        make_labels(signal, n_classes) if n_classes else signal,
    )
    assert_same_model(
        fit_clone(estimator, to_device_backend(features), target),
        fit_clone(estimator, features, target),
    )


def test_sparse_and_dense_input_choose_the_same_params(model, short_trials):
    features, signal = make_dataset(2000, 40)
    features[np.abs(features) < 2.3] = 0
    assert_same_model(
        fit_clone(model, sparse.csr_array(features), signal), fit_clone(model, features, signal)
    )


def test_trials_on_sampled_rows_give_an_accurate_model(model, monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ROWS", 200)
    assert fit_clone(model, X, y).score(*make_dataset(seed=1)) > 0.6


@pytest.mark.parametrize(
    ("verbose", "is_terminal", "is_long", "is_shown"),
    [
        (None, True, True, True),
        (None, True, False, False),
        (None, False, True, False),
        (False, True, True, False),
        (True, False, False, True),
    ],
)
def test_progress_bar_depends_on_verbose_terminal_and_duration(
    model, short_trials, monkeypatch, verbose, is_terminal, is_long, is_shown
):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0 if is_long else 1e6)
    fit_clone(model, X, y, verbose=verbose)
    output = stderr.getvalue()
    assert ("Trying depth 6" in output and "Training" in output) if is_shown else not output
