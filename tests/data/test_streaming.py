"""A `LazyFrame` or an Arrow dataset is read in batches, and acts as the collected table does."""

import weakref
from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

from arrayboost import (
    AdaBoostRegressor,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from arrayboost.data.binning import thresholds
from arrayboost.data.streaming import matrix, reader, sources
from tests.helpers import ENSEMBLES, assert_same_model, make_frame, make_labels

PARAMS = {"n_estimators": 3, "learning_rate": 0.3, "max_depth": 3, "random_state": 0}
BOOSTER = GradientBoostingRegressor(**PARAMS)
ROW_COUNT = 400


def make_table():
    """Some columns are missing, constant or small integers in whole batches, but not in all."""
    frame, signal = make_frame(ROW_COUNT)
    indices = np.arange(ROW_COUNT)
    frame = frame.assign(
        grade=frame["grade"].astype(str).astype("category"),
        level=pd.Categorical.from_codes(indices % 3, ["low", "medium", "high"], ordered=True),
        price=[f"${value:,}" if value else "?" for value in indices * 7 % 2000],
        day=[f"{13 + index // 25:02}/03/2024" for index in indices],
        late=np.where(indices < 300, None, np.where(signal > 3, "a", "b")),
        large=pd.array(
            [None if index % 9 == 0 else index**7 for index in range(ROW_COUNT)], "Int64"
        ),
        flag=indices == 333,
        y=make_labels(signal, 3),
        w=np.where(indices // 100 == 1, 0, 1 + indices % 3),
    )
    return pa.table(frame)


TABLE = make_table()


@pytest.fixture(autouse=True)
def _use_small_batches(monkeypatch):
    monkeypatch.setattr(reader, "MAX_BATCH_ROWS", 90)


@pytest.fixture(params=["polars", "arrow"])
def write_source(request, tmp_path):
    """Write Parquet files whose row groups differ from the batches. Return (lazy, collected)."""
    directory_indices = count()

    def write(table):
        directory = tmp_path / str(next(directory_indices))
        options = {"max_rows_per_file": 250, "max_rows_per_group": 70, "preserve_order": True}
        ds.write_dataset(table, directory, format="parquet", **options)
        if request.param == "polars":
            return (lazy := pl.scan_parquet(directory)), lazy.collect()
        return (dataset := ds.dataset(directory)), dataset.to_table()

    return write


@pytest.fixture
def scanned_columns(monkeypatch):
    """The names of the columns that each pass reads."""
    passes, iter_batches = [], sources.BatchSource.iter_batches

    def record_pass(source, names, row_count):
        passes.append(names)
        return iter_batches(source, names, row_count)

    monkeypatch.setattr(sources.BatchSource, "iter_batches", record_pass)
    return passes


def assert_same_file(actual, expected, directory):
    actual.save(directory / "actual")
    expected.save(directory / "expected")
    assert_same_model(actual, expected)
    assert (directory / "actual").read_bytes() == (directory / "expected").read_bytes()


@pytest.mark.parametrize("model", ENSEMBLES)
def test_every_estimator_gives_the_model_of_the_collected_table(model, tmp_path):
    model, frame = clone(model).set_params(random_state=0), pl.from_arrow(TABLE)
    actual, expected = (clone(model).fit(X, "y", "w") for X in (frame.lazy(), frame))
    assert_same_file(actual, expected, tmp_path)
    assert actual.score(frame.lazy(), "y") == expected.score(frame, "y")


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (clone(BOOSTER).set_params(learning_rate="auto", cv=KFold(2)), {"offset": "size"}),
        (clone(BOOSTER).set_params(n_iter_no_change=2), {"groups": "shop", "sample_weight": "w"}),
        (clone(BOOSTER).set_params(categorical_features=["count"]), {}),
        (
            RandomForestRegressor(25, max_depth=2, oob_score=True, random_state=0),
            {"sample_weight": "w"},
        ),
        (GradientBoostingRanker(**PARAMS), {}),
    ],
)
def test_files_give_the_model_of_the_collected_table(write_source, tmp_path, model, arguments):
    actual, expected = (clone(model).fit(X, "y", **arguments) for X in write_source(TABLE))
    assert_same_file(actual, expected, tmp_path)


def test_sampled_thresholds_and_inferred_entities_match(write_source, tmp_path, monkeypatch):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 128)
    monkeypatch.setattr(matrix, "MIN_SAMPLE_BYTES", 1)
    copies, model = TABLE.take(np.arange(600) % ROW_COUNT), clone(BOOSTER)
    model.set_params(n_iter_no_change=2)
    actual, expected = (clone(model).fit(X, "y", "w") for X in write_source(copies))
    assert_same_file(actual, expected, tmp_path)


def test_validation_warm_start_and_predictions_match(write_source, tmp_path):
    (lazy, collected), first = write_source(TABLE), write_source(TABLE.slice(0, 200))
    actual, expected = (clone(BOOSTER).fit(X, "y", offset="size") for X in first)
    for model, X in ((actual, lazy), (expected, collected)):
        model.set_params(warm_start=True, n_estimators=5).fit(X, "y", X_val=X)
    assert_same_file(actual, expected, tmp_path)
    for method in (actual.predict, actual.apply, actual.shap_values):
        np.testing.assert_array_equal(method(lazy), method(collected))
    np.testing.assert_array_equal(*([*actual.staged_predict(X)] for X in (lazy, collected)))


def test_cuda_backend_gives_the_same_model():
    frame = pl.from_arrow(TABLE).select("size", "shop", "y")
    actual = clone(BOOSTER).set_params(device="cuda", n_estimators=1).fit(frame.lazy(), "y")
    assert_same_model(actual, clone(BOOSTER).set_params(n_estimators=1).fit(frame, "y"))


def test_passes_read_only_the_columns_that_they_need(write_source, scanned_columns, capsys):
    lazy, _ = write_source(TABLE.select(["size", "colour", "y"]))
    clone(BOOSTER).set_params(verbose=1).fit(lazy, "y")
    assert scanned_columns == [["y"], ["colour"], ["size"], ["size", "colour", "y"]]
    assert "Reading X, pass 4: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("changed_pass", [1, 2, 3])
@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.reverse(),
        lambda frame: frame.head(-1),
        lambda frame: frame.head(360),
        lambda frame: pl.concat([frame, frame.head(90)]),
    ],
)
def test_source_that_changes_between_passes_raises(monkeypatch, changed_pass, change):
    def scan_changed_frame(source, names, row_count):
        yield (change(frame) if next(pass_indices) >= changed_pass else frame).select(names)

    frame, pass_indices = pl.from_arrow(TABLE).select("size", "colour", "y"), count()
    monkeypatch.setattr(sources._PolarsSource, "_scan", scan_changed_frame)
    with pytest.raises(ValueError, match="X changed between two passes"):
        clone(BOOSTER).fit(frame.lazy(), "y")


def test_unseeded_shuffle_raises_in_fit_and_score():
    frame = pl.from_arrow(TABLE).select("size", "y")
    shuffled = frame.lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))
    for method in (clone(BOOSTER).fit, clone(BOOSTER).fit(frame, "y").score):
        with pytest.raises(ValueError, match="X changed between two passes"):
            method(shuffled, "y")


def test_batches_are_released_during_a_pass(monkeypatch):
    def scan_generated_batches(source, names, row_count):
        for seed in range(20):
            values = np.random.default_rng(seed).random(row_count)
            if "x" in names:
                references.append(weakref.ref(values))
                live_counts.append(sum(reference() is not None for reference in references))
            yield pl.DataFrame({"x": values, "y": values.round()}).select(names)

    references, live_counts = [], []
    monkeypatch.setattr(sources._PolarsSource, "_scan", scan_generated_batches)
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 128)
    lazy = pl.LazyFrame(schema={"x": pl.Float64, "y": pl.Float64})
    clone(BOOSTER).set_params(n_iter_no_change=2).fit(lazy, "y").score(lazy, "y")
    assert 1 < max(live_counts) <= 4


def test_unsupported_input_raises(write_source):
    lazy, _ = write_source(TABLE.select(["size", "y"]))
    for model in (
        AdaBoostRegressor(LinearRegression()),
        clone(BOOSTER).set_params(init=LinearRegression()),
    ):
        with pytest.raises(ValueError, match="needs all of X in memory"):
            model.fit(lazy, "y")
    with pytest.raises(ValueError, match="y is a LazyFrame or a dataset"):
        clone(BOOSTER).fit(lazy, lazy)
    with pytest.raises(ValueError, match=r"its shape is \(0, 1\)"):
        clone(BOOSTER).fit(lazy.filter(isinstance(lazy, ds.Dataset) and ds.scalar(False)), "y")
    with pytest.raises(ValueError, match="feature names should match"):
        clone(BOOSTER).fit(lazy, "y").predict(write_source(TABLE.select(["count"]))[0])
