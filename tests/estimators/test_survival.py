"""`GradientBoostingSurvival`: its targets, its curves, and the features of the other estimators."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import arrayboost
from arrayboost import GradientBoostingSurvival
from arrayboost.arrays import to_host
from arrayboost.data.encoding.target_encoding import FoldTargetEncoder
from arrayboost.data.validation import check_array_like
from arrayboost.objectives.concordance import score_risks
from arrayboost.training.gradient_boosting import aft_scale, survival_curves
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import assert_same_model
from tests.survival_helpers import (
    PARAMS,
    convert_to_columns,
    create_model,
    make_outcomes,
    make_structured,
    make_survival_dataset,
)

X, Y = make_survival_dataset()
EVENTS, TIMES = Y["event"], Y["time"]
GRID = np.array([0, 0.25, 1, 2.05, 50])
for_each_loss = pytest.mark.parametrize("loss", ["cox", "aft"])


def assert_same_survival_model(actual, expected, X=X, **arguments):
    assert_same_model(actual, expected)
    np.testing.assert_array_equal(
        *(model.predict_survival_function(X, GRID, **arguments) for model in (actual, expected))
    )


@pytest.mark.parametrize(
    "y",
    [
        make_structured(EVENTS, TIMES, ("Status", "days")),
        np.rec.fromarrays([TIMES, EVENTS.astype(np.int8)]),
        convert_to_columns(Y),
        Y.tolist(),
        pd.DataFrame({"time": TIMES, "event": EVENTS}),
        pd.DataFrame({"event": EVENTS, "time": TIMES}).convert_dtypes(),
        pl.DataFrame({"event": EVENTS, "time": TIMES}),
    ],
    ids=lambda y: type(y).__name__,
)
def test_every_form_of_y_gives_the_same_model(y):
    actual, expected = create_model("cox").fit(X, y), create_model("cox").fit(X, Y)
    assert_same_survival_model(actual, expected)
    assert actual.score(X, y) == expected.score(X, Y) > 0.7


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_y_and_offset_may_name_columns(frame_type):
    frame = frame_type({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "t": TIMES, "e": EVENTS})
    actual = create_model("cox").fit(frame, ["e", "t"], offset="c")
    expected = create_model("cox").fit(X[:, :2], Y, offset=X[:, 2])
    np.testing.assert_array_equal(
        actual.predict_survival_function(frame, GRID),
        expected.predict_survival_function(X[:, :2], GRID, offset=X[:, 2]),
    )
    assert actual.score(frame, ["t", "e"]) == expected.score(X[:, :2], Y, offset=X[:, 2])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (make_structured(EVENTS, TIMES - 1), "negative time, -1"),
        (make_structured(EVENTS, np.where(TIMES > 2, np.nan, TIMES)), "missing time"),
        (pd.DataFrame({"e": EVENTS, "t": pd.array([None, *TIMES[1:]])}), "missing time"),
        (make_structured(EVENTS, np.where(TIMES > 2, np.inf, TIMES)), "infinity"),
        (make_structured(False, TIMES), "no event"),
        (np.column_stack([EVENTS + 1, TIMES]), "Neither column"),
        (np.column_stack([EVENTS, TIMES > 1]), "Both columns"),
        (TIMES, r"event indicator and a time.*\(200,\)"),
        (np.rec.fromarrays([EVENTS, TIMES, TIMES]), "its dtype"),
        (Y[1:], "inconsistent numbers"),
    ],
)
def test_invalid_y_raises(y, message):
    with pytest.raises(ValueError, match=message):
        create_model("aft").fit(X, y)


def test_invalid_arguments_raise():
    model, censored = create_model("cox", warm_start=True).fit(X, Y), make_structured(False, TIMES)
    for call, message in [
        (lambda: model.predict_survival_function(X, [-1]), "times must be 0 or more"),
        (lambda: model.predict_survival_function(X, [np.nan]), "times contains NaN"),
        (lambda: model.predict_survival_function(X, []), "non-empty"),
        (lambda: model.score(X, censored), "no comparable pair"),
        (lambda: create_model("cox").fit(X, Y, ~EVENTS), "no event"),
        (lambda: create_model("cox").fit(X, Y, X_val=X, y_val=censored), "validation rows"),
        (lambda: create_model("cox").fit(X, Y, offset=99 * X[:, 0]), "log hazard ratios"),
        (lambda: create_model("cox", scoring="r2").fit(X, Y), "'concordance'"),
        (lambda: create_model("cox", aft_loss_distribution_scale=1).fit(X, Y), "needs loss"),
        (lambda: model.set_params(loss="aft").fit(X, Y), "cannot change loss"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@for_each_loss
@pytest.mark.parametrize(
    ("events", "times"),
    [
        (True, 0),
        (EVENTS, 1),
        (np.sort(TIMES)[-2] < TIMES, TIMES),
        (TIMES == 0, TIMES),
        (True, TIMES),
    ],
)
def test_degenerate_outcomes_give_valid_curves(loss, events, times):
    y = make_structured(events, np.broadcast_to(times, 200))
    model = create_model(loss, cv=2).fit(X, y)
    curves = model.predict_survival_function(X, GRID)
    assert np.isfinite(model.predict(X)).all()
    assert np.all((np.diff(curves, prepend=1) <= 0) & (curves >= 0))


@for_each_loss
def test_curves_decrease_with_time_and_risk(loss):
    X, y = make_survival_dataset(resolution=0)
    model = create_model(loss).fit(X, y)
    curves = model.predict_survival_function(X[np.argsort(model.predict(X))], GRID)
    assert np.all(curves[:, 0] == 1)
    assert np.all(np.diff(curves, axis=0) <= 0)
    assert np.all(np.diff(curves, axis=1) <= 0)
    np.testing.assert_array_equal(model.event_times_, np.unique(y["time"][y["event"]]))
    assert model.predict_survival_function(X).shape == (200, y["event"].sum())
    assert model.predict_survival_function(X, 1).shape == (200, 1)


@pytest.mark.parametrize(("loss", "resolution"), [("cox", 0.25), ("aft", 1 / 32)])
def test_default_fit_is_accurate_and_calibrated_on_new_rows(loss, resolution):
    X_test, y_test = make_survival_dataset(2000, resolution, seed=1)
    model = GradientBoostingSurvival(loss=loss, n_jobs=1)
    model.fit(*make_survival_dataset(1000, resolution))
    assert model.score(X_test, y_test) > score_risks(X_test[:, 0], y_test, None) - 0.015
    times, order = np.array([0.25, 0.5, 1]), np.argsort(model.predict(X_test))
    expected = np.exp(-np.outer(np.exp(X_test[:, 0]), times + resolution))
    errors = (model.predict_survival_function(X_test, times) - expected)[order]
    assert np.abs(errors.reshape(4, -1, 3).mean(axis=1)).max() < 0.06


@for_each_loss
@pytest.mark.parametrize("uses_validation", [False, True])
def test_held_out_rows_correct_the_curves_of_an_overfitted_model(loss, uses_validation):
    X_val, y_val = make_survival_dataset(1000, seed=1)
    arguments = {"X_val": X_val[:, 1:], "y_val": y_val} if uses_validation else {}
    model = create_model(loss, n_estimators=20, max_depth=6)
    plain = model.fit(X[:, 1:], Y).predict_survival_function(X_val[:, 1:], 0.5)
    model.set_params(cv="auto" if uses_validation else 3).fit(X[:, 1:], Y, **arguments)
    assert model.predict_survival_function(X_val[:, 1:], 0.5).std() < plain.std() / 3


@for_each_loss
def test_integer_weights_equal_copies_and_time_units_do_not_matter(loss, rng):
    weights = rng.integers(0, 4, 200)
    weighted = create_model(loss, cv=2).fit(X, Y, weights)
    copies = np.repeat(X, weights, axis=0), np.repeat(Y, weights)
    repeated = create_model(loss, cv=2).fit(*copies)
    assert_same_model(weighted, repeated)
    assert weighted.score(X, Y, weights) == pytest.approx(repeated.score(*copies))
    scaled = create_model(loss, cv=2).fit(X, make_structured(EVENTS, TIMES * 1024), weights)
    expected = weighted.predict_survival_function(X, GRID)
    np.testing.assert_allclose(repeated.predict_survival_function(X, GRID), expected, atol=1e-9)
    np.testing.assert_allclose(
        scaled.predict_survival_function(X, GRID * 1024), expected, atol=1e-6
    )


@for_each_loss
def test_backends_give_the_same_model(loss, to_device_backend, rng):
    X_codes = np.column_stack([X[:, 0], rng.integers(0, 40, 200)])
    arguments = {"sample_weight": rng.uniform(0.5, 2, 200), "offset": X[:, 1] / 4}
    params = {"n_estimators": 2, "max_depth": 2, "subsample": 0.8, "cv": 2}
    params |= {"categorical_features": [1]}
    expected = create_model(loss, **params).fit(X_codes, Y, **arguments)
    X_device, y = map(to_device_backend, (X_codes, convert_to_columns(Y)))
    actual = create_model(loss, **params).fit(X_device, y, **arguments)
    assert_same_model(actual, expected)
    np.testing.assert_array_equal(
        to_host(actual.predict_survival_function(X_device, GRID, offset=0)),
        expected.predict_survival_function(X_codes, GRID, offset=0),
    )
    assert actual.score(X_device, y, offset=0) == expected.score(X_codes, Y, offset=0)


@for_each_loss
def test_workers_and_threads_give_the_same_model(loss, rng, monkeypatch, disable_thread_limits):
    monkeypatch.setattr(survival_curves, "_SAMPLE_ROWS", 150)
    monkeypatch.setattr(survival_curves, "_SAMPLE_EVENTS", 50)
    monkeypatch.setitem(aft_scale._PILOT_PARAMS, "n_estimators", 2)
    frame = pd.DataFrame({"x": X[:, 0], "shop": rng.integers(0, 40, 200).astype(str)})
    model, weights = (
        create_model(loss, cv=2, subsample=0.8, learning_rate="auto"),
        rng.uniform(0, 2, 200),
    )
    models = assert_distributed_fit_matches(
        model, frame, Y, (70, 0, 1), (1, 0, 2), sample_weight=weights
    )
    assert_same_survival_model(*models, frame)


@for_each_loss
def test_target_encoding_does_not_depend_on_the_outcome_of_its_row(loss, rng, monkeypatch):
    def record_encodings(*arguments):
        result = encode_column(*arguments)
        encodings.append(result[1].get_feature(0))
        return result

    encode_column, encodings = FoldTargetEncoder.encode_column, []
    monkeypatch.setattr(FoldTargetEncoder, "encode_column", record_encodings)
    frame = pd.DataFrame({"x": X[:, 0], "shop": rng.integers(0, 40, 200).astype(str)})
    for outcome in [(True, 0.01), (False, 9.0)]:
        y = Y.copy()
        y[0] = outcome
        create_model(loss, n_estimators=1).fit(frame, y)
    assert encodings[0][0] == pytest.approx(encodings[1][0], abs=1e-12)
    assert not np.allclose(*encodings)


@for_each_loss
def test_target_encoding_tells_risk_from_censoring(loss, rng):
    codes = rng.integers(0, 300, 4000)
    y, limits = make_outcomes(codes % 2 * 1.5), np.where(codes // 2 % 2, 0.4, np.inf)
    y = make_structured(y["event"] & (y["time"] < limits), np.minimum(y["time"], limits))
    model = create_model(loss, n_estimators=1, categorical_features=[0]).fit(codes[:, None], y)
    encodings = model.model_.bin_mapper.encoders[0].encodings[0, 1:]
    assert np.corrcoef(encodings, np.arange(300) % 2)[0, 1] > 0.8
    assert abs(np.corrcoef(encodings, np.arange(300) // 2 % 2)[0, 1]) < 0.15


@for_each_loss
def test_early_stopping_and_metrics(loss):
    X_val, y_val = make_survival_dataset(seed=1)
    scorer = make_scorer(lambda y, risks: score_risks(risks, y[["event", "time"]], None))
    scoring = {"concordance": "concordance", "scorer": scorer, "loss": "loss"}
    model = create_model(loss, n_estimators=50, n_iter_no_change=3, scoring=scoring)
    scores = model.fit(X, Y, eval_set=[(X_val, y_val)]).evals_result_["validation_0"]
    assert scores["concordance"] == scores["scorer"]
    assert model.score(X_val, y_val) == max(scores["concordance"])
    expected = create_model(loss, n_estimators=model.n_estimators_).fit(X, Y)
    np.testing.assert_array_equal(
        model.predict_survival_function(X, GRID), expected.predict_survival_function(X, GRID)
    )
    rare_events = make_structured(EVENTS & (np.arange(200) < 20), TIMES)
    create_model(loss, n_iter_no_change=2).fit(X, rare_events)


@for_each_loss
def test_truncated_model_gets_its_curves_from_a_warm_start(loss):
    params = {"cv": 2, "subsample": 0.8}
    expected = create_model(loss, **params).fit(X, Y)
    model = expected.truncate(2)
    np.testing.assert_array_equal(model.predict(X), list(expected.staged_predict(X))[1])
    with pytest.raises(ValueError, match="warm_start=True"):
        model.predict_survival_function(X, GRID)
    model.set_params(warm_start=True).fit(X, Y)
    assert_same_survival_model(model, create_model(loss, n_estimators=2, **params).fit(X, Y))
    assert_same_survival_model(model.set_params(n_estimators=4).fit(X, Y), expected)


@for_each_loss
def test_model_is_saved_explained_and_exported(loss, tmp_path):
    model = create_model(loss, monotonic_cst=[1, 0, 0]).fit(X, Y)
    model.save(tmp_path / "model.abm")
    for other in (arrayboost.load(tmp_path / "model.abm"), pickle.loads(pickle.dumps(model))):
        assert_same_survival_model(other, model)
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), model.predict(X), atol=1e-6)
    assert np.all(model.predict(X + np.array([1, 0, 0])) >= model.predict(X))
    assert "survival" in str(model.describe())
    assert model.trees_to_dataframe()["tree"].nunique() == model.apply(X).shape[1] == 4
    treelite = pytest.importorskip("treelite")
    exported = treelite.gtil.predict(model.to_treelite(), X).ravel()
    np.testing.assert_allclose(exported, model.predict(X))
    session = pytest.importorskip("onnxruntime").InferenceSession
    (exported,) = session(model.to_onnx().SerializeToString()).run(None, {"X": X})
    np.testing.assert_allclose(exported, model.predict(X))


def test_automatic_aft_scale_follows_the_residuals_and_survives_a_warm_start(rng):
    name, y = "aft_loss_distribution_scale", Y.copy()
    y["event"], y["time"] = True, np.exp(X[:, 0] + rng.logistic(scale=0.15, size=200))
    assert create_model("aft").fit(X, y).chosen_[name] > 0.5
    model = create_model("aft", learning_rate="auto", warm_start=True).fit(X, y)
    assert 0.12 < (scale := model.chosen_[name]) < 0.25
    assert_same_survival_model(create_model("aft", **model.chosen_, cv=5).fit(X, y), model)
    assert model.set_params(n_estimators=5).fit(X, Y).chosen_[name] == scale


def test_stratified_splitter_gets_the_event_indicators():
    splitter, weights = StratifiedKFold(3), np.arange(200) > 0
    actual = create_model("cox", cv=splitter).fit(X, Y, weights)
    expected = create_model("cox", cv=list(splitter.split(X, EVENTS & weights))).fit(X, Y, weights)
    assert actual.cv_score_ == expected.cv_score_ < 0


def test_sparse_input_and_cross_validation():
    model = create_model("cox")
    assert_same_model(create_model("cox").fit(sparse.csr_array(X), Y), model.fit(X, Y))
    assert cross_val_score(model, X, Y, cv=2).min() > 0.6


class UncensoredSurvival(GradientBoostingSurvival):
    """It takes the vector `y` of scikit-learn's checks, as times."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._add_events(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._add_events(y))

    def _add_events(self, y):
        if y is None or (times := to_host(check_array_like(y, "y"))).ndim != 1:
            return y
        return np.column_stack([np.ones(len(times)), abs(times) + 2])


@parametrize_with_checks(
    [UncensoredSurvival(**PARAMS)],
    expected_failed_checks=lambda model: {
        "check_array_api_same_namespace": "a model predicts on any device"
    },
)
def test_sklearn_estimator_check_passes(estimator, check):
    check(estimator)
