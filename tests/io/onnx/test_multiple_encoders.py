"""ONNX Runtime matches `predict` when a column has several encoders, as after a warm start."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.io.onnx.helpers import assert_onnx_agrees, get_input_types
from tests.multiple_encoders import (
    STEPS,
    WARM_START_COLUMNS,
    fit_in_two_steps,
    fit_native_and_target_encoded,
    fit_with_warm_start,
)

Y = (STEPS // 100 % 3) * 10.0


def make_column(values):
    return pd.DataFrame({"x": values})


@pytest.mark.parametrize("name", WARM_START_COLUMNS)
def test_warm_start_on_a_frame_matches_predict(name):
    model, X = fit_with_warm_start(name)
    assert_onnx_agrees(model, X)


@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_array])
def test_warm_start_on_an_array_matches_predict(to_matrix):
    X = np.column_stack([STEPS / 7, np.zeros((800, 30))])
    model = fit_in_two_steps((to_matrix(X[:370]), Y[:370]), (to_matrix(X), Y))
    assert model.model_.bin_mapper.secondary_columns
    assert_onnx_agrees(model, X)


def test_column_that_becomes_categorical_matches_predict():
    X = make_column(STEPS // 50 * 1.0)
    model = fit_in_two_steps((X[:370], Y[:370]), (X, Y), categorical_features=["x"])
    assert_onnx_agrees(model, pd.concat([X, X + 0.25]))


def test_parsed_text_that_becomes_numeric_categories_matches_predict():
    texts, numbers = make_column([f"${step // 50}" for step in STEPS]), make_column(STEPS // 50)
    model = fit_in_two_steps((texts, Y), (numbers, -Y), categorical_features=["x"])
    assert get_input_types(model) == {"x": "double"}
    assert_onnx_agrees(model, numbers)


def test_placeholders_that_become_numbers_match_predict():
    placeholders, numbers = make_column(np.where(Y > 0, "?", "NA")), make_column(STEPS / 7)
    model = fit_in_two_steps((placeholders, Y), (numbers, Y))
    assert model.model_.bin_mapper.secondary_columns
    assert_onnx_agrees(model, numbers)


def test_placeholders_that_become_missing_keep_a_string_input():
    placeholders = make_column(np.where(Y > 0, "?", "NA"))
    model = fit_in_two_steps((placeholders, Y), (make_column([None] * 800), Y))
    assert get_input_types(model) == {"x": "string"}
    assert_onnx_agrees(model, placeholders)


def test_signed_integers_that_become_unsigned_match_predict():
    signed = make_column(2**62 + STEPS)
    unsigned = make_column(np.uint64(2**63) + STEPS.astype(np.uint64))
    model = fit_in_two_steps((signed, Y), (unsigned, Y))
    assert_onnx_agrees(model, signed)
    assert_onnx_agrees(model, unsigned)


def test_integers_that_no_single_dtype_can_hold_raise():
    negative = make_column(-(2**62) + STEPS)
    unsigned = make_column(np.uint64(2**63) + STEPS.astype(np.uint64))
    with pytest.raises(ValueError, match="both int64 and uint64"):
        fit_in_two_steps((negative, Y), (unsigned, Y)).to_onnx()


def test_native_and_target_encoded_categories_beside_an_identifier_match_predict():
    model, X = fit_native_and_target_encoded()
    assert get_input_types(model) == {"id": "string", "shop": "string", "x": "double"}
    X.loc[::9, "shop"] = "unseen"
    assert_onnx_agrees(model, X)
