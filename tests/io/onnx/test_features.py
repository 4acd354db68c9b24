"""The graph's inputs have the documented types, and are encoded as in `predict`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import arrayboost
from tests.helpers import fit_clone, make_frame, make_target
from tests.io.onnx.helpers import (
    BOOSTER,
    SIGNAL,
    TREE,
    X,
    assert_onnx_agrees,
    create_session,
    for_each_model,
    get_input_types,
    make_boundary_rows,
    make_feed,
)


@for_each_model
@pytest.mark.parametrize(("dtype", "n_classes"), [(np.float32, 2), (np.float64, 4)])
def test_values_at_and_next_to_thresholds_match_predict(model, dtype, n_classes):
    model = fit_clone(model, X.astype(dtype), make_target(model, SIGNAL, n_classes))
    rows = make_boundary_rows(model, dtype)
    assert_onnx_agrees(model, rows)
    assert_onnx_agrees(model, rows[:1])
    assert all(len(output) == 0 for output in create_session(model).run(None, {"X": rows[:0]}))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_floats_are_distinguished_from_adjacent_values_and_nan(dtype):
    info, one = np.finfo(dtype), dtype(1)
    values = [np.nan, -np.inf, info.min, 0, info.smallest_subnormal, 1, one + info.eps, info.max]
    rows = np.array([*values, np.inf], dtype)[:, None]
    for one_hot in np.eye(len(rows)):
        model = fit_clone(TREE, rows, one_hot)
        np.testing.assert_allclose(assert_onnx_agrees(model, rows)[0], one_hot)
        assert_onnx_agrees(model, make_boundary_rows(model, dtype, 200))


def test_integers_beyond_float32_precision_are_distinguished():
    days, y = np.arange(20180101, 20180132)[:, None], np.arange(31.0) % 2
    model = fit_clone(TREE, days, y)
    np.testing.assert_array_equal(assert_onnx_agrees(model, days, {"X": days.astype(float)})[0], y)


def test_input_is_float32_only_if_all_training_data_was(tmp_path, to_reference):
    X32, codes = X.astype(np.float32), np.arange(len(X))[:, None] % 3
    model = fit_clone(BOOSTER, X32, SIGNAL)
    model.save(tmp_path / "model.abm")
    for float32_model in (
        model,
        model.estimators_[1, 0],
        arrayboost.load(tmp_path / "model.abm"),
        fit_clone(TREE, sparse.csr_array(X32), SIGNAL),
        fit_clone(TREE, to_reference(X32), SIGNAL, max_depth=1),
        fit_clone(TREE, codes.astype(np.float32), SIGNAL, categorical_features=[0]),
    ):
        assert get_input_types(float32_model) == {"X": "float"}
    for matrix in (X, X.tolist(), X.astype(np.float16), codes.astype(np.uint8)):
        assert get_input_types(fit_clone(TREE, matrix, SIGNAL)) == {"X": "double"}
    for n_estimators, matrix in ((7, X), (8, X32)):
        model.set_params(warm_start=True, n_estimators=n_estimators).fit(matrix, SIGNAL)
        assert get_input_types(model) == {"X": "double"}
    assert get_input_types(model.set_params(warm_start=False).fit(X32, SIGNAL)) == {"X": "float"}


@for_each_model
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_categorical_array_columns_match_predict(model, dtype, monkeypatch, rng):
    monkeypatch.setattr(
        "arrayboost.estimators.gradient_boosting.shared.MIN_MEAN_ROWS_FOR_BOOSTING", 8
    )
    sizes = [4, 31, 32, 65, 255, 600]
    codes = rng.integers(0, sizes, (3000, len(sizes)))
    signal = rng.normal(size=600)[codes].sum(axis=1)
    rows = np.c_[signal + 2 * rng.normal(size=3000), (codes - 2) * 0.1].astype(dtype)
    rows[rng.random(rows.shape) < 0.03] = np.nan
    model = fit_clone(model, rows, make_target(model, signal, 3), categorical_features=range(1, 7))
    is_target_encoded = [
        encoder.encodings is not None for encoder in model.model_.bin_mapper.encoders
    ]
    assert is_target_encoded == [False] * 6 + [True, False]
    assert np.count_nonzero(model.feature_importances_) > 4
    for unseen_value in (-0.0, 0.05, -7, np.inf):
        rows[rng.random(rows.shape) < 0.03] = unseen_value
    assert_onnx_agrees(model, rows)


@for_each_model
def test_data_frame_has_one_typed_input_per_column(model):
    frame, signal = make_frame()
    model = fit_clone(model, frame, make_target(model, signal, 3))
    assert list(get_input_types(model).items()) == [
        *{"size": "double", "colour": "string", "grade": "double", "shop": "string"}.items(),
        *{"count": "double", "is_new": "double", "when": "int64"}.items(),
    ]
    new_frame = make_frame(900, seed=1)[0]
    new_frame.loc[::7, "colour"], new_frame.loc[::5, "when"] = "unseen", pd.NaT
    assert_onnx_agrees(model, new_frame)


STEPS = np.arange(200)
INSTANTS = pd.to_datetime(1_700_000_000_000_000_000 + STEPS, unit="ns")


@pytest.mark.parametrize("categorical_features", [None, [0]])
@pytest.mark.parametrize(
    ("values", "input_type"),
    [
        (INSTANTS, "int64"),
        (INSTANTS.tz_localize("Asia/Tokyo"), "int64"),
        (pd.date_range("1969-09", periods=200, unit="s"), "int64"),
        (pd.to_timedelta(STEPS - 100, "ns"), "int64"),
        (pd.array(2**53 - 100 + STEPS, "Int64"), "int64"),
        (pd.array(-(2**62) + STEPS, "Int64"), "int64"),
        (np.uint64(2**63 - 100) + STEPS.astype(np.uint64), "uint64"),
        (pd.array(20180101 + STEPS, "Int64"), "double"),
    ],
)
def test_times_and_wide_integers_stay_exact(values, input_type, categorical_features, rng):
    frame, y = pd.DataFrame({"when": values}), rng.permutation(200) * 1.0
    if input_type != "uint64":
        frame.iloc[50, 0] = None
    model = fit_clone(TREE, frame, y, np.full(200, 10), categorical_features=categorical_features)
    assert get_input_types(model) == {"when": input_type}
    np.testing.assert_array_equal(assert_onnx_agrees(model, frame)[0], y)


def test_names_and_categories_can_hold_any_character(rng):
    categories = np.array(["", " ", "a", "a\0b", "nan", "None", '"\n<é>\\', "😀"], object)
    names = ["prediction", "", "x0", "t0", "t1", "a\0b", "日本 <b>/\n", "X"]
    codes = rng.integers(0, len(categories), (400, len(names)))
    frame = pl.DataFrame({name: list(categories[codes[:, k]]) for k, name in enumerate(names)})
    model = fit_clone(TREE, frame, (codes % 2).sum(axis=1))
    inputs = list(get_input_types(model))
    assert inputs == ["x0_", "x1", "x0", "t0", "t1", "x5", "日本 <b>/\n", "X"]
    assert_onnx_agrees(model, frame, dict(zip(inputs, categories[codes.T.copy()], strict=True)))


def test_array_with_text_has_one_input_per_column():
    rows = np.array([[0.5, "a"], [None, "b"], [2, None], [3, "a"]] * 3, object)
    model = fit_clone(TREE, rows, np.arange(12) % 4, categorical_features=[1])
    assert get_input_types(model) == {"x0": "double", "x1": "string"}
    assert_onnx_agrees(model, rows, make_feed(model, pd.DataFrame(rows)))
