"""Small inputs, in one compiled call or before any kernel is loaded, match the general path."""

import gc
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import arrayboost as ab
from arrayboost.backends.records import MAX_ROW_COUNT
from arrayboost.model import model as model_module
from arrayboost.model.model import Output
from tests.helpers import make_dataset

PARAMS = {"n_estimators": 11, "learning_rate": 0.3, "random_state": 0}
METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"
CASES = {
    "identity": (ab.GradientBoostingRegressor(**PARAMS), lambda y: y),
    "log": (ab.GradientBoostingRegressor(loss="poisson", **PARAMS), np.exp),
    "sigmoid": (ab.GradientBoostingClassifier(**PARAMS), lambda y: np.where(y > 0, "a", "b")),
    "softmax": (ab.GradientBoostingClassifier(**PARAMS), lambda y: np.digitize(y, [-1, 0, 1])),
    "multilabel": (ab.GradientBoostingClassifier(**PARAMS), lambda y: np.c_[y > 0, y > 1]),
    "scaled sigmoid": (ab.AdaBoostClassifier(**PARAMS), lambda y: y > 0),
    "median": (ab.AdaBoostRegressor(**PARAMS), lambda y: y),
    "vector mean": (ab.RandomForestClassifier(3, random_state=0), lambda y: y > 0),
    "range features": (ab.DecisionTreeRegressor(max_bins=600), lambda y: y),
    "single leaf": (ab.DecisionTreeRegressor(), np.zeros_like),
}


@pytest.fixture
def fitted():
    X, y = make_dataset(200)
    model = ab.GradientBoostingRegressor(**PARAMS).fit(X, y)
    model.predict(X[:1])
    assert Output.LINKED in model.model_.array_functions
    return model, X, y


def make_boundary_rows(model, X, rng):
    """Return values at, just above and just below the thresholds, and special values."""
    bin_mapper, X = model.model_.bin_mapper, X[: 2 * MAX_ROW_COUNT].astype(np.float64)
    for column, thresholds in zip(
        bin_mapper.feature_to_column, bin_mapper.bin_thresholds, strict=True
    ):
        neighbors = [np.nextafter(thresholds, bound) for bound in (-np.inf, np.inf)]
        specials = np.repeat([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324], 20)
        values = rng.choice(np.concatenate([thresholds, *neighbors, specials]), len(X))
        X[:, column] = np.where(rng.random(len(X)) < 0.7, values, X[:, column])
    return X


@pytest.mark.parametrize(("model", "make_target"), CASES.values(), ids=CASES)
def test_few_rows_have_the_bits_of_a_large_batch(model, make_target, rng):
    X, y = make_dataset(700, missing=0.1)
    model.fit(X, make_target(y + 2 * np.isnan(X[:, 0])))
    X = make_boundary_rows(model, X, rng)
    for predict in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        for rows in (X, X.astype(np.float32)):
            expected = predict(rows)
            for n_rows in (1, 7):
                parts = [predict(rows[k : k + n_rows]) for k in range(0, len(X), n_rows)]
                np.testing.assert_array_equal(np.concatenate(parts), expected, strict=True)
    assert model.model_.array_functions


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, ">f8", np.longdouble])
def test_other_dtypes_and_layouts_are_converted(fitted, dtype):
    model, X, _ = fitted
    X = np.abs(X * 2).astype(dtype)
    X.flags.writeable = False
    expected = model.predict(X.astype(np.float64))
    np.testing.assert_array_equal(model.predict(X[:6:2]), expected[:6:2])
    np.testing.assert_array_equal(model.predict(X[:1]), expected[:1])


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda X: X[0], "Expected 2D array"),
        (lambda X: X[:0], "0 sample"),
        (lambda X: X[:1, 1:], "is expecting 5 features"),
        (lambda X: X[:1].astype(complex), "Complex data"),
        (lambda X: X[:1].astype(str), "numeric"),
    ],
)
def test_invalid_rows_raise_after_the_call_is_prepared(fitted, convert, message):
    model, X, _ = fitted
    with pytest.raises(ValueError, match=message):
        model.predict(convert(X))


def test_masked_entries_are_missing(fitted):
    model, X, _ = fitted
    masked = np.ma.masked_array(X[:1], np.ones((1, 5), bool))
    assert model.predict(masked) == model.predict(X * np.nan)[0]


def test_offsets_and_names_are_checked_on_every_call(fitted):
    model, X, y = fitted
    model.fit(X, y, offset=y / 2).predict(X[:1], offset=y[:1])
    with pytest.raises(ValueError, match="offset"):
        model.predict(X[:1])
    model.fit(frame := pd.DataFrame(X, columns=list("abcde")), y).predict(frame[:1])
    for _ in range(2):
        with pytest.warns(UserWarning, match="valid feature names"):
            model.predict(X[:1])


def test_prepared_call_is_not_pickled_and_is_freed_with_its_model(fitted):
    model, X, y = fitted
    restored = pickle.loads(pickle.dumps(model))
    assert not restored.model_.array_functions
    assert restored.predict(X[:1]) == model.predict(X[:1])
    reference = weakref.ref(restored.model_)
    gc.disable()
    try:
        del restored
        assert reference() is None
    finally:
        gc.enable()
    assert model.fit(X, -y).predict(X[:1]) == model.predict(X)[0]


def test_general_path_serves_models_that_the_kernel_cannot(monkeypatch):
    monkeypatch.setattr(model_module, "RowPredictor", None)
    X = 2**60 + np.arange(20)[:, None]
    assert ab.DecisionTreeRegressor().fit(X, np.arange(20)).predict(X[3:5]).tolist() == [3, 4]


def test_first_small_predictions_of_a_process_do_not_import_numba(fitted, tmp_path):
    model, X, _ = fitted
    model.save(tmp_path / "model.abm")
    code = (
        "import sys, arrayboost\n"
        "model = arrayboost.load(sys.argv[1])\n"
        f"for _ in range(9): print(model.predict({X[:1].tolist()})[0], 'numba' in sys.modules)"
    )
    command = [sys.executable, "-c", code, tmp_path / "model.abm"]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()
    expected = model.predict(X)[0]
    assert lines == [f"{expected} False"] * 8 + [f"{expected} True"]
