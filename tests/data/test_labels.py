"""Column labels that are not strings, missing class labels, and query ids in cross-validation."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import arrayboost
from arrayboost import AdaBoostRegressor, DecisionTreeRegressor, GradientBoostingRanker
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_labels,
    make_target,
)

X, SIGNAL = make_dataset(120, 3)
BOOSTER, RANKER = ENSEMBLES[0], GradientBoostingRanker(n_estimators=3, max_depth=2, n_jobs=1)
QID, GRADES = np.arange(120) // 10, make_labels(SIGNAL, 3)
TUPLES = pd.MultiIndex.from_tuples([("spend", "mean"), ("spend", "max"), ("age", 1)])


@pytest.mark.parametrize(
    "model", [*ENSEMBLES, AdaBoostRegressor(LinearRegression(), n_estimators=2)]
)
@pytest.mark.parametrize(
    ("labels", "renamed", "new_name"),
    [
        ([2020, 2021, 2022], [2021, 2022, 2023], "2023"),
        (TUPLES, [("spend", "min"), *TUPLES[1:]], "min"),
        ([0, 1, 2], list("abc"), "'a'"),
        (list("abc"), [0, 1, 2], "'0'"),
    ],
)
def test_renamed_or_reordered_columns_raise_with_their_names(model, labels, renamed, new_name):
    frame = pd.DataFrame(X, columns=labels)
    model = fit_clone(model, frame, make_target(model, SIGNAL))
    with pytest.raises(ValueError, match=new_name):
        model.predict(pd.DataFrame(X, columns=renamed))
    with pytest.raises(ValueError, match="Moved"):
        model.predict(frame.iloc[:, [1, 0, 2]])


@pytest.mark.parametrize(
    ("parameter", "make_value"),
    [
        ("categorical_features", lambda label: [label]),
        ("monotonic_cst", lambda label: {label: -1}),
        ("interaction_cst", lambda label: [[label]]),
    ],
)
def test_parameters_refer_to_labels_without_ambiguity(parameter, make_value, tmp_path):
    def fit(labels, label):
        frame = pd.DataFrame(X.round(), columns=labels)
        return fit_clone(BOOSTER, frame, SIGNAL, **{parameter: make_value(label)})

    for label in (1, np.int64(3)):
        with pytest.raises(ValueError, match=f"{parameter} holds {label}, which is ambiguous"):
            fit([1, 2, 3], label)
    expected = fit([0, 1, 2], 0)
    assert_same_model(fit([1, 2, 3], "1"), expected)
    fit(TUPLES, TUPLES[0]).save(tmp_path / "model.abm")
    loaded = arrayboost.load(tmp_path / "model.abm")
    assert_same_model(loaded.fit(pd.DataFrame(X.round(), columns=TUPLES), SIGNAL), expected)


@pytest.mark.parametrize("model", list(filter(is_classifier, ENSEMBLES)))
@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        pd.Series,
        pd.Categorical,
        lambda labels: pd.array(labels, "string"),
        lambda labels: np.array(labels, np.dtypes.StringDType(na_object=np.nan)),
    ],
)
def test_nan_among_text_labels_raises(model, convert):
    labels = ["no", "yes"] * 60
    y = convert([*labels[1:], np.nan])
    with pytest.raises(ValueError, match="missing"):
        fit_clone(model, X, y)
    with pytest.raises(ValueError, match="missing"):
        fit_clone(model, X, labels).score(X, y)


def test_any_characters_in_names_and_categories_survive_saving(tmp_path):
    texts = ["", "a\0b", "<日本>\n", '"\\', "$x$", "\ud800"]
    frame = pd.DataFrame({"x": pd.Series(texts * 10, dtype=object)})
    frame.columns = pd.Index(["".join(texts)], object)
    fit_clone(DecisionTreeRegressor(), frame, [*range(6)] * 10).save(tmp_path / "model.abm")
    loaded = arrayboost.load(tmp_path / "model.abm")
    assert loaded.predict(frame[:6]).tolist() == list(range(6))
    assert loaded.feature_names_in_.tolist() == ["".join(texts)]


@pytest.mark.parametrize("categorical_features", [None, [0]])
def test_masked_entries_are_missing(categorical_features):
    values, mask = X.round(), np.abs(X) > 1
    masked, with_nan = np.ma.array(values, mask=mask), np.where(mask, np.nan, values)
    models = (
        fit_clone(BOOSTER, A, SIGNAL, categorical_features=categorical_features)
        for A in (masked, with_nan)
    )
    assert_same_model(*models)


def test_nan_among_text_query_ids_raises():
    with pytest.raises(ValueError, match="qid has missing"):
        fit_clone(RANKER, X, GRADES, ["q"] * 119 + [np.nan])


def test_ranker_fitted_with_qid_requires_it_in_score(tmp_path):
    fit_clone(RANKER, X, GRADES, QID).save(tmp_path / "model.abm")
    with pytest.raises(ValueError, match="score needs qid"):
        arrayboost.load(tmp_path / "model.abm").score(X, GRADES)


def test_cross_validation_without_routing_raises_with_instructions():
    folds = GroupKFold(2)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_val_score(RANKER, X, GRADES, groups=QID, cv=folds, params={"qid": QID})
    search = GridSearchCV(make_pipeline(RANKER), {}, cv=folds)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        search.fit(X, GRADES, groups=QID, gradientboostingranker__qid=QID)


def test_cross_validation_with_routing_scores_by_query():
    folds, metadata = GroupKFold(2), {"qid": QID, "groups": QID}
    expected = [
        fit_clone(RANKER, X[train], GRADES[train], QID[train]).score(
            X[test], GRADES[test], QID[test]
        )
        for train, test in folds.split(X, GRADES, QID)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(RANKER, X, GRADES, cv=folds, params=metadata).tolist() == expected
        search = GridSearchCV(RANKER, {}, cv=folds).fit(X, GRADES, **metadata)
    assert search.best_score_ == pytest.approx(np.mean(expected))
