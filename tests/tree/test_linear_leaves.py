"""Linear leaves: accuracy, safety, reproducibility, and every use of a fitted model."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import arrayboost
from arrayboost import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from arrayboost.arrays import to_host
from arrayboost.backends.common.linear_terms import SLOPE
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.data import feature_values
from arrayboost.training.gradient_boosting.tuning import cross_validation, tuner
from arrayboost.tree import linear_leaves
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import (
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
    make_labels,
    predict_scores,
    replace_ensemble,
)

PARAMS = {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 3, "linear_tree": True}
REGRESSOR = GradientBoostingRegressor(**PARAMS, random_state=0)
CLASSIFIER = GradientBoostingClassifier(**PARAMS, random_state=0)
CONVERGED = clone(REGRESSOR).set_params(n_estimators=25, learning_rate=0.3)
X, SIGNAL = make_dataset(400, missing=0.1)
X[:4, 0] = np.inf, -np.inf, 1e9, -0.0
WEIGHTS = np.arange(len(X)) % 3 + 1
CASES = {
    "subsample": (clone(REGRESSOR).set_params(subsample=0.7), SIGNAL),
    "tree_per_class": (CLASSIFIER, make_labels(SIGNAL, 3)),
    "vector_leaves": (REGRESSOR, np.column_stack([SIGNAL, 100 * SIGNAL**2])),
}
for_each_case = pytest.mark.parametrize(("model", "y"), CASES.values(), ids=CASES)


def make_trend(shift=0.0):
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, 1, (500, 2)) + np.array([shift, 0])
    return rows, 4 * rows[:, 0] + (rows[:, 1] > 0.5) + rng.normal(0, 0.05, len(rows))


@pytest.mark.parametrize(
    ("loss", "max_error"), [("squared_error", 0.5), ("normal", 1), ("absolute_error", 1)]
)
def test_trend_continues_beyond_the_training_range(loss, max_error):
    model, (rows, y) = fit_clone(CONVERGED, *make_trend(), loss=loss), make_trend(shift=1)
    assert np.abs(model.predict(rows) - y).mean() < max_error  # Constant leaves give 2.


def test_each_output_has_slopes_in_its_own_units():
    (rows, y), (new_rows, new_y) = make_trend(), make_trend(shift=1)
    predictions = fit_clone(CONVERGED, rows, np.outer(y, [1, -1e6])).predict(new_rows)
    assert np.abs(predictions / [1, -1e6] - new_y[:, None]).mean() < 0.5


def test_auto_gives_constant_leaves():
    model = fit_clone(REGRESSOR, X, SIGNAL, linear_tree="auto")
    assert model.chosen_["linear_tree"] is False
    assert model.model_.ensemble.terms is None


def test_unpenalized_leaves_are_least_squares_fits(monkeypatch):
    monkeypatch.setattr(linear_leaves, "_L2_FRACTION", 1e-12)
    monkeypatch.setattr(linear_leaves, "_NOISE_PENALTY", 0)
    rows, y = make_dataset(400)
    params = {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 0, "min_samples_leaf": 20}
    model = fit_clone(REGRESSOR, rows, y, **params)
    leaves, terms = model.apply(rows).ravel(), model.model_.ensemble.terms
    assert np.diff(terms.starts).max() > 1
    for leaf in np.unique(leaves).astype(int):
        features, mask = terms.features[terms.starts[leaf] : terms.starts[leaf + 1]], leaves == leaf
        design = np.column_stack([np.ones(mask.sum()), rows[mask][:, features]])
        expected = design @ np.linalg.lstsq(design, y[mask])[0]
        np.testing.assert_allclose(model.predict(rows[mask]), expected, atol=1e-6)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e15, 1e9), (0, 1e-20), (-1e60, 1e58)])
def test_predictions_are_independent_of_units_and_offsets(offset, scale):
    (rows, y), (new_rows, _) = make_trend(), make_trend(shift=1)
    expected = fit_clone(REGRESSOR, rows, y).predict(new_rows)
    actual = fit_clone(REGRESSOR, rows * scale + offset, y).predict(new_rows * scale + offset)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 30, 1e12, 1.7e308])
@pytest.mark.parametrize("is_in_training", [False, True])
def test_extreme_values_in_collinear_columns_give_bounded_predictions(value, is_in_training):
    rows, y = make_trend()
    rows = np.column_stack([rows, rows[:, 0], 1 - 2 * rows[:, 0], np.ones(len(y))])
    corrupted = rows.copy()
    corrupted[:3], corrupted[3:6, 0], corrupted[6:9, 3] = value, value, value
    training_rows = corrupted if is_in_training else rows
    model = fit_clone(CONVERGED, training_rows, y, subsample=0.8, max_features=2)
    errors = np.abs(model.predict(corrupted) - y)
    assert errors.max() < (6 if value == 30 else 1.5) * np.ptp(y)
    assert errors[9:].mean() < 0.1


@pytest.mark.parametrize("scale", [0, 1e-200, 1e90])
def test_slopes_scale_with_y(scale):
    expected = fit_clone(REGRESSOR, *make_trend()).predict(make_trend(shift=1)[0]) * scale
    rows, y = make_trend()
    actual = fit_clone(REGRESSOR, rows, y * scale).predict(make_trend(shift=1)[0])
    np.testing.assert_allclose(actual, expected, rtol=0.05)


def test_separable_classes_take_bounded_steps():
    rows, _ = make_trend()
    model = fit_clone(CLASSIFIER, rows, rows.sum(axis=1) > 1, learning_rate=10, n_estimators=8)
    steps = np.diff([scores.ravel() for scores in model.staged_decision_function(rows)], axis=0)
    assert np.abs(steps).max() <= 5 + 1e-9


def test_only_numbers_and_times_have_slopes():
    frame, y = make_frame()
    frame.loc[::7, "when"] = pd.NaT
    model = fit_clone(REGRESSOR, frame, y, learning_rate="auto", n_estimators=12, max_depth=5)
    nodes = model.trees_to_dataframe()
    assert {"shop", "colour"} <= set(nodes["column"])
    assert {term["column"] for term in nodes["terms"].sum()} == {"size", "count", "when"}
    assert np.abs(model.predict(frame) - y).max() < np.ptp(y)
    constant = fit_clone(REGRESSOR, frame[["colour", "is_new"]], y)
    assert constant.model_.ensemble.terms is None


@pytest.mark.parametrize(
    ("backend", "case"),
    [("reference", "vector_leaves"), ("cuda", "vector_leaves"), ("cuda", "tree_per_class")],
)
def test_backends_agree(backend, case, request):
    (model, y), to_device_backend = CASES[case], request.getfixturevalue(f"to_{backend}")
    expected = fit_clone(model, X, y, WEIGHTS, n_estimators=2, max_depth=2, subsample=0.8)
    rows = to_device_backend(X)
    actual = clone(expected).fit(rows, to_device_backend(y), to_device_backend(WEIGHTS))
    assert_same_model(actual, expected)
    np.testing.assert_array_equal(predict_scores(actual, rows), predict_scores(expected, X))
    np.testing.assert_array_equal(to_host(actual.shap_values(rows)), expected.shap_values(X))


@pytest.mark.usefixtures("disable_thread_limits")
def test_threads_and_workers_agree():
    rows, y = make_dataset(4500, missing=0.1)
    assert_same_model(*(fit_clone(REGRESSOR, rows, y, n_jobs=count) for count in (1, 3)))
    assert_distributed_fit_matches(REGRESSOR, X, SIGNAL, sample_weight=WEIGHTS / 2)


def test_integer_weights_equal_copies():
    copies = fit_clone(REGRESSOR, X.repeat(WEIGHTS, axis=0), SIGNAL.repeat(WEIGHTS))
    assert_same_model(fit_clone(REGRESSOR, X, SIGNAL, WEIGHTS), copies)


@for_each_case
def test_all_ways_to_predict_agree(model, y, tmp_path, monkeypatch):
    model = clone(model).fit(X, y, eval_set=[(X, y)])
    expected = predict_scores(model, X)
    if model.subsample == 1:
        np.testing.assert_array_equal(model.validation_score_, model.train_score_)
    stages = list(getattr(model, "staged_decision_function", model.staged_predict)(X))
    np.testing.assert_array_equal(stages[-1], expected)
    np.testing.assert_array_equal(stages[1], predict_scores(model.truncate(2), X))
    model.save(tmp_path / "model.abm")
    for copy in arrayboost.load(tmp_path / "model.abm"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(predict_scores(copy, X), expected)
    views = np.array([[tree.predict(X) for tree in trees] for trees in model.estimators_])
    np.testing.assert_allclose((model.baseline_ + views.sum(axis=0).T / 2).squeeze(), expected)
    monkeypatch.setattr(CpuBackend, "max_block_elements", 700)
    np.testing.assert_array_equal(predict_scores(model, X), expected)
    np.testing.assert_array_equal(predict_scores(model, X[:1]), expected[:1])
    np.testing.assert_allclose(model.shap_values(X).sum(axis=-1), expected, atol=1e-8)


def test_shap_values_credit_a_trend_to_its_column():
    model, rows = fit_clone(CONVERGED, *make_trend()), make_trend(shift=1)[0]
    assert np.abs(model.shap_values(rows)[:, 0] - 4 * (rows[:, 0] - 0.5)).mean() < 0.5


@for_each_case
def test_onnx_predicts_the_same(model, y):
    runtime = pytest.importorskip("onnxruntime")
    model, rows = fit_clone(model, X, y), np.vstack([X, X * 50, X * 1e6])
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    actual = session.run(None, {session.get_inputs()[0].name: rows})[-1]
    np.testing.assert_allclose(actual, getattr(model, "predict_proba", model.predict)(rows))


def test_warm_start_equals_one_fit():
    model = fit_clone(REGRESSOR, X, SIGNAL, n_estimators=1, warm_start=True)
    model.set_params(n_estimators=3).fit(X, SIGNAL)
    assert_same_model(model, fit_clone(REGRESSOR, X, SIGNAL))


@pytest.mark.parametrize("settings", [(True, True), (True, False), (False, True)])
def test_warm_start_on_new_data_keeps_earlier_predictions(settings):
    (frame, y), (new_frame, new_y) = make_frame(), make_frame(seed=1)
    model = fit_clone(REGRESSOR, frame, y, linear_tree=settings[0], warm_start=True)
    expected = model.predict(frame)
    model.set_params(n_estimators=5, linear_tree=settings[1])
    model.fit(new_frame, new_y, eval_set=[(frame, y)])
    np.testing.assert_array_equal(model.truncate(3).predict(frame), expected)
    assert model.validation_score_[-1] == pytest.approx(np.mean((model.predict(frame) - y) ** 2))


def test_range_features_share_one_slope(tmp_path):
    (rows, y), (new_rows, new_y) = make_trend(), make_trend(shift=1)
    fit_clone(CONVERGED, rows, y, max_bins=500, warm_start=True).save(tmp_path / "model.abm")
    model = arrayboost.load(tmp_path / "model.abm").set_params(n_estimators=26).fit(rows, y)
    assert np.diff(model.model_.ensemble.terms.starts).max() == 2
    assert np.abs(model.predict(new_rows) - new_y).mean() < 0.5
    assert_same_model(model, fit_clone(CONVERGED, rows, y, max_bins=500, n_estimators=26))


def test_sparse_input_equals_dense(monkeypatch):
    rows = np.where(X > 0, X, 0)
    model = fit_clone(REGRESSOR, sparse.csr_array(rows), SIGNAL)
    assert_same_model(model, fit_clone(REGRESSOR, rows, SIGNAL))
    np.testing.assert_array_equal(model.predict(sparse.csr_array(rows)), model.predict(rows))
    monkeypatch.setattr(feature_values, "_MAX_DENSIFIED_BYTES", 100)
    with pytest.raises(ValueError, match="dense copy"):
        model.fit(sparse.csr_array(rows), SIGNAL)


@pytest.mark.parametrize("has_validation", [False, True])
def test_trials_use_linear_leaves(has_validation, monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 10)
    rows, y = make_trend()
    model = GradientBoostingRegressor(learning_rate=0.8, max_depth=1, max_features=None)
    validation = {"X_val": rows[::-1], "y_val": y[::-1]} if has_validation else {}
    linear, constant = (
        clone(model).set_params(linear_tree=value).fit(rows, y, **validation).cv_score_
        for value in (True, False)
    )
    assert linear < constant / 2


def test_automatic_fit_follows_a_trend(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 20)
    monkeypatch.setattr(tuner, "MAX_ITERATIONS", 20)
    model, (rows, y) = GradientBoostingRegressor(linear_tree=True), make_trend(shift=1)
    assert np.abs(model.fit(*make_trend()).predict(rows) - y).mean() < 0.5
    assert model.model_.ensemble.n_initial_trees == 0


def test_ranker_has_slopes():
    model = GradientBoostingRanker(**PARAMS).fit(X, make_labels(SIGNAL, 4), np.arange(len(X)) // 20)
    assert model.model_.ensemble.terms.coefficients[..., SLOPE].any()


def test_unsupported_uses_raise():
    with pytest.raises(ValueError, match="cannot be combined with monotonic_cst"):
        fit_clone(REGRESSOR, X, SIGNAL, monotonic_cst=[1, 0, 0, 0, 0])
    with pytest.raises(ValueError, match="linear leaves"):
        fit_clone(REGRESSOR, X, SIGNAL).to_treelite()
    frame = pd.DataFrame({"time": pd.date_range("2020", periods=len(X), unit="ns")})
    with pytest.raises(ValueError, match="linear_tree needs their values"):
        fit_clone(REGRESSOR, frame, np.arange(len(X))).to_onnx()


@pytest.mark.parametrize("field", ["starts", "features", "coefficients"])
def test_corrupt_terms_are_rejected(field, tmp_path):
    model = fit_clone(REGRESSOR, X, SIGNAL)
    ensemble = model.model_.ensemble
    terms = ensemble.terms._replace(**{field: -1 - getattr(ensemble.terms, field)})
    replace_ensemble(model, replace(ensemble, terms=terms))
    model.save(tmp_path / "model.abm")
    with pytest.raises(ValueError, match="linear leaves are not consistent"):
        arrayboost.load(tmp_path / "model.abm")
