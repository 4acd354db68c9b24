"""`groups`, `cv`, `cv_score_` and validation rows in automatic tuning."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor, plot
from arrayboost.training.gradient_boosting.tuning import cross_validation
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import assert_same_model, fit_clone, make_dataset

X, y = make_dataset(400)
GROUPS = np.arange(400) // 20
MODEL = GradientBoostingRegressor(learning_rate=0.3, max_depth=3, n_jobs=1)


@pytest.fixture
def recorded_splits(monkeypatch):
    """The (train, test) row indices of each trial's splits."""
    splits, run = [], cross_validation.CrossValidator.run

    def record_splits(self, *arguments):
        splits[:] = [
            tuple(np.flatnonzero(w.frequency_weights) for w in split[:2]) for split in self.splits
        ]
        return run(self, *arguments)

    monkeypatch.setattr(cross_validation.CrossValidator, "run", record_splits)
    return splits


@pytest.mark.parametrize(
    "groups",
    [
        GROUPS[::-1] * 0.5,
        pd.Series(GROUPS.astype(str), dtype="category"),
        pl.Series(GROUPS.astype(str)),
        np.datetime64("2020-01-01", "ns") + GROUPS,
        [(group // 4, str(group % 4)) for group in GROUPS.tolist()],
        [group // 2 if group % 2 else str(group // 2) for group in GROUPS.tolist()],
    ],
    ids=["floats", "categorical", "polars", "dates", "tuples", "mixed"],
)
def test_group_labels_of_any_type_give_one_model(groups):
    actual, expected = (clone(MODEL).fit(X, y, groups=labels) for labels in (groups, GROUPS))
    assert actual.cv_score_ == expected.cv_score_ != clone(MODEL).fit(X, y).cv_score_


@pytest.mark.parametrize(("cv", "split_count"), [("auto", 5), (3, 3), (7, 7), (GroupKFold(4), 4)])
def test_no_split_divides_a_group(recorded_splits, cv, split_count):
    weights = np.arange(400) % 3
    clone(MODEL).set_params(cv=cv).fit(X, y, weights, groups=GROUPS)
    kept_groups = GROUPS[weights > 0]
    assert len(recorded_splits) == split_count
    for train, test in recorded_splits:
        assert not set(kept_groups[train]) & set(kept_groups[test])
        assert len(train) + len(test) == len(kept_groups)


@pytest.mark.parametrize("as_list", [False, True])
def test_trials_use_the_splitters_rows(recorded_splits, as_list):
    expected = list(TimeSeriesSplit(3, gap=10).split(X))
    fit_clone(MODEL, X, y, cv=expected if as_list else TimeSeriesSplit(3, gap=10))
    np.testing.assert_equal(recorded_splits, expected)


def test_target_encoding_does_not_leak_into_a_splitters_test_rows(rng):
    """Each block of rows has distinct categories, so a held-out block is unpredictable."""
    codes = np.arange(900) // 3
    frame, target = pd.DataFrame({"day": codes.astype(str)}), rng.normal(size=300)[codes]
    assert fit_clone(MODEL, frame, target, cv=KFold(3)).cv_score_ > 0.9 * target.var()


def test_cv_score_estimates_the_loss_of_new_rows():
    X_new, y_new = make_dataset(5000, seed=1)
    model = fit_clone(MODEL, *make_dataset(3000))
    assert model.cv_score_ == pytest.approx(mean_squared_error(y_new, model.predict(X_new)), 0.2)
    assert model.describe().cv_score == model.cv_score_
    assert f"cross-validation loss {model.cv_score_:.4g}" in repr(model.describe())
    assert plot.learning_curves(model).lines[-1].get_ydata()[0] == model.cv_score_
    assert not hasattr(model.set_params(n_estimators=2).fit(X, y), "cv_score_")


def test_cv_evaluates_fixed_params_without_changing_the_model():
    model, cv = clone(MODEL).set_params(n_estimators=20), KFold(4)
    expected = -cross_validate(model, X, y, cv=cv, scoring="neg_mean_squared_error")["test_score"]
    evaluated = fit_clone(model, X, y, cv=cv)
    assert evaluated.cv_score_ == pytest.approx(expected.mean(), 0.1)
    assert_same_model(evaluated, model.fit(X, y))


@pytest.mark.parametrize("model_type", [GradientBoostingRegressor, GradientBoostingClassifier])
def test_defaults_pass_scikit_learns_weight_equivalence_check(model_type):
    """The check raises AssertionError unless weights and repeated rows predict alike."""
    assert check_sample_weight_equivalence_on_dense_data(model_type.__name__, model_type()) is None


def test_validation_rows_determine_auto_params():
    X_val, y_val = make_dataset(300, seed=1)
    similar, opposite = (
        clone(MODEL).fit(X, y, X_val=X_val, y_val=sign * y_val) for sign in (1, -1)
    )
    assert opposite.n_estimators_ <= 2 < 10 < similar.n_estimators_
    assert opposite.cv_score_ == pytest.approx(np.mean((-y_val - y.mean()) ** 2))
    with_cv = clone(MODEL).set_params(cv=3)
    assert with_cv.fit(X, y, X_val=X_val, y_val=-y_val).cv_score_ == with_cv.fit(X, y).cv_score_


@pytest.mark.parametrize(
    ("parameters", "groups", "message"),
    [
        ({"cv": 1}, None, "'cv' parameter"),
        ({"cv": 3, "n_iter_no_change": 5}, None, "either cv or n_iter_no_change"),
        ({"cv": []}, None, "no splits"),
        ({"cv": [([0, 1], [400])]}, None, "invalid indices"),
        ({"cv": [([0, 1], [1, 2])]}, None, "a row in both"),
        ({"cv": GroupKFold(3)}, None, "groups"),
        ({"cv": list(KFold(3).split(X))}, GROUPS, "has 1 in both"),
        ({}, GROUPS[1:], "X and groups have inconsistent"),
        ({}, np.where(GROUPS, GROUPS, np.nan), "groups has missing values"),
        ({}, [None, *GROUPS[1:]], "groups has missing values"),
        ({}, GROUPS * 0, "Check cv and groups"),
        ({"n_iter_no_change": 2}, GROUPS * 0, "too few groups"),
    ],
)
def test_invalid_arguments_raise(parameters, groups, message):
    with pytest.raises(ValueError, match=message):
        clone(MODEL).set_params(**parameters).fit(X, y, groups=groups)


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(3, gap=2), KFold(shuffle=True, random_state=1)])
def test_cv_survives_saving(tmp_path, cv):
    model = fit_clone(MODEL, X, y, cv=cv)
    model.save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model")
    assert (repr(loaded.cv), loaded.cv_score_) == (repr(cv), model.cv_score_)
    assert_same_model(loaded.fit(X, y), model)


def test_other_splitters_must_be_passed_again_after_loading(tmp_path):
    fit_clone(MODEL, X, y, cv=PredefinedSplit(GROUPS % 2)).save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"set_params\(cv="):
        loaded.fit(X, y)
    count = loaded.n_estimators_ + 1
    assert loaded.set_params(warm_start=True, n_estimators=count).fit(X, y).n_estimators_ == count


def test_groups_are_routed_as_metadata():
    with sklearn.config_context(enable_metadata_routing=True):
        model, cv = clone(MODEL).set_fit_request(groups=True), GroupKFold(2)
        results = cross_validate(
            model, X, y, cv=cv, params={"groups": GROUPS}, return_estimator=True
        )
    train, _ = next(cv.split(X, y, GROUPS))
    expected = clone(MODEL).fit(X[train], y[train], groups=GROUPS[train])
    assert results["estimator"][0].cv_score_ == expected.cv_score_


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_workers_use_the_same_splits(monkeypatch, cv):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 4)
    model, weights = clone(MODEL).set_params(cv=cv), np.arange(400) % 3
    local, distributed = assert_distributed_fit_matches(
        model, X, y, sample_weight=weights, groups=GROUPS
    )
    assert local.cv_score_ == distributed.cv_score_


@pytest.mark.parametrize("parameters", [{"cv": GroupKFold(2)}, {"loss": "quantile"}])
def test_backends_use_the_same_splits(to_device_backend, monkeypatch, parameters):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    model, groups = clone(MODEL).set_params(max_depth=2, **parameters), GROUPS[:150]
    actual = clone(model).fit(to_device_backend(X[:150]), y[:150], groups=to_device_backend(groups))
    assert_same_model(actual, model.fit(X[:150], y[:150], groups=groups))
    assert actual.cv_score_ == model.cv_score_
