"""Native categorical splits, and the encoding of high-cardinality columns."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from arrayboost import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
    make_labels,
    make_target,
    predict_scores,
)

STUMP = DecisionTreeRegressor(max_depth=1, categorical_features=[0])


@pytest.mark.parametrize("seed", range(5))
def test_categorical_split_matches_exhaustive_search(vary_split_search, seed):
    rng = np.random.default_rng(seed)
    codes, y = rng.integers(0, 7, 200), rng.normal(size=200)
    X = np.where(codes, codes, np.nan)[:, None]
    left_masks = (
        np.array(is_left)[codes] for is_left in itertools.product([False, True], repeat=7)
    )
    min_error = min(
        y[s].var() * s.sum() + y[~s].var() * (~s).sum() for s in left_masks if 0 < s.sum() < 200
    )
    assert np.sum((fit_clone(STUMP, X, y).predict(X) - y) ** 2) == pytest.approx(min_error)


def test_one_split_partitions_255_categories(vary_split_search, rng):
    X, y = np.arange(5100)[:, None] % 255, rng.integers(0, 2, 255).astype(float)
    np.testing.assert_array_equal(fit_clone(STUMP, X, y[X[:, 0]]).predict(X), y[X[:, 0]])


def test_multiclass_tree_needs_one_leaf_per_class(rng):
    X, classes = np.arange(900)[:, None] % 30, rng.integers(0, 4, 30)
    model = DecisionTreeClassifier(categorical_features=[0]).fit(X, classes[X[:, 0]])
    assert (model.score(X, classes[X[:, 0]]), model.get_n_leaves()) == (1, 4)


def test_categories_match_by_value_across_dtypes():
    model = fit_clone(STUMP, pd.DataFrame({"x": list("aabbc")}), [0, 0, 0, 0, 9])
    assert model.predict(pd.DataFrame({"x": pd.Categorical(["c"])})) == 9
    numeric_model = fit_clone(STUMP, [[10], [10], [20], [30]], [0, 0, 9, 0])
    assert numeric_model.predict(np.array([[20.0], [30.0]], np.float32)).tolist() == [9, 0]


@pytest.mark.parametrize("missing_target", [0, 5, None])
def test_category_unseen_in_a_node_is_treated_as_missing(vary_split_search, missing_target):
    rows = [("x", "a", 0)] * 3 + [("x", "b", 5)] * 2 + [("y", category, 99) for category in "abc"]
    rows += [] if missing_target is None else [("x", None, missing_target)]
    frame = pd.DataFrame(rows, columns=["first", "second", "y"])
    model = DecisionTreeRegressor().fit(frame[["first", "second"]], frame["y"])
    unseen = pd.DataFrame({"first": "x", "second": ["c", "new", None]})
    assert model.predict(unseen).tolist() == [missing_target or 0] * 3


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("model", ENSEMBLES[:3])
def test_identifier_column_does_not_change_predictions(model, n_rows):
    X, signal = make_dataset(n_rows)
    X, y = pd.DataFrame(X, columns=list("abcde")), make_target(model, signal, 3)
    with_ids = X.assign(id=[f"row {k}" for k in np.argsort(np.argsort(signal))])
    expected = predict_scores(fit_clone(model, X, y), X)
    np.testing.assert_array_equal(predict_scores(fit_clone(model, with_ids, y), with_ids), expected)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_high_cardinality_column_is_learned(rng, n_classes):
    codes, effects = rng.integers(0, 2000, 30_000), rng.normal(size=2000)
    X = pd.DataFrame({"noise": rng.random(30_000), "x": codes.astype(str)})
    y = make_labels(effects, n_classes)[codes] if n_classes else effects[codes]
    estimator_class = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    model = estimator_class(n_estimators=40).fit(X[:25_000], y[:25_000])
    assert model.score(X[25_000:], y[25_000:]) > 0.93
    assert model.feature_importances_[1] > 0.99


def test_plain_boosting_does_not_overfit_categories_of_few_rows(rng):
    """With 30 rows per category, unpenalized subset splits fit mostly noise."""
    X = np.column_stack([rng.normal(size=4500), rng.integers(0, 50, (4500, 4))])
    y = X[:, 0] + rng.normal(size=4500)
    model = GradientBoostingRegressor(n_estimators=50, learning_rate=0.1, max_depth=4)
    model.set_params(categorical_features=[1, 2, 3, 4], random_state=0).fit(X[:1500], y[:1500])
    assert np.mean((model.predict(X[1500:]) - y[1500:]) ** 2) < 1.08


def test_validation_targets_do_not_leak_into_encodings(rng):
    X, y = pd.DataFrame({"x": rng.integers(0, 2000, 6000).astype(str)}), rng.normal(size=6000)
    model = GradientBoostingRegressor(n_iter_no_change=10, random_state=0).fit(X, y)
    assert model.curves_["validation"].min() > 0.97 * model.curves_["validation"][0]


@pytest.mark.parametrize("model", ENSEMBLES)
def test_warm_start_matches_a_single_fit(model):
    X, signal = make_frame()
    y = make_target(model, signal, 3)
    stepwise = fit_clone(model, X, y, n_estimators=2, warm_start=True)
    assert_same_model(
        stepwise.set_params(n_estimators=4).fit(X, y), fit_clone(model, X, y, n_estimators=4)
    )


def test_categorical_features_accepts_indices_names_and_masks_only(rng):
    X = pd.DataFrame(rng.integers(0, 5, (200, 3)), columns=list("abc"))
    expected = fit_clone(STUMP, X.astype({"b": "category"}), X["b"] % 2, categorical_features=None)
    assert expected.is_categorical_.tolist() == [False, True, False]
    assert expected.feature_importances_.tolist() == [0, 1, 0]
    for categorical_features in ([1], ["b"], np.array([False, True, False])):
        assert_same_model(
            fit_clone(STUMP, X, X["b"] % 2, categorical_features=categorical_features), expected
        )
    for categorical_features in (["d"], [3], [True], [0.5]):
        with pytest.raises(ValueError, match="categorical_features"):
            fit_clone(STUMP, X, X["b"], categorical_features=categorical_features)
    with pytest.raises(ValueError, match="sparse"):
        fit_clone(STUMP, sparse.csr_array(X), X["b"])
