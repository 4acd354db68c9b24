"""The fast paths read the same columns as narwhals does."""

import datetime
import tempfile
from pathlib import Path

import narwhals
import numpy as np
import pandas as pd
import pytest

from arrayboost import DecisionTreeRegressor
from arrayboost.data.frames import adapters
from tests.data.frame_libraries import NANOSECONDS, every_library, pa, pl

COLUMNS = {
    "texts": ["a", "b", "", "c"],
    "texts and nulls": [None, "b", "", "c"],
    "objects": pd.Series([np.nan, "b", None, "c"], dtype=object),
    "no texts": pd.array([None] * 4, "string"),
    "categories": pd.Categorical([None, "y", "z", "x"], ["z", "unused", "y", "x"]),
    "many categories": pd.Categorical(["7", None, "3", "800"], [str(k) for k in range(900)]),
    "no categories": pd.Categorical([None] * 4, ["z"]),
    "numbered categories": pd.Categorical([1.5, 2.5, 7, None], [7, 0, 1.5, 2.5]),
    "booleans": pd.array([True, False, None, True], "boolean"),
    "bytes": pd.array([1, 2, 3, None], "UInt8"),
    "integers": pd.array([1, 2, 3, 4], "Int64"),
    "large integers": pd.array([2**62, 2**62 + 1, -(2**62), None], "Int64"),
    "floats": pd.array([0.5, np.inf, -np.inf, None], "Float32"),
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)],
    "times": NANOSECONDS,
    "zoned times": NANOSECONDS.tz_localize("Asia/Tokyo"),
}


def fit_and_serialize(X, categorical_features):
    """Return the model file's bytes and the predictions for the first four rows."""
    y = np.resize([0.0, 3, 1, 4], len(X))
    model = DecisionTreeRegressor(categorical_features=categorical_features, random_state=0)
    with tempfile.TemporaryDirectory() as directory:
        model.fit(X, y).save(path := Path(directory, "model.abm"))
        return path.read_bytes(), [model.predict(X[k : k + 1]).item() for k in range(4)]


@every_library
@pytest.mark.parametrize("values", COLUMNS.values(), ids=COLUMNS)
def test_fast_path_matches_narwhals(convert, values, monkeypatch):
    frame = pd.DataFrame({"x": values})
    cases = [
        (convert(pd.concat([frame] * n_copies, ignore_index=True)), categorical_features)
        for n_copies in (1, 60)
        for categorical_features in (None, ["x"])
    ]
    actual = [fit_and_serialize(*case) for case in cases]
    monkeypatch.setattr(adapters, "find_fast_path_reader", lambda X: None)
    assert actual == [fit_and_serialize(*case) for case in cases]


def test_boolean_and_float_columns_convert_to_one_numeric_array():
    X = pd.DataFrame({"flag": [True, False, True, False], "x": [0.5, 0.5, 2, 2]})
    np.testing.assert_array_equal(
        adapters.create_frame_adapter(X).to_numeric_array(), X.astype(float)
    )
    assert fit_and_serialize(X, None)[1] == [0, 3, 1, 4]


@pytest.mark.parametrize("n_copies", [1, 150])
def test_unhashable_objects_among_strings_raise(n_copies):
    X = pd.DataFrame({"x": ["a", [1]] * n_copies})
    with pytest.raises(ValueError, match=r"Column 'x' .*neither numbers"):
        DecisionTreeRegressor().fit(X, range(len(X)))


@pytest.mark.parametrize("n_copies", [1, 150])
def test_numbers_among_strings_are_converted_to_strings(n_copies):
    mixed, texts = (pd.DataFrame({"x": ["a", "b", *v] * n_copies}) for v in ([1, 2.0], "12"))
    assert fit_and_serialize(mixed, None) == fit_and_serialize(texts, None)


@pytest.mark.parametrize(
    "X", [pd.DataFrame(np.eye(2), columns=["a", "a"]), pa.table([[0, 1], [1, 0]], ["a", "a"])]
)
def test_duplicate_column_names_raise(X):
    with pytest.raises(ValueError, match="unique column names"):
        DecisionTreeRegressor().fit(X, [0, 1])


def test_narwhals_frame_matches_its_native_frame():
    X = pd.DataFrame({"x": COLUMNS["categories"]})
    wrapped, y = narwhals.from_native(X), [0, 3, 1, 4]
    actual, expected = (DecisionTreeRegressor().fit(frame, y) for frame in (wrapped, X))
    assert repr(actual.model_.ensemble.bin_mapper) == repr(expected.model_.ensemble.bin_mapper)
    assert [actual.predict(wrapped[k : k + 1]).item() for k in range(4)] == y
    assert expected.predict(X).tolist() == y


def test_struct_column_raises_with_its_name():
    X = pl.from_pandas(pd.DataFrame({"x": pd.cut([1, 2, 3, 4], 2)}))
    with pytest.raises(ValueError, match=r"Column 'x' .*several columns"):
        DecisionTreeRegressor().fit(X, range(4))
