"""A converted model predicts as its original does, and is an ordinary fitted estimator."""

import pickle
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import treelite
import xgboost
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from treelite import model_builder

from arrayboost import convert, load
from arrayboost.io.treelite.importer.rounding import widen_float32_thresholds
from tests.helpers import make_dataset, make_labels, predict_scores

X, SIGNAL = make_dataset(400, 4, missing=0.1)
X[:, 3] = np.nan_to_num(X[:, 3]) * (X[:, 1] > 0)
COMPLETE_X = np.nan_to_num(X)
TARGETS = {
    "real": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "binary": make_labels(SIGNAL),
    "multiclass": make_labels(SIGNAL, 3),
    "words": np.array(["b", "a", "c"])[make_labels(SIGNAL, 3)],
    "outputs": np.column_stack([SIGNAL, SIGNAL**2]),
    "labels": np.column_stack([SIGNAL > 0, SIGNAL**2 > 1]).astype(int),
}


def create_xgboost(kind="Regressor", **params):
    defaults = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
    return getattr(xgboost, f"XGB{kind}")(**defaults | params)


def create_lightgbm(kind="Regressor", **params):
    defaults = {"n_estimators": 4, "num_leaves": 7, "n_jobs": 1, "verbose": -1}
    return getattr(lightgbm, f"LGBM{kind}")(**defaults | params)


def assert_predictions_match(converted, original, rows):
    method = "predict_proba" if is_classifier(converted) else "predict"
    actual, expected = getattr(converted, method)(rows), getattr(original, method)(rows)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def make_boundary_rows(converted, has_missing=True):
    """Each value is a threshold, or its neighbor in float32 or float64, or 0, or missing."""
    rng, bin_mapper, columns = np.random.default_rng(0), converted.model_.bin_mapper, []
    for thresholds in bin_mapper.bin_thresholds[: bin_mapper.n_columns]:
        thresholds = thresholds[np.abs(thresholds) < 1e30]
        values = [[0, 1e-36, -1e-36, np.nan if has_missing else 0]]
        for rounded in (thresholds, thresholds.astype(np.float32)):
            values += [rounded, np.nextafter(rounded, np.inf), np.nextafter(rounded, -np.inf)]
        columns.append(rng.choice(np.concatenate(values), 500))
    return np.column_stack(columns)


def make_frame(n_shops=6, n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    shops, grades = rng.integers(-1, n_shops, n_rows), rng.integers(0, 3, n_rows)
    frame = pd.DataFrame(
        {
            "unit price": rng.normal(size=n_rows),
            "shop": pd.Categorical.from_codes(shops, [f"é{-index}" for index in range(n_shops)]),
            "grade": pd.Categorical.from_codes(grades, [70, -3, 5]),
        }
    )
    return frame, frame["unit price"].to_numpy() + 3 * np.sin(shops**2) + grades % 2


def convert_to_codes(frame):
    codes = {name: frame[name].cat.codes.replace(-1, np.nan) for name in ("shop", "grade")}
    return frame.assign(**codes).to_numpy(float)


BAGGING = {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}
CASES = [
    *((create_xgboost(objective=name), "positive") for name in ("count:poisson", "reg:gamma")),
    (create_xgboost(objective="reg:tweedie", tweedie_variance_power=1.2), "positive"),
    (create_xgboost(objective="reg:absoluteerror"), "real"),
    (create_xgboost(objective="reg:quantileerror", quantile_alpha=[0.5, 0.51]), "real"),
    (create_xgboost(rate_drop=0.5), "real"),
    (create_xgboost(tree_method="exact", gamma=20), "real"),
    (create_xgboost(missing=0), "real"),
    (create_xgboost(), "outputs"),
    (create_xgboost(multi_strategy="multi_output_tree"), "outputs"),
    (create_xgboost("Classifier", scale_pos_weight=2), "binary"),
    (create_xgboost("Classifier", objective="multi:softprob", num_class=2), "binary"),
    (create_xgboost("Classifier", num_parallel_tree=2, subsample=0.5), "multiclass"),
    (create_xgboost("Classifier", multi_strategy="multi_output_tree"), "multiclass"),
    (create_xgboost("Classifier"), "labels"),
    (create_lightgbm(), "real"),
    (create_lightgbm(zero_as_missing=True), "real"),
    (create_lightgbm(use_missing=False, objective="quantile", alpha=0.3), "real"),
    (create_lightgbm(objective="tweedie"), "positive"),
    (create_lightgbm(min_child_samples=1000), "real"),
    (create_lightgbm(boosting_type="dart", drop_rate=0.5, skip_drop=0), "real"),
    (create_lightgbm(**BAGGING), "real"),
    (create_lightgbm("Classifier", **BAGGING), "words"),
    (create_lightgbm("Classifier", sigmoid=0.7), "binary"),
    (ensemble.HistGradientBoostingRegressor("poisson", max_iter=3), "positive"),
    (ensemble.HistGradientBoostingClassifier(max_iter=3), "words"),
    (ensemble.GradientBoostingRegressor(loss="huber", n_iter_no_change=1, tol=0.1), "real"),
    (ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=3), "binary"),
    (ensemble.GradientBoostingClassifier(n_estimators=2, init="zero"), "words"),
    (ensemble.RandomForestRegressor(5, random_state=0), "outputs"),
    (ensemble.RandomForestClassifier(3, random_state=0), "words"),
    (ensemble.ExtraTreesClassifier(3, random_state=0), "binary"),
]


@pytest.mark.parametrize(("original", "target"), CASES, ids=lambda case: type(case).__name__)
def test_converted_model_predicts_saves_explains_and_continues(original, target, tmp_path):
    has_missing = not type(original).__name__.startswith("GradientBoosting")
    rows, y = X if has_missing else COMPLETE_X, TARGETS[target]
    original = clone(original).fit(rows, y)
    converted = convert(original)
    boundary_rows = make_boundary_rows(converted, has_missing)
    for inputs in (rows, boundary_rows, boundary_rows.astype(np.float32), rows[:1]):
        assert_predictions_match(converted, original, inputs)
    if target == "words":
        assert converted.classes_.tolist() == original.classes_.tolist()

    scores = predict_scores(converted, rows)
    converted.save(tmp_path / "model.abm")
    for restored in (pickle.loads(pickle.dumps(converted)), load(tmp_path / "model.abm")):
        np.testing.assert_array_equal(predict_scores(restored, rows), scores)
    assert np.isfinite(converted.shap_values(rows[:5])).all()
    assert str(converted.describe())

    n_iterations = converted.n_estimators
    restored.set_params(warm_start=True, n_estimators=n_iterations + 1).fit(rows, y)
    assert restored.model_.n_iterations == n_iterations + 1
    if hasattr(restored, "staged_predict"):
        method = "predict_proba" if is_classifier(restored) else "predict"
        stages = list(getattr(restored, f"staged_{method}")(rows))
        np.testing.assert_allclose(stages[-2], getattr(converted, method)(rows), rtol=1e-12)


def test_widened_thresholds_match_float32_rounding():
    largest = float(np.finfo(np.float32).max)
    thresholds = np.array([0, -1e-50, 1e-45, 0.1, -0.1, 1, 1 + 2**-23, largest, -largest, -1e300])
    widened = widen_float32_thresholds(thresholds)
    with np.errstate(over="ignore"):
        assert np.all(widened.astype(np.float32) <= thresholds)
        assert np.all(np.nextafter(widened, np.inf).astype(np.float32) > thresholds)


def test_shap_values_and_importances_match_originals():
    original = create_xgboost(importance_type="total_gain").fit(X, SIGNAL)
    expected = original.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(convert(original).shap_values(X), expected, atol=1e-5)
    forest = ensemble.RandomForestRegressor(3, max_depth=4, bootstrap=False).fit(COMPLETE_X, SIGNAL)
    for model in (original, forest):
        np.testing.assert_allclose(
            convert(model).feature_importances_, model.feature_importances_, atol=1e-5
        )
    original = create_lightgbm().fit(X, SIGNAL)
    expected = original.predict(X, pred_contrib=True)
    np.testing.assert_allclose(convert(original).shap_values(X), expected, atol=1e-12)


LIGHTGBM_CATEGORIES = {"min_data_per_group": 1, "cat_smooth": 1, "min_child_samples": 2}


@pytest.mark.parametrize(
    ("original", "n_shops"),
    [
        (create_xgboost(), 6),
        (create_xgboost(max_depth=5, max_cat_to_onehot=1, max_cat_threshold=500), 400),
        (create_lightgbm(n_estimators=12, **LIGHTGBM_CATEGORIES), 400),
        (ensemble.HistGradientBoostingRegressor(max_iter=3), 40),
    ],
)
def test_category_labels_are_matched_by_value(original, n_shops, tmp_path):
    frame, y = make_frame(n_shops, 1500)
    original = clone(original).fit(frame, y)
    converted, rows = convert(original), make_frame(n_shops, seed=1)[0]
    assert_predictions_match(converted, original, rows)
    expected = converted.predict(rows)
    np.testing.assert_array_equal(converted.predict(rows[:2]), expected[:2])
    np.testing.assert_array_equal(converted.predict(rows.astype({"shop": str})), expected)
    np.testing.assert_allclose(converted.shap_values(rows).sum(axis=1), expected, atol=1e-9)
    converted.save(tmp_path / "model.abm")
    restored = load(tmp_path / "model.abm")
    restored.set_params(warm_start=True, n_estimators=converted.n_estimators + 1).fit(frame, y)
    np.testing.assert_allclose(list(restored.staged_predict(rows))[-2], expected, rtol=1e-12)
    assert restored.score(frame, y) > converted.score(frame, y)


def test_codes_are_not_mistaken_for_labels():
    frame, y = make_frame()
    with pytest.raises(ValueError, match="must be a data frame with category labels"):
        convert(create_xgboost().fit(frame, y)).predict(convert_to_codes(frame))
    original = create_xgboost(feature_types=["q", "c", "c"]).fit(convert_to_codes(frame), y)
    with pytest.raises(ValueError, match="must hold category codes"):
        convert(original).predict(frame.set_axis(range(3), axis=1))
    actual = convert(original, X=frame).predict(frame)
    np.testing.assert_allclose(actual, original.predict(convert_to_codes(frame)), atol=1e-6)


def test_lightgbm_ordered_categories_need_x_only_if_ambiguous():
    frame, y = make_frame()
    frame["grade"] = frame["grade"].cat.as_ordered()
    original = create_lightgbm(zero_as_missing=True, num_leaves=20).fit(frame, y)
    assert_predictions_match(convert(original), original, frame)
    frame["flag"] = frame.index % 2
    original.fit(frame, y)
    with pytest.raises(ValueError, match=r"convert\(model, X=X\)"):
        convert(original)
    assert_predictions_match(convert(original, X=frame[:0]), original, frame)


@pytest.fixture(scope="module", params=["xgboost", "lightgbm"])
def code_case(request):
    """A model with many categories and a marker for missing values, and rows with unseen codes."""
    frame, y = make_frame(400, 1500)
    codes = convert_to_codes(frame)
    codes[::5, 0] = 0
    if request.param == "xgboost":
        original = create_xgboost(feature_types=["q", "c", "c"], max_cat_to_onehot=1, missing=0)
        original.fit(codes, y)
    else:
        original = create_lightgbm(n_estimators=12, zero_as_missing=True, **LIGHTGBM_CATEGORIES)
        original.fit(codes, y, categorical_feature=[1, 2])
    rows = codes[:300].copy()
    rows[::3, 1:] = np.resize([5000, -2, 1.5, np.nan, 3], (100, 2))
    return original, convert(original), rows


def test_unseen_codes_are_routed_as_in_original(code_case, to_backend):
    original, converted, rows = code_case
    assert_predictions_match(converted, original, rows)
    np.testing.assert_array_equal(
        predict_scores(converted, to_backend(rows)), converted.predict(rows)
    )


def test_converted_model_exports_to_onnx(code_case):
    helpers = pytest.importorskip("tests.io.onnx.helpers")
    _, converted, rows = code_case
    helpers.assert_onnx_agrees(converted, rows)


@pytest.mark.parametrize("expand", [False, True])
def test_converted_model_exports_to_treelite(code_case, expand):
    original, converted, rows = code_case
    exported = converted.to_treelite(expand_categories=expand)
    actual = treelite.gtil.predict(exported, converted.encode_for_treelite(rows), nthread=1)
    np.testing.assert_allclose(actual.ravel(), original.predict(rows), atol=1e-5)


@pytest.mark.parametrize(
    "original", [create_xgboost(), create_lightgbm(), create_lightgbm(zero_as_missing=True)]
)
def test_unstored_sparse_entries_keep_their_meaning(original, tmp_path):
    rows = sparse.csr_matrix(COMPLETE_X)
    original = clone(original).fit(rows, SIGNAL)
    convert(original).save(tmp_path / "model.abm")
    converted = load(tmp_path / "model.abm")
    for inputs in (rows, COMPLETE_X):
        assert_predictions_match(converted, original, inputs)
    converted.set_params(warm_start=True, n_estimators=5).fit(rows, SIGNAL)
    stages = list(converted.staged_predict(rows))
    np.testing.assert_allclose(stages[-2], original.predict(rows), atol=1e-6)


def test_thousands_of_thresholds_are_kept(to_backend):
    original = ensemble.ExtraTreesRegressor(4, random_state=0).fit(X[:, :2], SIGNAL)
    converted = convert(original)
    assert len(converted.model_.bin_mapper.bin_thresholds) > 4
    rows = make_dataset(200, 2, missing=0.1, seed=1)[0]
    actual = predict_scores(converted, to_backend(rows))
    np.testing.assert_allclose(actual, original.predict(rows), atol=1e-12)


def test_best_iteration_is_used_where_original_uses_it(tmp_path):
    validation = {"eval_set": [(X[:50], -SIGNAL[:50])], "verbose": False}
    original = create_xgboost(n_estimators=20, early_stopping_rounds=2).fit(X, SIGNAL, **validation)
    assert convert(original).n_estimators_ == 1
    assert convert(original.get_booster()).n_estimators_ == 3
    for name in ("model.json", "model.ubj"):
        original.save_model(tmp_path / name)
        assert_predictions_match(convert(tmp_path / name), original, X)
    booster = lightgbm.train(
        {"verbose": -1, "early_stopping_round": 2, "num_threads": 1},
        lightgbm.Dataset(X, SIGNAL),
        valid_sets=[lightgbm.Dataset(X[:50], -SIGNAL[:50])],
        keep_training_booster=True,
    )
    assert_predictions_match(convert(booster), booster, X)


def test_text_files_convert_without_their_libraries(tmp_path, monkeypatch):
    frame, y = make_frame()
    originals = create_xgboost().fit(frame, y), create_lightgbm().fit(frame, y)
    originals[0].save_model(tmp_path / "xgboost.json")
    originals[1].booster_.save_model(tmp_path / "lightgbm.txt")
    with monkeypatch.context() as patch:
        for name in ("xgboost", "lightgbm"):
            patch.setitem(sys.modules, name, None)
        models = [convert(str(tmp_path / name)) for name in ("xgboost.json", "lightgbm.txt")]
    for converted, original in zip(models, originals, strict=True):
        assert_predictions_match(converted, original, frame)


def test_rankers_convert_and_continue():
    grades, qid = TARGETS["multiclass"], np.arange(len(X)) // 20
    for original in (
        create_xgboost("Ranker").fit(X, grades, qid=qid),
        create_lightgbm("Ranker").fit(X, grades, group=np.bincount(qid)),
    ):
        converted = convert(original)
        assert_predictions_match(converted, original, X)
        converted.set_params(warm_start=True, n_estimators=5).fit(X, grades, qid)


@pytest.mark.parametrize("create", [create_xgboost, create_lightgbm])
def test_warm_start_keeps_parameters_and_constraints(create):
    groups = "[[0, 1], [2, 3]]" if create is create_xgboost else [[0, 1], [2, 3]]
    params = {"monotone_constraints": (-1, 0, 0, 0), "interaction_constraints": groups}
    converted = convert(create(learning_rate=0.2, reg_lambda=3, **params).fit(X, SIGNAL))
    assert (converted.learning_rate, converted.l2_regularization) == (0.2, 3)
    assert converted.interaction_cst == [[0, 1], [2, 3]]
    converted.set_params(warm_start=True, n_estimators=8).fit(X, SIGNAL)
    assert np.all(converted.predict(X + np.eye(4)[0]) <= converted.predict(X))


@pytest.mark.parametrize("create", [create_xgboost, create_lightgbm])
def test_warm_start_keeps_regularization(create):
    original = create(min_child_weight=60, reg_alpha=0.5, colsample_bytree=0.25).fit(X, SIGNAL)
    converted = convert(original).set_params(warm_start=True, n_estimators=8, random_state=0)
    assert converted.l1_regularization == 0.5
    nodes = converted.fit(X, SIGNAL).trees_to_dataframe().query("tree >= 4")
    assert nodes["cover"].min() * len(X) >= 60 - 1e-6
    assert nodes.groupby("tree")["column"].nunique().max() == 1


def test_l1_regularization_is_omitted_for_quantile_loss():
    converted = convert(create_lightgbm(objective="quantile", reg_alpha=0.5).fit(X, SIGNAL))
    assert converted.set_params(warm_start=True, n_estimators=5).fit(X, SIGNAL).n_estimators_ == 5


def test_unknown_loss_predicts_but_must_be_replaced_to_continue():
    original = create_lightgbm(objective="fair").fit(X, SIGNAL)
    converted = convert(original).set_params(warm_start=True, n_estimators=5)
    assert_predictions_match(converted, original, X)
    with pytest.raises(ValueError, match=r"set_params\(loss=...\)"):
        converted.fit(X, SIGNAL)
    converted.set_params(loss="huber").fit(X, SIGNAL)


def test_treelite_operators_match_its_predictor():
    builder = model_builder.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=model_builder.Metadata(1, "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=model_builder.TreeAnnotation(5, [0] * 5, [0] * 5),
        postprocessor=model_builder.PostProcessorFunc("identity"),
        base_scores=[0.5],
    )
    for index, operator in enumerate(["<", "<=", ">", ">=", None]):
        builder.start_tree()
        builder.start_node(0)
        children = {"default_left": index % 2 == 0, "left_child_key": 1, "right_child_key": 2}
        if operator:
            builder.numerical_test(0, 1.0, opname=operator, **children)
        else:
            builder.categorical_test(
                0, category_list=[2], category_list_right_child=True, **children
            )
        builder.end_node()
        for key in (1, 2):
            builder.start_node(key)
            builder.leaf(float(key << index))
            builder.end_node()
        builder.end_tree()
    original, rows = builder.commit(), np.array([[0], [1], [1 + 1e-12], [2], [9], [np.nan]])
    converted, expected = convert(original), treelite.gtil.predict(original, rows).ravel()
    np.testing.assert_array_equal(converted.predict(rows), expected)
    np.testing.assert_allclose(converted.shap_values(rows).sum(axis=1), expected)


@pytest.mark.parametrize(
    ("original", "target", "message"),
    [
        (xgboost.XGBRegressor(booster="gblinear", n_estimators=1), "real", "no trees"),
        (create_xgboost(objective="reg:logistic"), "binary", "Convert its booster"),
        (create_xgboost("Classifier", objective="binary:hinge"), "binary", "no such link"),
        (create_lightgbm(linear_tree=True), "real", "linear_tree"),
        (create_lightgbm(reg_sqrt=True), "real", "no such link"),
        (create_lightgbm("Classifier", objective="multiclassova"), "multiclass", "no such link"),
        (create_lightgbm(objective="cross_entropy_lambda"), "binary", "no such link"),
        (ensemble.RandomForestClassifier(1), "labels", "several targets"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_unsupported_model_raises_with_reason(original, target, message):
    with pytest.raises(ValueError, match=f"Cannot convert this .*{message}"):
        convert(clone(original).fit(X, TARGETS[target]))


def test_invalid_arguments_raise(tmp_path):
    with pytest.raises(TypeError, match="AdaBoostRegressor"):
        convert(ensemble.AdaBoostRegressor())
    for unfitted in (create_xgboost(), create_lightgbm(), ensemble.RandomForestRegressor()):
        with pytest.raises(NotFittedError):
            convert(unfitted)
    for content in ("", "tree\nversion=v4\n", '{"a": 1}', '{"learner": '):
        (tmp_path / "model").write_text(content)
        with pytest.raises(ValueError, match="Cannot convert"):
            convert(tmp_path / "model")
