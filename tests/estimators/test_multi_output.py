"""Multi-output regression, multilabel classification and multiple quantiles."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor, plot
from arrayboost.arrays import to_host
from tests.helpers import assert_same_model, make_dataset

FIXED_PARAMS = {
    "n_estimators": 3,
    "learning_rate": 0.3,
    "max_depth": 2,
    "n_jobs": 1,
    "random_state": 0,
}
X, SIGNAL = make_dataset(200)
Y = np.column_stack([SIGNAL, X[:, 1] + SIGNAL / 9, X[:, 3] * X[:, 3] - 1])
LABELS, QUANTILES = (Y > 0).astype(np.int16), [0.05, 0.5, 0.95]
LOSSES = ["squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"]


def make_regressor(**params):
    return GradientBoostingRegressor(**FIXED_PARAMS | params)


def make_classifier(**params):
    return GradientBoostingClassifier(**FIXED_PARAMS | params)


CASES = {
    "outputs": (make_regressor(), Y),
    "counts": (make_regressor(loss="poisson"), np.exp(Y / 2)),
    "quantiles": (make_regressor(loss="quantile", alpha=QUANTILES), SIGNAL),
    "labels": (make_classifier(), LABELS),
    "two labels": (make_classifier(loss="exponential"), LABELS[:, :2] > 0),
}
parametrize_cases = pytest.mark.parametrize(("model", "y"), CASES.values(), ids=CASES)


@parametrize_cases
def test_model_and_predictions_match_between_backends(to_device_backend, model, y):
    model = clone(model).set_params(n_estimators=2, n_iter_no_change=2)
    cpu_model, device_model = (
        clone(model).fit(X, y),
        model.fit(to_device_backend(X), to_device_backend(y)),
    )
    assert_same_model(cpu_model, device_model)
    predicted = to_host(device_model.predict(to_device_backend(X)))
    np.testing.assert_array_equal(predicted, cpu_model.predict(X), strict=True)
    score = device_model.score(to_device_backend(X), to_device_backend(y))
    assert score == pytest.approx(cpu_model.score(X, y))


@pytest.mark.parametrize("loss", LOSSES)
def test_one_output_per_tree_regressor_equals_separate_fits(rng, loss):
    y, weights = np.exp(Y / 2) * [1, 1e4, 1e-3], rng.uniform(1, 2, 200)
    model = make_regressor(loss=loss, multi_strategy="one_output_per_tree")
    separate_models = [
        clone(model).fit(X, column, weights, offset=X[:, 4] * 1e-4) for column in y.T
    ]
    model.fit(X, y, weights, offset=X[:, 4] * 1e-4)
    assert model.estimators_.shape == (3, 3)
    expected = [estimator.predict(X, offset=0) for estimator in separate_models]
    np.testing.assert_allclose(model.predict(X, offset=0).T, expected, rtol=1e-8)


@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_one_output_per_tree_classifier_equals_separate_fits(loss):
    model = make_classifier(loss=loss, multi_strategy="one_output_per_tree")
    separate_models = [clone(model).fit(X, column) for column in LABELS.T]
    model.fit(X, LABELS)
    probabilities = [estimator.predict_proba(X)[:, 1] for estimator in separate_models]
    np.testing.assert_array_equal(model.predict_proba(X).T, probabilities)
    np.testing.assert_allclose(
        model.train_score_, np.mean([m.train_score_ for m in separate_models], 0)
    )
    assert model.score(X, LABELS) == metrics.accuracy_score(LABELS, model.predict(X))


@pytest.mark.parametrize("loss", LOSSES)
def test_scale_of_an_output_changes_neither_splits_nor_early_stopping(loss):
    y, units = np.exp(Y / 2), np.array([1e-6, 1e9, 1])
    model = make_regressor(loss=loss, n_estimators=12, n_iter_no_change=2, tol=0.05)
    scaled = clone(model).fit(X, y * units)
    assert model.fit(X, y).describe().trees.n_trees == model.n_estimators_
    np.testing.assert_allclose(scaled.predict(X) / units, model.predict(X), rtol=1e-6)
    np.testing.assert_allclose(*(m.curves_["validation"] for m in (scaled, model)), rtol=1e-6)


def test_all_outputs_are_learned_when_one_is_constant(rng):
    y = X @ rng.normal(size=(5, 14)) * 10.0 ** np.arange(14)
    y[:, 3] = 7.1
    predicted = make_regressor(n_estimators=25, max_depth=4).fit(X, y).predict(X)
    np.testing.assert_allclose(predicted[:, 3], 7.1)
    assert np.delete(metrics.r2_score(y, predicted, multioutput="raw_values"), 3).min() > 0.9


def test_quantile_coverage_matches_alpha():
    model = make_regressor(loss="quantile", alpha=QUANTILES, n_estimators=20).fit(X, SIGNAL)
    coverage = (SIGNAL[:, None] <= model.predict(X)).mean(axis=0)
    np.testing.assert_allclose(coverage, QUANTILES, atol=0.04)
    assert 0.4 < model.score(X, SIGNAL) < 1


def test_quantiles_never_cross():
    model = make_regressor(loss="quantile", alpha=[0.45, 0.5, 0.55], learning_rate=1, max_depth=4)
    model.set_params(multi_strategy="one_output_per_tree").fit(X, SIGNAL)
    assert (np.diff(model.shap_values(X).sum(axis=-1)) < -1e-6).any()
    exported = pytest.importorskip("onnxruntime").InferenceSession(
        model.to_onnx().SerializeToString()
    )
    for predicted in (model.predict(X), *model.staged_predict(X), *exported.run(None, {"X": X})):
        assert (np.diff(predicted) >= 0).all()


@parametrize_cases
def test_integer_weights_equal_repeated_rows(model, y):
    frequency_weights = np.arange(200) % 3
    repeated = clone(model).fit(
        np.repeat(X, frequency_weights, axis=0), np.repeat(y, frequency_weights, axis=0)
    )
    assert_same_model(clone(model).fit(X, y, frequency_weights), repeated)


@parametrize_cases
def test_saved_and_continued_with_target_means(tmp_path, model, y):
    frame = pd.DataFrame(
        {"x": X[:, 0], "shop": [f"shop {code:x}s" for code in np.round(X[:, 1] * 30).astype(int)]}
    )
    first = clone(model).set_params(subsample=0.8).fit(frame, y)
    assert first.describe().columns[1].read_as == "target means"
    first.save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(frame), first.predict(frame), strict=True)
    loaded.set_params(warm_start=True, n_estimators=5).fit(frame, y)
    assert_same_model(loaded, first.set_params(n_estimators=5).fit(frame, y))


@parametrize_cases
def test_onnx_shap_values_and_plots_match_the_outputs(model, y):
    model = clone(model).fit(X, y)
    predicted = model.predict(X)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        model.to_onnx().SerializeToString()
    )
    first, *probabilities = session.run(None, {"X": X})
    np.testing.assert_allclose(first, predicted, atol=1e-12, strict=True)
    assert session.run(None, {"X": X[:0]})[0].shape == (0, model.n_outputs_)
    shap_sums = model.shap_values(X).sum(axis=-1)
    if probabilities:
        np.testing.assert_allclose(probabilities[0], model.predict_proba(X))
        np.testing.assert_allclose(shap_sums, model.decision_function(X), atol=1e-9)
    else:
        expected = np.exp(shap_sums) if model.loss == "poisson" else shap_sums
        np.testing.assert_allclose(np.sort(expected), np.sort(predicted), atol=1e-9)
    assert f"{predicted.shape[1]} outputs" in repr(model.describe())
    name = "quantile 0.5" if y.ndim == 1 else "output 1"
    assert name in plot.shap_summary(model, X, output=1, ax=Figure().subplots()).get_xlabel()
    assert any(name in text.get_text() for text in plot.tree(model, ax=Figure().subplots()).texts)


def test_auto_params_use_multi_output_trees():
    model = GradientBoostingClassifier(n_jobs=1, max_depth=2, learning_rate=0.5).fit(X, LABELS)
    assert model.describe().trees.n_trees == model.n_estimators_
    assert model.score(X, LABELS) > 0.7


def test_rare_label_stays_in_the_training_split():
    y = np.column_stack([LABELS[:, 0], np.eye(200, 20)])
    model = make_classifier(n_estimators=1, n_iter_no_change=1, validation_fraction=0.5).fit(X, y)
    assert model.baseline_.min() > -6


def test_label_without_positive_rows_is_never_predicted():
    y = LABELS * [1, 0, 1]
    for offset in (None, X[:, 0]):
        model = make_classifier().fit(X, y, offset=offset)
        assert model.predict_proba(X, offset=offset)[:, 1].max() < 1e-9


@pytest.mark.parametrize("alpha", [0.5, QUANTILES])
def test_init_estimator_sets_the_initial_predictions(alpha):
    y = Y if alpha == 0.5 else SIGNAL
    model = make_regressor(
        loss="quantile", alpha=alpha, init=LinearRegression(), learning_rate=1e-12
    )
    start = LinearRegression().fit(X, y).predict(X).reshape(200, -1)
    np.testing.assert_allclose(model.fit(X, y).predict(X) - start, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (make_classifier(), LABELS * 2, "only the numbers 0 and 1"),
        (make_classifier(), LABELS.astype(str), "only the numbers 0 and 1"),
        (make_classifier(class_weight="balanced"), LABELS, "use sample_weight"),
        (make_classifier(init=LogisticRegression()), LABELS, "init cannot be an estimator"),
        (make_regressor(alpha=QUANTILES), SIGNAL, "needs loss='quantile'"),
        (make_regressor(loss="quantile", alpha=QUANTILES), Y, "y of one column"),
        (make_regressor(loss="quantile", alpha=[0.5, 0.1]), SIGNAL, "increasing numbers"),
        (make_regressor(loss="quantile", alpha=[0.5, 1.0]), SIGNAL, "increasing numbers"),
        (make_regressor(loss="quantile", alpha=[]), SIGNAL, "increasing numbers"),
    ],
)
def test_unsupported_targets_and_params_raise_value_error(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_changed_output_count_raises_value_error():
    with pytest.raises(ValueError, match=r"2 output.*has 3"):
        make_regressor().fit(X, Y, X_val=X, y_val=Y[:, :2])
    with pytest.raises(ValueError, match=r"1 output.*has 3"):
        make_classifier(warm_start=True).fit(X, LABELS).fit(X, LABELS.sum(axis=1) % 3)
    model = make_regressor(loss="quantile", warm_start=True).fit(X, Y)
    with pytest.raises(ValueError, match="several quantiles"):
        model.set_params(alpha=QUANTILES).fit(X, SIGNAL)
