"""User callbacks observe, snapshot and stop a fit. Every snapshot resumes to the same model."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import arrayboost
from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    Checkpoint,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from arrayboost.arrays import ArrayDevice, to_host
from arrayboost.io.container import read_document, write_document
from tests.helpers import assert_same_model, make_dataset, make_target

X, SIGNAL = make_dataset(200)
FIXED_PARAMS = {
    "n_estimators": 6,
    "learning_rate": 0.5,
    "max_depth": 2,
    "n_jobs": 1,
    "random_state": 0,
}
REGRESSOR = GradientBoostingRegressor(subsample=0.8, **FIXED_PARAMS)
MODELS = [
    REGRESSOR,
    GradientBoostingClassifier(**FIXED_PARAMS),
    GradientBoostingRanker(**FIXED_PARAMS),
    AdaBoostClassifier(**FIXED_PARAMS),
    AdaBoostRegressor(**FIXED_PARAMS),
]
parametrize_models = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: type(model).__name__
)


def assert_snapshots_resume_to_same_model(model, y, path):
    snapshots = []
    data = X, y, np.arange(200) % 10  # Sample weights, or the ranker's qid.
    uninterrupted = clone(model).fit(*data, callbacks=[lambda fit: snapshots.append(fit.model())])
    assert_same_model(uninterrupted, clone(model).fit(*data))
    for snapshot in snapshots:
        snapshot.save(path)
        resumed = arrayboost.load(path).set_params(warm_start=True).fit(*data)
        assert_same_model(resumed, uninterrupted)
        assert resumed.stop_reason_ == uninterrupted.stop_reason_
    return uninterrupted


@parametrize_models
def test_callback_receives_each_iteration_and_its_curves(model):
    recorded, y = [], make_target(model, SIGNAL, 3)
    model = clone(model).set_params(warm_start=True)
    for n_iterations in (4, 6):
        model.set_params(n_estimators=n_iterations).fit(
            X, y, X_val=X, y_val=y, callbacks=[recorded.append]
        )
    assert [fit.round for fit in recorded] == [1, 2, 3, 4, 5, 6]
    assert [fit.n_rounds for fit in recorded] == [4, 4, 4, 4, 6, 6]
    for fit in recorded:
        np.testing.assert_equal(fit.curves, {k: c[: fit.round] for k, c in model.curves_.items()})
    with pytest.raises(RuntimeError, match="iteration is over"):
        recorded[0].model()


@parametrize_models
def test_stop_gives_the_same_model_as_fewer_iterations(model):
    y = make_target(model, SIGNAL)
    stopped = clone(model).fit(X, y, callbacks=[lambda fit: fit.round == 3 and fit.stop("late")])
    assert stopped.stop_reason_ == "a callback stopped the fit (late)"
    assert_same_model(stopped, clone(model).set_params(n_estimators=3).fit(X, y))


@parametrize_models
@pytest.mark.parametrize("n_iter_no_change", [None, 3])
def test_every_snapshot_resumes_to_the_uninterrupted_model(tmp_path, model, n_iter_no_change):
    model = clone(model).set_params(
        n_iter_no_change=n_iter_no_change, n_estimators=60 if n_iter_no_change else 4
    )
    model.set_params(tol=0.05, validation_fraction=0.3)
    uninterrupted = assert_snapshots_resume_to_same_model(
        model, make_target(model, SIGNAL), tmp_path / "model"
    )
    assert ("did not improve" in uninterrupted.stop_reason_) == bool(n_iter_no_change)


def test_snapshot_after_a_perfect_learner_resumes_to_the_same_model(tmp_path):
    uninterrupted = assert_snapshots_resume_to_same_model(
        MODELS[3], X[:, 0] > 0, tmp_path / "model"
    )
    assert "no errors" in uninterrupted.stop_reason_


def test_checkpoint_of_an_interrupted_auto_fit_resumes_to_the_same_model(tmp_path):
    def raise_interrupt(fit):
        iterations.append(fit.round)
        if fit.round == 5:
            raise KeyboardInterrupt

    model, iterations = GradientBoostingRegressor(learning_rate=0.3, max_depth=2, n_jobs=1), []
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, SIGNAL, callbacks=[Checkpoint(tmp_path / "model", every=2), raise_interrupt])
    assert iterations == [1, 2, 3, 4, 5]
    assert not hasattr(model, "n_estimators_")
    loaded = arrayboost.load(tmp_path / "model")
    assert loaded.n_estimators_ == 4
    assert_same_model(loaded.set_params(warm_start=True).fit(X, SIGNAL), model.fit(X, SIGNAL))


@pytest.mark.parametrize("model", [REGRESSOR, AdaBoostClassifier(GaussianNB())])
def test_snapshot_predicts_during_the_fit_on_the_input_device(to_backend, model):
    def record_predictions(fit):
        assert ArrayDevice.from_array(
            fit.model().feature_importances_ if has_trees else data
        ) == ArrayDevice.from_array(data)
        recorded.append(to_host(fit.model().predict(data)))

    recorded, data, has_trees = [], to_backend(X), model is REGRESSOR
    model = clone(model).set_params(n_estimators=2)
    model.fit(data, make_target(model, SIGNAL), callbacks=[record_predictions])
    np.testing.assert_array_equal(recorded, list(model.staged_predict(X)))


def test_invalid_callbacks_raise_value_error():
    for callbacks in ("path", [Checkpoint]):
        with pytest.raises(ValueError, match="list of functions"):
            clone(REGRESSOR).fit(X, SIGNAL, callbacks=callbacks)
    with pytest.raises(ValueError, match="at least 1"):
        Checkpoint("path", every=0)


@parametrize_models
def test_warm_start_ignores_the_text_of_saved_stop_reasons(tmp_path, model):
    y, path = make_target(model, SIGNAL), tmp_path / "model"
    expected = clone(model).fit(X, y)
    stopped = clone(model).fit(X, y, callbacks=[lambda fit: fit.round == 3 and fit.stop()])
    stopped.save(path)
    document = read_document(path)
    document["fitted"]["stop_reason"] = "all 6 rounds were played"
    document["fitted"]["unfinished"]["ending"] = "the last round made no errors"
    write_document(path, document)
    resumed = arrayboost.load(path).set_params(warm_start=True).fit(X, y)
    assert_same_model(resumed, expected)
    assert resumed.stop_reason_ == "all 6 iterations were completed"
