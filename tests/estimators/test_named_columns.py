"""An argument that names a column of X is equivalent to passing its values and dropping it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.metrics import get_scorer, mean_poisson_deviance
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict, cross_val_score

import arrayboost
from arrayboost import (
    AdaBoostClassifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from tests.helpers import ENSEMBLES, assert_same_model, make_dataset, make_labels, predict_scores

PARAMS = {"n_estimators": 4, "learning_rate": 0.3, "max_depth": 3, "random_state": 0}
POISSON = GradientBoostingRegressor(loss="poisson", **PARAMS)
VALUES, SIGNAL = make_dataset(200, 3)
X = pd.DataFrame(VALUES, columns=["a", "b", "c"])
Y, OFFSET = make_labels(SIGNAL, 3), np.linspace(-1, 1, 200)
WEIGHTS, GROUPS = 1 + np.arange(200) % 3, np.arange(200) // 10

for_each_library = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])


def add_columns(**columns):
    """The columns come first, so that they shift the position of every feature."""
    return pd.concat([pd.DataFrame(columns), X], axis=1)


@pytest.mark.parametrize(
    "model", [*ENSEMBLES, DecisionTreeClassifier(max_depth=3), DecisionTreeRegressor(max_depth=3)]
)
def test_names_give_the_model_and_score_of_their_values(model):
    model, frame = clone(model).set_params(random_state=0), add_columns(y=Y, w=WEIGHTS)
    expected, actual = clone(model).fit(X, Y, WEIGHTS), model.fit(frame, "y", "w")
    assert_same_model(actual, expected)
    assert actual.feature_names_in_.tolist() == list(X)
    for rows in (X, frame, frame.drop(columns="y")):
        np.testing.assert_array_equal(predict_scores(actual, rows), predict_scores(expected, X))
    np.testing.assert_array_equal(actual.apply(frame), expected.apply(X))
    for fitted in (actual, expected):
        assert fitted.score(frame, "y", "w") == expected.score(X, Y, WEIGHTS)
        if hasattr(fitted, "staged_score"):
            assert [*fitted.staged_score(frame, "y", "w")][-1] == expected.score(X, Y, WEIGHTS)
    assert list(frame) == ["y", "w", *X]


@for_each_library
@pytest.mark.parametrize("estimator_type", [GradientBoostingClassifier, AdaBoostClassifier])
def test_text_labels_and_groups_can_be_named(convert, estimator_type):
    labels, groups = np.array(["x", "y", "z"])[Y], GROUPS.astype(str)
    frame, model = convert(add_columns(y=labels, g=groups)), estimator_type(**PARAMS)
    expected = clone(model.set_params(n_iter_no_change=2)).fit(X, labels, groups=groups)
    assert_same_model(model.fit(frame, "y", groups="g"), expected)
    assert model.predict(frame).tolist() == expected.predict(X).tolist()


@for_each_library
def test_validation_arguments_default_to_the_training_names(convert):
    frame = convert(add_columns(y=Y, w=WEIGHTS, o=OFFSET))
    for name, weights in (("w", WEIGHTS), (None, None)):
        validation = {"y_val": Y, "offset_val": OFFSET, "sample_weight_val": weights}
        expected = clone(POISSON).fit(X, Y, WEIGHTS, offset=OFFSET, X_val=X, **validation)
        actual = clone(POISSON).fit(
            frame, "y", "w", offset="o", X_val=frame, sample_weight_val=name
        )
        assert_same_model(actual, expected)


@for_each_library
def test_evaluation_sets_can_name_columns(convert):
    frame = convert(add_columns(y=Y, w=WEIGHTS, o=OFFSET))
    arguments = {"sample_weight_eval_set": [None, WEIGHTS], "offset_eval_set": [OFFSET] * 2}
    expected = clone(POISSON).fit(X, Y, WEIGHTS, offset=OFFSET, eval_set=[(X, Y)] * 2, **arguments)
    arguments = {"eval_set": [(frame, Y), (frame, "y")], "sample_weight_eval_set": [None, "w"]}
    actual = clone(POISSON).fit(frame, "y", "w", offset="o", **arguments)
    assert actual.evals_result_ == expected.evals_result_


def test_explanation_ignores_named_columns_and_reads_the_offset():
    frame = add_columns(y=Y, o=OFFSET)
    expected = clone(POISSON).fit(X, Y, offset=OFFSET).explain(X, offset=OFFSET)
    actual = clone(POISSON).fit(frame, "y", offset="o").explain(frame)
    np.testing.assert_array_equal(actual.values, expected.values)
    np.testing.assert_array_equal(actual.base_values, expected.base_values)


def test_named_offset_survives_saving_pickling_checkpoints_and_warm_starts(tmp_path):
    frame, checkpoints = add_columns(y=Y, o=OFFSET), []
    expected = clone(POISSON).fit(X, Y, offset=OFFSET)
    model = clone(POISSON).fit(
        frame, "y", offset="o", callbacks=[lambda fit: checkpoints.append(fit.model())]
    )
    model.save(tmp_path / "model")
    resumed = checkpoints[1].set_params(warm_start=True).fit(frame, Y)
    for actual in (arrayboost.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), resumed):
        np.testing.assert_array_equal(actual.predict(frame), expected.predict(X, offset=OFFSET))
        np.testing.assert_array_equal(
            actual.predict(frame, offset=0), expected.predict(X, offset=0)
        )
        with pytest.raises(ValueError, match="offset='o', a column that X does not have"):
            actual.predict(X)
    np.testing.assert_array_equal([*model.staged_predict(frame)][-1], model.predict(frame))
    np.testing.assert_array_equal(model.shap_values(frame), expected.shap_values(X, offset=OFFSET))
    trees = model.estimators_[0, 0], expected.estimators_[0, 0]
    np.testing.assert_array_equal(trees[0].predict(frame), trees[1].predict(X))
    arrayboost.plot.shap_summary(model, frame, ax=Figure().subplots())
    assert model.fit(frame, Y).n_features_in_ == 5


def test_named_offset_works_in_scikit_learn_tools():
    frame = add_columns(o=OFFSET)
    actual = cross_val_predict(POISSON, frame, Y, cv=KFold(2), params={"offset": "o"})
    model = clone(POISSON).fit(X[100:], Y[100:], offset=OFFSET[100:])
    np.testing.assert_array_equal(actual[:100], model.predict(X[:100], offset=OFFSET[:100]))
    model.fit(frame, Y, offset="o")
    score = get_scorer("neg_mean_poisson_deviance")(model, frame, Y)
    assert score == -mean_poisson_deviance(Y, model.predict(X, offset=OFFSET))
    dependence = partial_dependence(model, frame, ["c"], custom_values={"c": [0.0, 1.0]})
    assert dependence["average"][0, 1] == pytest.approx(model.predict(frame.assign(c=1.0)).mean())
    assert model.is_categorical_.tolist() == [False] * 3


def test_ranker_with_named_qid_is_cross_validated_without_metadata_routing():
    frame, model = add_columns(q=GROUPS), GradientBoostingRanker(**PARAMS)
    splits = list(GroupKFold(2).split(X, groups=GROUPS))
    scores = cross_val_score(model, frame, Y, cv=splits, params={"qid": "q"})
    train, test = splits[0]
    model.fit(X.iloc[train], Y[train], GROUPS[train])
    assert scores[0] == model.score(X.iloc[test], Y[test], GROUPS[test])


@for_each_library
def test_lists_of_names_give_several_outputs(convert):
    frame, model = convert(add_columns(y=Y, z=Y[::-1], o=OFFSET, p=-OFFSET)), clone(POISSON)
    offsets = np.c_[OFFSET, -OFFSET]
    expected = clone(model).fit(X, np.c_[Y, Y[::-1]], offset=offsets)
    assert_same_model(model.fit(frame, ["y", "z"], offset=["o", "p"]), expected)
    np.testing.assert_array_equal(model.predict(frame), expected.predict(X, offset=offsets))


def test_class_labels_that_equal_column_names_stay_labels():
    assert DecisionTreeClassifier().fit(X[:2], ["a", "b"]).classes_.tolist() == ["a", "b"]


def test_invalid_names_raise_value_error():
    with pytest.raises(ValueError, match="y names the column 'z', which X does not have"):
        clone(POISSON).fit(X, "z")
    with pytest.raises(ValueError, match="sample_weight='a' names a column, but X is not a data"):
        clone(POISSON).fit(VALUES, Y, "a")
    with pytest.raises(ValueError, match="y_val names the column 'y', which X_val does not have"):
        clone(POISSON).fit(add_columns(y=Y), "y", X_val=X)


@pytest.mark.parametrize(
    ("y", "offset", "feed"),
    [
        (Y, "o", {"o": OFFSET}),
        (Y, OFFSET, {"offset_": OFFSET}),
        (np.c_[Y, Y[::-1]], "o", {"o": OFFSET}),
        (np.c_[Y, Y[::-1]], ["o", "offset"], {"o": OFFSET, "offset": -OFFSET}),
        (np.c_[Y, Y[::-1]], OFFSET, {"offset_": np.c_[OFFSET, OFFSET]}),
    ],
)
def test_offsets_are_onnx_inputs(y, offset, feed):
    from tests.io.onnx.helpers import create_session

    frame = add_columns(o=OFFSET, offset=-OFFSET)
    model = clone(POISSON).fit(frame, y, offset=offset)
    features = {name: frame[name].to_numpy() for name in model.feature_names_in_}
    [actual] = create_session(model).run(None, features | feed)
    np.testing.assert_allclose(actual, model.predict(frame, offset=offset), rtol=1e-14, strict=True)
