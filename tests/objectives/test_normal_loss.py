"""`loss="normal"`: its likelihood, calibration, invariances and exports."""

import pickle

import numpy as np
import onnxruntime
import pytest
import treelite
from scipy.stats import norm
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arrayboost
from arrayboost import GradientBoostingRegressor
from arrayboost.model.links import NormalLink

STRATEGIES = ["multi_output_tree", "one_output_per_tree"]


def make_rows(n_rows, seed=0):
    """Return X, y and the true standard deviations."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    std = 0.2 + X[:, 1]
    return X, 3 * X[:, 0] + std * rng.normal(size=n_rows), std


def create_model(**params):
    """By default the learning rate is "auto", so the model is calibrated, but runs no trials."""
    defaults = {"loss": "normal", "n_estimators": 30, "max_depth": 3, "n_jobs": 1}
    return GradientBoostingRegressor(**defaults | params)


def predict_distribution(model, X, **options):
    return np.stack(model.predict(X, return_std=True, **options))


def compute_coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(np.abs(y - mean) <= norm.ppf(0.95) * std)


X, y, _ = make_rows(400)
X_new, y_new, std_new = make_rows(3000, seed=1)


@pytest.fixture(scope="module", params=STRATEGIES)
def model(request):
    return create_model(multi_strategy=request.param).fit(X, y)


def test_automatic_fit_is_calibrated_and_follows_the_noise():
    model = create_model(n_estimators="auto").fit(X, y)
    mean, std = model.predict(X_new, return_std=True)
    loss = -norm.logpdf(y_new, mean, std).mean()
    assert loss < -norm.logpdf(y_new, 3 * X_new[:, 0], std_new).mean() + 0.15
    assert model.cv_score_ == pytest.approx(loss, abs=0.15)
    assert compute_coverage(model, X_new, y_new) == pytest.approx(0.9, abs=0.04)
    assert np.corrcoef(std, std_new)[0, 1] > 0.7


@pytest.mark.parametrize("validation", [{}, {"X_val": X_new[:600], "y_val": y_new[:600]}])
def test_calibration_corrects_an_overfitted_model(validation):
    uncalibrated = create_model(n_estimators=70, max_depth=8, learning_rate=0.1).fit(X, y)
    assert uncalibrated.model_.link == NormalLink()
    assert compute_coverage(uncalibrated, X_new, y_new) < 0.8
    calibrated = create_model(n_estimators=70, max_depth=8).fit(X, y, **validation)
    assert compute_coverage(calibrated, X_new, y_new) == pytest.approx(0.9, abs=0.04)


def test_predictions_without_return_std_are_the_mean(model):
    mean, std = model.predict(X_new, return_std=True)
    assert mean.shape == std.shape == y_new.shape
    assert model.n_outputs_ == 1
    np.testing.assert_array_equal(model.predict(X_new), mean)
    np.testing.assert_array_equal(list(model.staged_predict(X_new))[-1], mean)


def test_curves_hold_the_negative_log_likelihood_and_metrics_score_the_mean():
    model = create_model(learning_rate=0.1, scoring=["loss", "r2", "neg_max_error"])
    results = model.fit(X, y, eval_set=[(X_new, y_new)]).evals_result_["validation_0"]
    for curve, rows, targets in (model.train_score_, X, y), (results["loss"], X_new, y_new):
        expected = -norm.logpdf(targets, *model.predict(rows, return_std=True)).mean()
        assert curve[-1] == pytest.approx(expected)
    assert results["r2"][-1] == pytest.approx(model.score(X_new, y_new))


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": "auto", "learning_rate": 0.3},
        {"n_iter_no_change": 2, "tol": 0.03, "learning_rate": 0.2, "random_state": 0},
    ],
)
def test_model_follows_the_units_of_y(params):
    expected = predict_distribution(create_model(**params).fit(X, y), X_new)
    for scale, shift in (1e-9, 0), (1e9, 0), (1, 1e6):
        mean, std = predict_distribution(create_model(**params).fit(X, y * scale + shift), X_new)
        np.testing.assert_allclose([(mean - shift) / scale, std / scale], expected, atol=1e-5)


@pytest.mark.parametrize("value", [0.0, 0.1, -1e50])
@pytest.mark.parametrize("n_rows", [1, 60])
def test_constant_target_has_a_negligible_positive_std(value, n_rows):
    model = create_model(n_estimators="auto", learning_rate=0.3).fit(X[:n_rows], [value] * n_rows)
    mean, std = model.predict(X, return_std=True)
    np.testing.assert_allclose(mean, value, rtol=1e-14)
    assert np.all((std > 0) & (std <= 1e-12 * abs(value) + 1e-100))


def test_exact_fit_stays_finite():
    rows = np.round(X)
    model = create_model(n_estimators=100, learning_rate=1.0).fit(rows, rows[:, 0])
    mean, std = model.predict(rows, return_std=True)
    np.testing.assert_allclose(mean, rows[:, 0], atol=1e-9)
    assert np.all((std > 0) & (std < 1e-9))
    assert np.isfinite(model.train_score_).all()


def test_few_rows_give_the_std_of_y():
    _, std = create_model().fit(X[:8], y[:8]).predict(X_new, return_std=True)
    np.testing.assert_allclose(std, y[:8].std())


def test_outlier_does_not_inflate_the_std_of_other_rows():
    model = GradientBoostingRegressor(loss="normal", learning_rate=0.1, n_jobs=1)
    mean, std = model.fit(X, np.append(1e6, y[1:])).predict(X_new, return_std=True)
    assert np.median(np.abs(mean - 3 * X_new[:, 0])) < 0.5
    assert 0.5 < np.median(std / std_new) < 2
    np.testing.assert_allclose(model.baseline_, [y[1:].mean(), np.log(y[1:].std())])


def test_rare_nonzero_targets_are_not_outliers():
    targets = (np.arange(len(y)) < 2) * 7.0
    model = create_model(n_estimators=1, learning_rate=0.1).fit(X, targets)
    np.testing.assert_allclose(model.baseline_, [targets.mean(), np.log(targets.std())])


def test_integer_weights_equal_duplicate_rows():
    counts = np.arange(len(y)) % 3 + 1
    weighted = create_model().fit(X, y, counts)
    repeated = create_model().fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_array_equal(
        predict_distribution(weighted, X_new), predict_distribution(repeated, X_new)
    )


def test_offset_and_init_apply_to_the_mean_only():
    offset = 100 * X[:, 2]
    expected = predict_distribution(create_model().fit(X, y), X)
    model = create_model().fit(X, y + offset, offset=offset)
    mean, std = predict_distribution(model, X, offset=offset)
    np.testing.assert_allclose([mean - offset, std], expected, atol=1e-6)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    inputs = {session.get_inputs()[0].name: X, "offset": offset}
    np.testing.assert_allclose(session.run(None, inputs), [mean, std])
    model = create_model(init=LinearRegression()).fit(X, 1e6 * y)
    assert compute_coverage(model, X_new, 1e6 * y_new) == pytest.approx(0.9, abs=0.05)


def test_target_encoding_excludes_the_offset():
    codes = np.arange(len(y)) % 40
    rows, offset = np.column_stack([X, codes]), 100 * X[:, 2]
    model = create_model(categorical_features=[3])
    expected = predict_distribution(model.fit(rows, y + codes % 3, offset=0), rows, offset=0)
    model.fit(rows, y + codes % 3 + offset, offset=offset)
    np.testing.assert_allclose(predict_distribution(model, rows, offset=0), expected, atol=1e-6)


def test_monotonic_constraint_applies_to_the_mean_only():
    rng = np.random.default_rng(0)
    targets = 3 * X[:, 0] + (1.1 - X[:, 0]) * rng.normal(size=len(X))
    grid = np.column_stack([np.linspace(0, 1, 50), np.full((50, 2), 0.5)])
    model = create_model(monotonic_cst=[1, 0, 0]).fit(X, targets)
    mean, std = model.predict(grid, return_std=True)
    assert np.all(np.diff(mean) >= 0)
    assert std[:10].mean() > 1.5 * std[-10:].mean()


def test_saved_and_pickled_models_keep_the_calibration(model, tmp_path):
    model.save(tmp_path / "model.abm")
    for restored in arrayboost.load(tmp_path / "model.abm"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(
            predict_distribution(restored, X), predict_distribution(model, X)
        )


def test_warm_start_equals_one_longer_fit():
    model = create_model(n_estimators=10, warm_start=True).fit(X, y)
    model.set_params(n_estimators=30).fit(X, y)
    expected = predict_distribution(create_model().fit(X, y), X)
    np.testing.assert_array_equal(predict_distribution(model, X), expected)
    with pytest.raises(ValueError, match="another link"):
        model.set_params(loss="squared_error").fit(X, y)


def test_exports_and_shap_values_include_the_calibration(model):
    mean, std = model.predict(X, return_std=True)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    outputs = session.run(["prediction", "prediction_std"], {session.get_inputs()[0].name: X})
    np.testing.assert_allclose(outputs, [mean, std])
    expected = np.column_stack([mean, np.log(std)])
    np.testing.assert_allclose(model.shap_values(X).sum(axis=2), expected, atol=1e-10)
    exported = treelite.gtil.predict(model.to_treelite(), X)
    np.testing.assert_allclose(exported.reshape(-1, 2), expected, atol=1e-10)


def test_pipeline_passes_return_std():
    pipeline = make_pipeline(StandardScaler(), create_model()).fit(X, y)
    assert compute_coverage(pipeline, X_new, y_new) == pytest.approx(0.9, abs=0.05)


def test_unsupported_requests_raise():
    with pytest.raises(ValueError, match=r"return_std=True needs .* loss='squared_error'"):
        create_model(loss="squared_error").fit(X, y).predict(X, return_std=True)
    with pytest.raises(ValueError, match="y of one column"):
        create_model().fit(X, np.column_stack([y, y]))
