"""Automatic quantiles are calibrated on held-out rows."""

import numpy as np
import pytest
from sklearn.base import clone

import arrayboost
from arrayboost import GradientBoostingRegressor
from arrayboost.training.gradient_boosting.tuning import cross_validation
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import assert_same_model, fit_clone, make_dataset

X, y = make_dataset(300)
INTERVAL = GradientBoostingRegressor(loss="quantile", alpha=[0.05, 0.95], n_jobs=1)
FAST_INTERVAL = clone(INTERVAL).set_params(learning_rate=0.3, max_depth=3)


def make_problem(kind, row_count, seed):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(row_count, 4)), rng.normal(size=row_count)
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    return X, signal + noise * (0.05 if kind == "low noise" else np.exp(X[:, 3] / 2))


def predict_uncalibrated(model, training_data, X):
    """With fixed parameters nothing is calibrated, so `baseline_` is the trees' initial value."""
    baseline = fit_clone(model, *training_data, n_estimators=1, learning_rate=0.1).baseline_
    return np.sort(model.predict(X) - model.baseline_ + baseline, axis=1)


def compute_pinball_loss(y, predictions):
    errors, alphas = y[:, None] - predictions, np.array(INTERVAL.alpha)
    return np.maximum(alphas * errors, (alphas - 1) * errors).mean()


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("low noise", {"learning_rate": 0.15, "max_depth": 4}),
        ("heteroscedastic", {}),
        ("low noise", {"n_iter_no_change": 10, "random_state": 0}),
        ("low noise", {"n_estimators": 150}),
    ],
)
def test_default_interval_covers_new_rows(kind, parameters):
    training_data = make_problem(kind, 2000, 0)
    model = fit_clone(INTERVAL, *training_data, **parameters)
    X_new, y_new = make_problem(kind, 20_000, 1)
    lower, upper = (predictions := model.predict(X_new)).T
    assert np.mean((lower <= y_new) & (y_new <= upper)) == pytest.approx(0.9, abs=0.02)
    assert np.all(lower <= upper)
    uncalibrated_loss = compute_pinball_loss(
        y_new, predict_uncalibrated(model, training_data, X_new)
    )
    assert compute_pinball_loss(y_new, predictions) < 1.01 * uncalibrated_loss


def test_one_quantile_is_calibrated_by_weight(rng):
    (X, y), (X_new, y_new) = make_problem("low noise", 2000, 0), make_problem("low noise", 9000, 1)
    shifts = rng.random(2000) < 0.5
    model = fit_clone(FAST_INTERVAL, X, y + 5 * shifts, np.where(shifts, 1e-3, 1), alpha=0.9)
    assert np.mean(y_new <= model.predict(X_new)) == pytest.approx(0.9, abs=0.02)


def test_validation_rows_calibrate_the_quantiles():
    X_val, y_val = make_dataset(1000, seed=1)
    model = clone(FAST_INTERVAL).fit(X, y, X_val=X_val, y_val=y_val + 1)
    fractions_below = np.mean(y_val[:, None] + 1 <= model.predict(X_val), axis=0)
    assert fractions_below == pytest.approx([0.05, 0.95], abs=0.005)


def test_tied_targets_keep_their_quantile(rng):
    target = np.where(rng.random(300) < 0.7, 0, np.exp(y / 3))
    assert np.mean(fit_clone(FAST_INTERVAL, X, target).predict(X)[:, 0] == 0) > 0.9


def test_fixed_params_disable_calibration():
    model = fit_clone(FAST_INTERVAL, X, y, n_estimators=20)
    expected = np.quantile(y, [0.05, 0.95], method="averaged_inverted_cdf")
    assert model.baseline_ == pytest.approx(expected)
    assert model.train_score_[-1] == pytest.approx(compute_pinball_loss(y, model.predict(X)))


def test_calibration_survives_saving_shap_onnx_and_warm_start(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model = fit_clone(FAST_INTERVAL, X, y)
    expected = model.predict(X)
    assert np.abs(expected - predict_uncalibrated(model, (X, y), X)).min() > 0.01
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(arrayboost.load(tmp_path / "model").predict(X), expected)
    np.testing.assert_allclose(np.sort(model.shap_values(X).sum(axis=2)), expected, atol=1e-9)
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    exported = session.run(None, {session.get_inputs()[0].name: X})[0]
    np.testing.assert_allclose(exported, expected, atol=1e-5)
    count = model.n_estimators_
    model.set_params(warm_start=True, n_estimators=count + 2).fit(X[:200], y[:200])
    np.testing.assert_array_equal(list(model.staged_predict(X))[count - 1], expected)


@pytest.mark.parametrize("parameters", [{}, {"n_iter_no_change": 3, "random_state": 0}])
def test_resumed_checkpoint_matches_uninterrupted_fit(tmp_path, parameters):
    def save_checkpoint(fit):
        if fit.round == 2:
            fit.model().save(tmp_path / "model")

    model = clone(FAST_INTERVAL).set_params(**parameters).fit(X, y, callbacks=[save_checkpoint])
    resumed = arrayboost.load(tmp_path / "model").set_params(warm_start=True).fit(X, y)
    assert_same_model(resumed, model)


def test_warm_start_on_the_same_rows_matches_one_longer_fit():
    model = fit_clone(INTERVAL, X, y, n_estimators=4, warm_start=True)
    model.set_params(n_estimators=8).fit(X, y)
    assert_same_model(model, fit_clone(INTERVAL, X, y, n_estimators=8))


def test_distributed_calibration_matches_single_process(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    local, distributed = assert_distributed_fit_matches(
        clone(FAST_INTERVAL).set_params(max_depth=2), *make_dataset(400)
    )
    np.testing.assert_array_equal(local.baseline_, distributed.baseline_)
