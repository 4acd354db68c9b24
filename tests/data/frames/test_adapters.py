"""Every data frame library and column dtype gives the same model."""

import datetime
from decimal import Decimal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pytest

from arrayboost import DecisionTreeRegressor, GradientBoostingRegressor
from arrayboost.backends.cpu.backend import CpuBackend
from tests.data.frame_libraries import NANOSECONDS, every_library, pl
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    fit_clone,
    make_frame,
    make_target,
    predict_scores,
)

MODEL = GradientBoostingRegressor(n_estimators=30, learning_rate=0.3, max_depth=3)
DAYS = [datetime.date(1500, 1, 1), datetime.date(2020, 1, 1), datetime.date(9999, 12, 31), None]


@every_library
@pytest.mark.parametrize("model", ENSEMBLES)
def test_every_library_gives_the_same_model(convert, model):
    X, signal = make_frame()
    X, y = X.astype({"grade": str}).astype({"grade": "category"}), make_target(model, signal, 3)
    expected, model = fit_clone(model, X, y), fit_clone(model, convert(X), y)
    np.testing.assert_array_equal(
        model.model_.ensemble.trees.values, expected.model_.ensemble.trees.values
    )
    np.testing.assert_array_equal(predict_scores(expected, convert(X)), predict_scores(model, X))
    assert list(model.feature_names_in_) == list(X)


@every_library
@pytest.mark.parametrize(
    "values",
    [
        ["a", "b", "", None],
        pd.Categorical(["x", "y", "z", None], ["z", "unused", "y", "x"]),
        pd.Categorical([1.5, 2.5, 7, None]),
        pd.array([True, False, None], "boolean"),
        pd.array([1, 2, 3, None], "UInt8"),
        pd.array([2**62, 2**62 + 1, -(2**62), None], "Int64"),
        pd.array([0.5, np.inf, -np.inf, None], "Float32"),
        [Decimal("1.10"), Decimal("1.11"), Decimal("2.00"), None],
        DAYS,
        NANOSECONDS,
        NANOSECONDS.tz_localize("Asia/Tokyo"),
        pd.to_timedelta([1, 2, 3, None], "s"),
        [datetime.time(1), datetime.time(1, 0, 1), datetime.time(23), None],
    ],
    ids=lambda values: str(values[0]),
)
def test_every_column_dtype_is_learned(convert, values):
    X, y = pd.DataFrame({"x": values}), np.arange(len(values)) * 3 % 5.0
    model = DecisionTreeRegressor().fit(convert(X), y)
    np.testing.assert_array_equal(model.predict(convert(X)), y)
    np.testing.assert_array_equal(model.predict(X), y)
    np.testing.assert_array_equal([model.predict(convert(X[k : k + 1]))[0] for k in X.index], y)


def test_times_match_across_units_and_zones():
    times = pd.Series(pd.date_range("2020-01-01", periods=8, freq="h", tz="UTC"), name="t")
    for fit_unit, unit in (("ns", "s"), ("s", "ns")):
        model = DecisionTreeRegressor().fit(times.dt.as_unit(fit_unit).to_frame(), range(8))
        converted = times.dt.as_unit(unit).dt.tz_convert("Asia/Tokyo")
        assert model.predict(converted.to_frame()).tolist() == list(range(8))
    with pytest.raises(ValueError, match="Column 't' holds datetime"):
        model.predict(times.dt.tz_localize(None).to_frame())


@pytest.mark.parametrize("present", ["a", 1.5, datetime.date(2020, 1, 1)])
def test_all_missing_value_markers_are_equivalent(present):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": [present, present, None]}), [0, 0, 1])
    missing_values = [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), present]
    assert model.predict(pd.DataFrame({"x": missing_values}, dtype=object)).tolist() == [1] * 5 + [
        0
    ]
    assert (
        model.predict(pd.DataFrame({"x": [np.nan]}))
        == model.predict(pl.DataFrame({"x": [None]}))
        == 1
    )


def test_changed_columns_raise_with_their_names():
    X, y = make_frame()
    model = fit_clone(MODEL, X.assign(unused=0), y)
    X["unused"] = 0
    with pytest.raises(ValueError, match=r"Moved: \['colour', 'size'\]"):
        model.predict(X[["colour", "size", *X.columns[2:]]])
    with pytest.raises(ValueError, match="color"):
        model.predict(X.rename(columns={"colour": "color"}))
    for name, values in (("size", "big"), ("colour", 1), ("when", 1), ("unused", "a")):
        with pytest.raises(ValueError, match=f"Column '{name}' holds"):
            model.predict(X.assign(**{name: values}))


def test_reordered_integer_column_labels_raise():
    X = pd.DataFrame(np.eye(3))
    with pytest.raises(ValueError, match="Moved"):
        fit_clone(MODEL, X, [0, 1, 2]).predict(X[[1, 0, 2]])


@pytest.mark.parametrize("values", [[1.5, DAYS[1]], [[1], [2]], [{}, {}], [1j, 2j]], ids=str)
def test_unsupported_column_raises_with_its_name(values):
    with pytest.raises(ValueError, match="Column 'odd'"):
        fit_clone(MODEL, pd.DataFrame({"fine": [1, 2], "odd": values}), [0, 1])


def test_lazy_frame_of_another_library_raises():
    with pytest.raises(ValueError, match="collect"):
        fit_clone(MODEL, nw.from_native(pd.DataFrame({"x": [1, 2]})).lazy(), [0, 1])


def test_predictions_do_not_depend_on_block_size(monkeypatch):
    X, y = make_frame()
    model = fit_clone(MODEL, X.set_index(X.index[::-1]), y)
    expected = model.predict(X)
    monkeypatch.setattr(CpuBackend, "max_block_elements", 70)
    np.testing.assert_array_equal(model.predict(X), expected)


def test_zero_weight_rows_are_dropped_with_their_categories():
    X, y = make_frame()
    has_weight = (X["colour"] != "red").to_numpy()
    assert_same_model(
        fit_clone(MODEL, X, y, has_weight), fit_clone(MODEL, X[has_weight], y[has_weight])
    )


def test_input_frame_is_not_modified():
    X, y = make_frame()
    original = X.copy()
    fit_clone(MODEL, X, y).predict(X)
    pd.testing.assert_frame_equal(X, original)
