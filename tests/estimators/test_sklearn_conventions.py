"""Every estimator behaves as scikit-learn's tools expect."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import arrayboost
from arrayboost.arrays import to_host
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_target,
    predict_scores,
)

ESTIMATOR_NAMES = [name for name in arrayboost.__all__ if hasattr(getattr(arrayboost, name), "fit")]
ESTIMATOR_NAMES.remove("GradientBoostingSurvival")  # Its y differs: see test_survival.py.
ALL_ESTIMATORS = [getattr(arrayboost, name)() for name in ESTIMATOR_NAMES]
for estimator_instance in ALL_ESTIMATORS:
    if "n_estimators" in estimator_instance.get_params():
        estimator_instance.set_params(n_estimators=12)
FORESTS_WITHOUT_BOOTSTRAP = [
    type(model)(3, bootstrap=False) for model in ALL_ESTIMATORS if hasattr(model, "bootstrap")
]


def get_expected_failures(model):
    reasons = {"check_array_api_same_namespace": "a model predicts on any device"}
    if getattr(model, "bootstrap", False):
        for kind in ("dense", "sparse"):
            reasons[f"check_sample_weight_equivalence_on_{kind}_data"] = "rows are sampled"
    return reasons


@parametrize_with_checks(
    ALL_ESTIMATORS + FORESTS_WITHOUT_BOOTSTRAP, expected_failed_checks=get_expected_failures
)
def test_sklearn_estimator_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", ALL_ESTIMATORS)
def test_grid_search_over_a_pipeline_selects_the_deeper_trees(model):
    X, _ = make_dataset()
    name = f"{type(model).__name__.lower()}__max_depth"
    model = clone(model).set_params(**{"ndcg_at": 100} if hasattr(model, "ndcg_at") else {})
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {name: [1, 3]}, cv=2)
    assert search.fit(X, make_target(model, X[:, 2] * X[:, 4], 3)).best_params_ == {name: 3}


@pytest.mark.parametrize("model", list(filter(is_classifier, ALL_ESTIMATORS)))
def test_calibrated_classifier_is_accurate(model):
    X, signal = make_dataset(600)
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X[:400], signal[:400] > 0)
    assert calibrated.score(X[400:], signal[400:] > 0) > 0.7


@pytest.mark.parametrize("model", ENSEMBLES)
@pytest.mark.parametrize("sparse_class", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input_gives_the_same_model_as_dense(model, sparse_class):
    X, signal = make_dataset(missing=0.05)
    X[np.abs(X) < 0.7] = 0
    data = make_target(model, signal), np.arange(300) % 3
    from_sparse, from_dense = fit_clone(model, sparse_class(X), *data), fit_clone(model, X, *data)
    assert_same_model(from_sparse, from_dense)
    np.testing.assert_array_equal(
        predict_scores(from_sparse, sparse_class(X)), predict_scores(from_dense, X)
    )


@pytest.mark.parametrize("model", ENSEMBLES)
def test_predictions_survive_set_params_and_pickling(model):
    X, signal = make_dataset()
    model = fit_clone(model, X, make_target(model, signal))
    expected, estimators = model.predict(X), model.estimators_
    changes = {"n_estimators": 1, "learning_rate": 9.0, "max_depth": 1}
    model.set_params(**{name: changes[name] for name in changes.keys() & model.get_params()})
    reloaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(reloaded.predict(X), expected)
    assert len(reloaded.estimators_) == len(estimators)


@pytest.mark.parametrize("model", ENSEMBLES)
def test_warm_starts_equal_one_fit(model):
    X, signal = make_dataset(missing=0.05)
    y = make_target(model, signal, 3)
    params = {"random_state": 1} | ({"subsample": 0.7} if hasattr(model, "subsample") else {})
    incremental = clone(model).set_params(warm_start=True, **params)
    for n_iterations in range(1, 7):
        incremental.set_params(n_estimators=n_iterations).fit(X, y)
    assert_same_model(incremental, fit_clone(model, X, y, n_estimators=6, **params))
    with pytest.raises(ValueError, match="already has 6 iterations"):
        incremental.set_params(n_estimators=2).fit(X, y)
    assert len(incremental.estimators_) == 6


@pytest.mark.parametrize("model", ENSEMBLES)
def test_apply_matches_the_individual_trees(to_backend, model):
    X, signal = make_dataset(80, missing=0.1)
    model = fit_clone(model, X, make_target(model, signal, 3))
    leaves = to_host(model.apply(to_backend(X))).reshape(80, -1)
    estimators = np.array(model.estimators_, object).ravel()
    np.testing.assert_array_equal(leaves.T, [estimator.apply(X) for estimator in estimators])
    assert np.all(estimators[0].tree_.children_left[leaves[:, 0]] == -1)
