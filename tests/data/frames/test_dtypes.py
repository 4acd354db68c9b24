"""Ordered dtypes, less common dtypes, and columns whose dtype differs between fit and predict."""

import datetime
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import arrayboost
from tests.data.frame_libraries import LIBRARIES, every_library, pa, pl
from tests.data.single_column import BOOSTER, TREE, make_column
from tests.distributed.helpers import fit_distributed
from tests.helpers import ENSEMBLES, assert_same_model, fit_clone, make_target, predict_scores
from tests.io.onnx.helpers import assert_onnx_agrees

GRADES = ["poor", "fair", "good", "great", "superb"]
CUT_BINS = [-np.inf, 20, 45, 70, 100, np.inf]
ORDERED = {
    "words": pd.Categorical(GRADES, GRADES, ordered=True),
    "descending numbers": pd.Categorical([9, 7, 8, 2, 1], [9, 7, 8, 2, 1], ordered=True),
    "ascending numbers": pd.Categorical([1, 2, 3, 5, 8], ordered=True),
    "cut": pd.cut([5, 30, 50, 80, 120], CUT_BINS),
    "intervals": pd.interval_range(-10, 115, 5),
    "unordered intervals": pd.Categorical(pd.interval_range(0.0, 1.0, 5), ordered=False),
    "date intervals": pd.interval_range(pd.Timestamp("2020-01-01"), periods=5, freq="MS"),
    "period objects": pd.period_range("2018-11", periods=5, freq="M").astype(object),
    "period categories": pd.Categorical(pd.period_range("2018-11", periods=5, freq="M")),
    **{
        f"periods of {freq}": pd.period_range("2018-11", periods=5, freq=freq)
        for freq in ("Y", "Q", "Q-MAR", "M", "W", "D", "h", "s")
    },
}


@pytest.mark.parametrize("values", ORDERED.values(), ids=ORDERED)
def test_ordered_column_routes_unseen_values_by_their_order(values, tmp_path):
    X = make_column(values)
    train = X.iloc[np.repeat([1, 2, 3], [20, 60, 20])]
    fit_clone(TREE, train, train.index).save(tmp_path / "model.abm")
    model = arrayboost.load(tmp_path / "model.abm")
    csv = io.StringIO(X.to_csv(index=False))
    for rows in (X, X.astype(object), X.astype(str), pd.read_csv(csv)):
        assert model.predict(rows).tolist() == [1, 1, 2, 3, 3]
    is_numeric = np.asarray(values).dtype.kind == "i"
    assert_onnx_agrees(model, X if is_numeric else X.astype(str))


@pytest.mark.parametrize("values", ORDERED.values(), ids=ORDERED)
def test_ordered_column_obeys_a_monotonic_constraint(values):
    X = make_column(values)
    model = fit_clone(BOOSTER, X, [0, 3, 1, 5, 9], monotonic_cst=[1], l2_regularization=0)
    assert model.predict(X) == pytest.approx([0, 2, 2, 5, 9], abs=0.1)


@pytest.mark.parametrize("model", ENSEMBLES)
@pytest.mark.parametrize("library", ["pandas", "arrow", "pandas on arrow"])
def test_ordered_categorical_equals_its_ranks(model, library, rng):
    ranks = rng.integers(-1, 5, 200)
    X = make_column(pd.Categorical.from_codes(ranks, GRADES, ordered=True))
    y, numbers = make_target(model, ranks % 3 + rng.random(200)), make_column(ranks).mask(X.isna())
    assert_same_model(fit_clone(model, LIBRARIES[library](X), y), fit_clone(model, numbers, y))


def test_polars_enum_is_read_by_rank_and_as_categories():
    X = pl.DataFrame({"x": pl.Series(GRADES, dtype=pl.Enum(GRADES))})
    assert fit_clone(TREE, X[[0, 0, 0, 1, 2, 3]], [0, 0, 0, 1, 2, 3]).predict(X[4:]) == 3
    rows, y = pl.concat([X] * 20), [0, 1, 0, 1, 0] * 20
    assert fit_clone(TREE, rows, y, max_depth=1).score(rows, y) == 1
    assert np.all(np.diff(fit_clone(BOOSTER, rows, y, monotonic_cst=[1]).predict(X)) >= 0)


def test_intervals_match_with_integer_or_float_edges():
    ages, cut_bins = np.array([5, 30, 50, 85]), np.array([0, 20, 45, 70, 100])
    model = fit_clone(TREE, make_column(pd.cut(ages, cut_bins)), ages)
    assert model.predict(make_column(pd.cut(ages, cut_bins * 1.0))).tolist() == ages.tolist()
    with pytest.raises(ValueError, match="Column 'x' holds number"):
        model.predict(make_column(ages))


@pytest.mark.parametrize("name", ["cut", "intervals"])
def test_intervals_match_after_conversion_to_arrow(name):
    X = make_column(ORDERED[name]).reindex(range(6))
    model = fit_clone(TREE, pa.Table.from_pandas(X), range(6))
    assert model.predict(X).tolist() == list(range(6))


def test_partitions_with_conflicting_category_orders_raise():
    X, y = make_column(ORDERED["words"]), np.arange(5.0)
    head = make_column(X["x"][:2].cat.remove_unused_categories())
    distributed = fit_distributed(BOOSTER, [head, X[2:]], y, (2, 3), (0, 1))
    assert_same_model(distributed, fit_clone(BOOSTER, X, y))
    reversed_head = make_column(head["x"].cat.reorder_categories(["fair", "poor"]))
    with pytest.raises(ValueError, match="Column 'x' has different ordered categories"):
        fit_distributed(BOOSTER, [reversed_head, X[2:]], y, (2, 3), (0, 1))


CSV = """code,doors,flag,amount,day,note,price
007,2,true,1.50,2024-01-05,,"$1,200"
A12,4.0,false,?,2024-02-05,,$15
12,5+,maybe,3,2024-03-05,late,$7.5
1e3,3,maybe,,,,
"""


@pytest.mark.parametrize("fit_reader", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    "read", [pd.read_csv, pl.read_csv, lambda file: pl.read_csv(file, try_parse_dates=True)]
)
@pytest.mark.parametrize("name", ["code", "doors", "flag", "amount", "day", "note", "price"])
def test_one_row_csv_predicts_as_the_whole_file(fit_reader, read, name):
    header, *lines = CSV.splitlines()
    X = fit_reader(io.StringIO("\n".join([header, *lines * 10])))[[name]]
    model = fit_clone(TREE, X, [0, 3, 1, 4] * 10)
    rows = [read(io.StringIO(f"{header}\n{line}\n"))[[name]] for line in lines]
    assert [model.predict(row)[0] for row in rows] == model.predict(X[:4]).tolist()


@every_library
@pytest.mark.parametrize("categorical_features", [None, ["x"]])
@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([7, 8, 1200], ["007", "8.0", "1,200"]),
        ([0.5, 1.5, None], ["0.50", " 1.5", "?"]),
        ([True, False], ["true", "FALSE"]),
        ([2**62, 2**62 + 1], [str(2**62), str(2**62 + 1)]),
        (pd.to_datetime(["2024-01-05", "2024-01-06"]).as_unit("ns"), ["2024-01-05", "6 Jan 2024"]),
        ([datetime.time(1), datetime.time(13, 30)], ["01:00:00", "1:30 PM"]),
    ],
    ids=lambda values: str(values[0]),
)
def test_text_in_predict_matches_values_in_fit(convert, categorical_features, values, texts):
    X, y = make_column(values * 10 if type(values) is list else values.tolist() * 10), range(99)
    y = np.resize(y[: len(texts)], len(X))
    model = fit_clone(TREE, convert(X), y, categorical_features=categorical_features)
    assert model.predict(convert(make_column(texts))).tolist() == list(range(len(texts)))


@pytest.mark.parametrize(
    ("in_fit", "in_predict", "message"),
    [
        ([1.5, 2.5], ["1.5", "red"], "'red'"),
        (["$1", "$2"], ["€1"], "'€1'"),
        (["2024-01-05", "2024-01-06"], ["01/05/2024"], "'01/05/2024'"),
        (["2024-01-05", "2024-01-06"], [20240105], "number"),
        (["red", "blue"], [1], "number"),
        (["007", "7"], [7], "'007', '7'"),
        (["10%", "20%"], [0.1], "number"),
        (["1.200,5", "3,5"], [1.2], "number"),
    ],
)
def test_unmatchable_values_raise_with_the_column_name(in_fit, in_predict, message):
    model = fit_clone(TREE, make_column(in_fit * 10), [0, 1] * 10)
    with pytest.raises(ValueError, match=f"Column 'x' .*{message}"):
        model.predict(make_column(in_predict))


@pytest.mark.parametrize("model", ENSEMBLES)
def test_arrow_string_views_and_record_batches_give_the_same_model(model):
    table = pa.table({"town": ["Ayr", "Bath", None] * 40, "rooms": np.arange(120) % 5})
    y = make_target(model, np.arange(120) % 5 + np.arange(120) % 3 * 10.0)
    expected = fit_clone(model, table, y)
    views = table.set_column(0, "town", table["town"].cast(pa.string_view()))
    from_polars = pa.table(pl.from_arrow(table).cast({"town": pl.Categorical}))
    for X in (views, from_polars, views.to_batches()[0]):
        assert_same_model(fit_clone(model, X, y), expected)
        np.testing.assert_array_equal(predict_scores(expected, X), predict_scores(expected, table))


@pytest.mark.parametrize(
    "X",
    [
        pa.table({"x": pa.array([10**9 + 1, 2 * 10**9, 5 * 10**12, None], pa.time64("ns"))}),
        pa.table({"x": pa.array([1, 2, 3, None], pa.time64("us"))}),
        pa.table({"x": pa.array([1, 2, 3, None], pa.time32("s"))}),
        pa.table({"x": pa.array([1000, 2000, 3000, None], pa.time64("ns"))}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        pa.table({"x": pa.array(["a", "b", "c", None], pa.string_view())}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        pl.DataFrame({"x": pl.Series([2**62, 2**62 + 1, -5, None], dtype=pl.Int128)}),
        pl.DataFrame({"x": pl.Series([2**100, 2**101, -5, None], dtype=pl.Int128)}),
        make_column(pd.Categorical([2, 3.5, "5+", None])),
        make_column(pd.Categorical([2, 1, "5+", 3], [2, 1, 3, "5+"], ordered=True)),
    ],
)
def test_less_common_dtypes_are_learned(X):
    assert fit_clone(TREE, X, [0, 3, 1, 4]).predict(X).tolist() == [0, 3, 1, 4]


def test_dask_frame_of_text_predicts_where_fit_had_numbers():
    dask_dataframe = pytest.importorskip("dask.dataframe")
    model = fit_clone(TREE, make_column([1.5, 2.5, None]), [0, 1, 2])
    X = dask_dataframe.from_pandas(make_column(["1.5", "2.5", "?"]), npartitions=2)
    assert model.predict(X).compute(scheduler="synchronous").tolist() == [0, 1, 2]


def test_unseen_text_is_missing_where_fit_had_text():
    model = fit_clone(TREE, make_column(["2", "3", "?"]), [0, 1, 2])
    assert model.predict(make_column(["4", "5+", "pending"])).tolist() == [1, 2, 2]


def test_version_2_file_reproduces_its_recorded_predictions():
    directory = Path(__file__).parents[2] / "models" / "text"
    model = arrayboost.load(directory / "v2-text-categories.abm")
    expected = np.loadtxt(directory / "v2-text-categories.txt")
    np.testing.assert_array_equal(model.predict(make_version_2_frame()), expected)
    assert model.is_categorical_.all()


def make_version_2_frame():
    """Columns that version 2 files hold as unordered categories, in every combination."""
    names = ["words", "ascending numbers", "cut", "intervals", "periods of M", "period categories"]
    columns = {name: ORDERED[name] for name in names}
    columns["amounts"] = np.array(["1.5", "?", "$3", "007", "7"])
    columns["days"] = np.array([f"2024-01-0{day}" for day in range(1, 6)])
    indices = np.random.default_rng(0).integers(0, 5, (len(columns), 100))
    return pd.DataFrame({n: v[i] for (n, v), i in zip(columns.items(), indices, strict=True)})


@pytest.mark.parametrize(
    ("first", "second", "rows"),
    [
        (["13/01/2024", "14/01/2024"], ["02/03/2024", "03/02/2024"], ["20/03/2024", "1/2/2024"]),
        (["1,5", "2,5"], ["3,125", "4"], ["3,2", "3,9"]),
        (["1.5", "?"], [3.5, 4.5], ["3", "5"]),
        ([1.5, 2.5], ["3.5", "4.5"], [3.0, 5.0]),
        (["007", "A1"], [7, 8], ["007", "8"]),
        (["?", " "], [3.5, 4.5], ["3", "5"]),
        (ORDERED["words"][:2], ["good", "great"], ["good", "superb"]),
        (
            pd.Categorical(["a", "b"], ordered=True),
            pd.Categorical(["c", "d"], list("abcde"), ordered=True),
            ["c", "e"],
        ),
        (
            pd.to_datetime(["2020", "2021"]).as_unit("ns"),
            pd.to_datetime(["2022", "2023"]).as_unit("us"),
            pd.to_datetime(["2022", "2024"]),
        ),
    ],
    ids=lambda values: str(values[0]),
)
def test_warm_start_keeps_each_columns_format(first, second, rows):
    model = fit_clone(
        BOOSTER, make_column([*first] * 10).astype(pd.Series(first).dtype), [0, 1] * 10
    )
    X = make_column([*second] * 10).astype(pd.Series(second).dtype)
    model.set_params(warm_start=True, n_estimators=60).fit(X, [5, 9] * 10)
    [predictions] = assert_onnx_agrees(model, make_column(rows))
    assert predictions == pytest.approx([5, 9], abs=0.1)


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, range(40)), "?"],
        [f"{n:05}" for n in range(10_000, 10_041)],
        [*(f"{n}.5" for n in range(39)), "refused", "pending"],
        [*(f"{n}.5" for n in range(40)), "<1"],
    ],
)
def test_warm_start_with_secondary_encoder_matches_a_single_fit(values):
    X, y = make_column(values * 10), np.tile(np.sin(np.arange(41) ** 2), 10)
    stepwise = fit_clone(BOOSTER, X, y, n_estimators=5, warm_start=True)
    assert_same_model(stepwise.set_params(n_estimators=20).fit(X, y), fit_clone(BOOSTER, X, y))


def test_number_matches_a_rare_category_among_many_words():
    X = make_column([f"word {n % 300}" for n in range(3000)] + ["007"] * 5)
    model = fit_clone(BOOSTER, X, np.append(np.arange(3000) % 2, [9] * 5))
    assert model.predict(make_column([7])) == model.predict(make_column(["007"]))
