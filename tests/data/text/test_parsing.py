"""Numbers, dates and durations written as text give the model of the parsed column."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import arrayboost
from arrayboost import GradientBoostingRegressor
from arrayboost.data.matrix import MISSING_INTEGER
from arrayboost.data.text.number_formats import IntervalFormat, NumberFormat
from arrayboost.data.text.time_formats import DURATION, ZONED_DATETIME, TimeFormat
from arrayboost.inspection.splits import get_split_condition
from arrayboost.io.onnx.graph import ROWS, GraphBuilder
from arrayboost.io.onnx.text import add_parser
from tests.data.frame_libraries import every_library, pl
from tests.data.single_column import BOOSTER, TREE, make_column
from tests.distributed.helpers import fit_distributed
from tests.helpers import ENSEMBLES, assert_same_model, fit_clone, make_target, predict_scores
from tests.io.onnx.helpers import assert_onnx_agrees, onnxruntime

PLACEHOLDERS = [" ", "?", "#DIV/0!", "N/A", "-", "n.a.", "", "NULL", "#VALUE!", "."]
AMOUNTS = np.random.default_rng(0).lognormal(7, 3, 400).round(2) * np.resize([1, 1, -1], 400)
TIMES = pd.Series(pd.date_range("1998-11-20", periods=400, freq="6007min"))


def swap_separators(text):
    return text.translate(str.maketrans(",.", ".,"))


NUMBER_SPELLINGS = {
    "plain": str,
    "padded": "{:14.2f}".format,
    "exponent": "{:.12e}".format,
    "thousands": "{:,.2f}".format,
    "dollars": "${:,.2f}".format,
    "sign first": lambda x: f"{'-' * (x < 0)}US${abs(x):,.2f}",
    "accounting": lambda x: f"(£{-x:,.2f})" if x < 0 else f"£{x:,.2f} ",
    "spreadsheet accounting": lambda x: f" $ ({-x:,.2f})" if x < 0 else f" $  {x:,.2f} ",
    "trailing minus": lambda x: f"\t{abs(x):,.2f}{'-' * (x < 0)}",
    "percent": "{}%".format,
    "unit": "{} sq. ft.".format,
    "unknown unit": "{} widgets".format,
    "currency code": "EUR {}".format,
    "decimal comma": lambda x: swap_separators(str(x)),
    "German": lambda x: swap_separators(f"{x:,.2f} €"),
    "French": lambda x: swap_separators(f"{x:,.2f}").replace(".", "\N{NARROW NO-BREAK SPACE}"),
    "spaces": lambda x: f"{x:,.2f}".replace(",", " ").replace("-", "\N{MINUS SIGN}"),
    "Swiss": lambda x: f"{x:,.2f}".replace(",", "'"),
}
DATE_SPELLINGS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d.%m.%Y %H:%M", "%d.%m.%y", "%m/%d/%y %I:%M %p", "%d-%b-%y", "%d %B %Y", "%b %d, %Y"),
    *("%A, %B %d, %Y", "%d%b%Y", "%Y-%m", "%B %Y", "%b-%y", "%m/%Y", "%y-%m-%d"),
    *("%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y", "%YM%m", "%Y-%m-%d %H:%M EST"),
]


def add_placeholders(texts, parsed):
    """Return both as frames, with a placeholder or a missing value in every 17th row."""
    texts, parsed = pd.Series(texts, dtype=object), pd.Series(parsed).copy()
    texts[::17], parsed[::17] = np.resize(PLACEHOLDERS, len(texts[::17])), None
    return make_column(texts), make_column(parsed)


def assert_equivalent(text_frame, parsed_frame, tmp_path):
    """Train on the even rows, so that the odd rows hold values that training did not see."""
    y = np.sin(parsed_frame["x"].rank().fillna(0).to_numpy() / 40)
    expected, model = (fit_clone(BOOSTER, X[::2], y[::2]) for X in (parsed_frame, text_frame))
    assert_same_model(model, expected)
    model.save(tmp_path / "model.abm")
    loaded = arrayboost.load(tmp_path / "model.abm")
    predictions = expected.predict(parsed_frame)
    np.testing.assert_array_equal(loaded.predict(text_frame), predictions)
    assert [model.predict(text_frame[k : k + 1])[0] for k in range(20)] == [*predictions[:20]]
    assert_onnx_agrees(loaded, text_frame)


@pytest.mark.parametrize("spell", NUMBER_SPELLINGS.values(), ids=NUMBER_SPELLINGS)
def test_number_text_equals_parsed_column(spell, tmp_path):
    assert_equivalent(*add_placeholders(list(map(spell, AMOUNTS.tolist())), AMOUNTS), tmp_path)


@pytest.mark.parametrize("spell", ["{:,}".format, "{} Years".format, "Rs. {:,}".format])
def test_integer_text_equals_parsed_column(spell, tmp_path):
    counts = np.abs(AMOUNTS).round() % 90_000
    assert_equivalent(*add_placeholders([spell(int(n)) for n in counts], counts), tmp_path)


@pytest.mark.parametrize("spelling", DATE_SPELLINGS)
def test_date_text_equals_parsed_column(spelling, tmp_path):
    texts = TIMES.dt.strftime(spelling)
    parsed = pd.to_datetime(texts, format=spelling).dt.as_unit("us")
    assert_equivalent(*add_placeholders(texts, parsed), tmp_path)


@pytest.mark.parametrize(
    "values",
    [
        TIMES.dt.tz_localize("UTC").dt.tz_convert("America/St_Johns"),
        TIMES - TIMES[100],
        pd.Series(pd.to_timedelta(np.arange(400) * 211, "s")),
    ],
    ids=["zones", "durations", "short durations"],
)
def test_times_saved_by_pandas_equal_parsed_column(values, tmp_path):
    assert_equivalent(*add_placeholders(values.astype(str), values.dt.as_unit("us")), tmp_path)


def test_time_parser_agrees_with_numpy():
    microseconds = np.random.default_rng(1).integers(-6 * 10**16, 25 * 10**16, 20_000)
    texts = microseconds.astype("M8[us]").astype(str).tolist()
    np.testing.assert_array_equal(TimeFormat().parse(texts)[0], microseconds)
    zoned = ["1970-01-01T01:00:00+01:00", "1970-01-01T00:00:01Z", "1969-12-31 11:30 PM -0030"]
    assert TimeFormat(ZONED_DATETIME).parse(zoned)[0].tolist() == [0, 10**6, 0]
    mondays = pd.date_range("1999-01-04", periods=800, freq="7D", unit="us")
    np.testing.assert_array_equal(TimeFormat().parse(mondays.strftime("%G-W%V"))[0], mondays.asi8)
    clocks = ["12:00 AM", "12:00:00.5 pm", "1:01"]
    assert (TimeFormat(DURATION).parse(clocks)[0] / 1e6).tolist() == [0, 43_200.5, 3660]


@every_library
@pytest.mark.parametrize("model", ENSEMBLES)
def test_every_estimator_parses_text_from_every_library(convert, model):
    text, parsed = add_placeholders([f"${x:,.2f}" for x in AMOUNTS], AMOUNTS)
    text["day"], parsed["day"] = TIMES.dt.strftime("%Y-%m-%d"), TIMES.dt.floor("D").dt.as_unit("us")
    y = make_target(model, np.sign(AMOUNTS) + np.arange(400) / 100)
    expected, model = fit_clone(model, parsed, y), fit_clone(model, convert(text), y)
    for X in (text, parsed):
        np.testing.assert_array_equal(
            predict_scores(model, convert(X)), predict_scores(expected, parsed)
        )


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_csv_with_placeholders_is_learned_with_default_parameters(read):
    text, _ = add_placeholders(AMOUNTS.astype(str), AMOUNTS)
    X, y = read(io.StringIO(text.assign(n=1).to_csv(index=False))), np.arcsinh(AMOUNTS)
    model = GradientBoostingRegressor(n_jobs=1).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.85
    assert not model.is_categorical_.any()


@pytest.mark.parametrize("bounds", [(18, 90), (150, 200), (1950, 2020)])
def test_small_integers_with_placeholders_are_only_numbers(bounds, rng, tmp_path):
    integers = rng.integers(*bounds, 400)
    assert_equivalent(*add_placeholders(integers.astype(str), integers * 1.0), tmp_path)


def test_numbers_among_text_objects_are_parsed():
    parsed = make_column(AMOUNTS).mask(np.arange(400)[:, None] % 9 == 0)
    mixed = parsed.astype(object).fillna("?")
    assert_same_model(fit_clone(BOOSTER, mixed, AMOUNTS), fit_clone(BOOSTER, parsed, AMOUNTS))


def test_words_among_numbers_are_categories():
    X = make_column([*map(str, AMOUNTS[:50].tolist()), "refused", "pending"] * 30)
    y = np.tile([*np.sign(AMOUNTS[:50]), 7, 9], 30)
    model = fit_clone(TREE, X, y)
    rows = make_column(["1e9", "-1e9", "refused", "pending"])
    assert model.predict(rows).tolist() == [1, -1, 7, 9]
    assert model.predict(make_column([1e9])) == 1
    assert_onnx_agrees(model, rows)


@pytest.mark.parametrize(
    "spell",
    [
        "{:05}".format,
        "{}".format,
        "{:05}-0001".format,
        "{:,}".format,
        "AB{} 1CD".format,
        "{} High St".format,
        lambda n: f"192.168.{100 + n // 256}.{n % 256}",
    ],
)
@pytest.mark.parametrize("placeholder", [None, "?"])
def test_codes_are_learned_as_categories(spell, placeholder, rng):
    indices, effects = rng.integers(0, 600, 9000), rng.normal(size=600)
    texts = [spell(900 + 7 * int(index)).replace(",", " ") for index in indices]
    X, y = make_column([placeholder, *texts[1:]]), effects[indices]
    model = fit_clone(BOOSTER, X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.95
    assert model.is_categorical_.all()
    assert_onnx_agrees(model, X[8000:])


@pytest.mark.parametrize(
    "labels",
    [
        ["12A", "12B", "14C", "3D"],
        ["1.9", "1.10", "1.1", "2.0"],
        ["1.2.10", "1.2.11", "2.0.1"],
        ["500 g", "1 kg", "1 l"],
        ["2", "3", "4", "5+"],
        ["row 1", "row 2", "row 3"],
        ["?", "-", " "],
        ["1,2", "1,3", "2", "1,2,3"],
    ],
    ids=str,
)
def test_labels_that_resemble_numbers_stay_distinct(labels):
    X, y = make_column(labels * 20), np.tile(np.arange(len(labels)) * 3 % 5, 20)
    np.testing.assert_array_equal(fit_clone(TREE, X, y).predict(X), y)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "02/01/2024", "03/01/2024"], "ambiguous dates.*/2024"),
        (["13/02/2024", "02/13/2024", "03/01/2024"], "day first with.*/2024"),
        (["1,234", "567", "2,345"], "ambiguous numbers.*'1,234'"),
        (["1.200 €", "567 €", "2.345 €"], "ambiguous numbers.*'1.200 €'"),
        ([f"{n}{mark}5" for n in range(20) for mark in ".,"], "decimal commas.*'0,5'"),
        ([f"{n} {unit}" for n in range(20) for unit in ("g", "kg")], "mixes units.*kg"),
        ([f"{sign}{n}" for n in range(20) for sign in "$€"], "mixes units.*€"),
        ([f"${n}{scale}" for n in range(20) for scale in ("K", "M")], "mixes units.*K"),
        ([f"{n}%" for n in range(40)] + ["0.5"], "mixes units.*0.5"),
    ],
)
def test_ambiguous_text_raises_unless_in_categorical_features(texts, message):
    X, y = make_column(texts), np.arange(len(texts))
    with pytest.raises(ValueError, match=f"Column 'x' .*{message}"):
        fit_clone(TREE, X, y)
    assert fit_clone(TREE, X, y, categorical_features=["x"]).is_categorical_.all()


@pytest.mark.parametrize(
    ("texts", "later_value"),
    [
        (["1,234", "2,345", "10,001"], "12,000"),
        (["01/01/2024", "01/02/2024", "01/03/2024"], "01/04/2024"),
        (["01/01/2024", "02/01/2024", "03/01/2024"], "04/01/2024"),
    ],
)
def test_two_formats_with_one_order_are_accepted(texts, later_value):
    assert fit_clone(TREE, make_column(texts), [0, 1, 2]).predict(make_column([later_value])) == 2


@pytest.mark.parametrize(
    "values",
    [
        [*(f"${x:,.2f}" for x in np.sort(AMOUNTS)[1:]), "refused"],
        [*map(str, range(399)), "?"],
        [f"{n:04}" for n in range(400)],
        TIMES.dt.strftime("%d/%m/%Y"),
    ],
)
def test_monotonic_constraint_follows_parsed_order(values, rng):
    X = make_column(values)
    model = fit_clone(
        BOOSTER, X, np.arange(400) / 100 + rng.normal(size=400), monotonic_cst={"x": 1}
    )
    predictions = model.predict(X[:-1])
    assert np.all(np.diff(predictions) >= 0)
    assert np.ptp(predictions) > 2


def test_monotonic_constraint_raises_for_an_unordered_value():
    with pytest.raises(ValueError, match=r"Column 'x' .*'5\+'"):
        fit_clone(BOOSTER, make_column(["2", "3", "4", "5+"]), range(4), monotonic_cst=[1])


def test_partitions_and_warm_starts_give_the_same_model():
    dates = ["01/02/2024", "02/01/2024"] * 20 + [f"{day}/03/2024" for day in range(1, 21)] * 2
    first = pd.DataFrame({"day": dates[:40], "amount": AMOUNTS[:40], "code": range(100, 140)})
    second = pd.DataFrame(
        {"day": dates[40:], "amount": ["?", "1,500.5"] * 20, "code": ["A1", "100"] * 20}
    )
    X, y = pd.concat([first, second], ignore_index=True), np.sin(np.arange(80))
    expected = fit_clone(BOOSTER, X, y)
    for partition_ranks in ((0, 1), (0, 0)):
        assert_same_model(
            fit_distributed(BOOSTER, [first, second], y, (40, 40), partition_ranks), expected
        )
    stepwise = clone(BOOSTER).set_params(n_estimators=5, warm_start=True).fit(X, y)
    assert_same_model(stepwise.set_params(n_estimators=20).fit(X, y), expected)
    np.testing.assert_allclose(expected.shap_values(X).sum(axis=1), expected.predict(X))


@pytest.mark.parametrize(
    ("values", "read_as", "test"),
    [
        (["$1,000", "$2,000"], "numbers", "≤ $1500"),
        (["1,5 kg", "3,5 kg"], "numbers", "≤ 2,5 kg"),
        (["10%", "20%"], "numbers", "≤ 15%"),
        (["1 Jan 2024", "3 Jan 2024"], "dates", "≤ 2024-01-02"),
        (pd.Categorical(["low", "high"], ["low", "high"], ordered=True), "ranks", "≤ low"),
        (pd.cut([5, 15], [0, 10, 20]), "intervals", "≤ 10 (midpoint)"),
    ],
)
def test_thresholds_are_displayed_in_the_column_format(values, read_as, test):
    model = fit_clone(TREE, make_column(values), [0, 1])
    assert model.describe().columns[0].read_as == read_as
    assert get_split_condition(model.model_.ensemble, 0).predicate == test


@pytest.mark.parametrize(
    ("text_format", "examples"),
    [
        (
            NumberFormat(),
            ["-1,234,567.5e-3", "(12,34,567)", " +.5 ", "1 000'000", "-inf", "\t5.- "],
        ),
        (NumberFormat(",", ("R$", "$"), ("m2", "m")), ["-R$ 1.234,5 m2", "$(,5)m", "( $1)", "$-7"]),
        (IntervalFormat(), ["(-inf, 1.5]", "[1e-05,20)"]),
        (TimeFormat(DURATION), ["-12 days +01:02:03.456", "1:05 PM", "99999 days, 0:00"]),
        (
            TimeFormat(ZONED_DATETIME, "day first"),
            [
                *("2024-02-29T12:05:01.1234567-03:30", "Mon, 1st Sept 99 12:00 am", "Q3 2020"),
                *("1/2/2024", "01.02.24", "May-24", "(2020-01-01 01:00, 2020-02-01]", "2024-11"),
                *("2021-W53", "20240105T120000Z", "Wed Jan  1 00:00:00 +0100 2020"),
            ],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_onnx_parser_equals_python_parser_on_mutated_text(text_format, examples, rng):
    alphabet, texts = [*set("".join(examples) + "0123456789\n\t"), ""], list(examples)
    for _ in range(3000):
        text = texts[rng.integers(len(texts))]
        start = rng.integers(len(text) + 1)
        inserted = sorted(alphabet)[rng.integers(len(alphabet))]
        texts.append(text[:start] + inserted + text[start + rng.integers(2) :])
        texts.append(examples[rng.integers(len(examples))])
    expected, is_match = text_format.parse(texts)
    assert 0 < is_match[len(examples) :: 2].mean() < 1
    graph = GraphBuilder(["x", "y"])
    values, dtype = add_parser(graph, text_format, graph.add_input("x", object, [ROWS]))
    graph.add_output("y", values, dtype, [ROWS])
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    [actual] = session.run(None, {"x": np.array(texts, object)})
    missing = MISSING_INTEGER if dtype is np.int64 else np.nan
    np.testing.assert_array_equal(actual, np.where(is_match, expected, missing))
    assert session.run(None, {"x": np.array([], object)})[0].shape == (0,)


def test_onnx_treats_unparsed_text_as_missing():
    model = fit_clone(TREE, make_column(["$1.5", "$1,000", "?"]), [0, 1, 2])
    feed = {"x": np.array(["$2", "$1,000,000,000", "abc", "$1e999", "1,2,3", ""], object)}
    [predictions] = assert_onnx_agrees(model, make_column(["$2", "$1e9", *"????"]), feed)
    assert predictions.tolist() == [0, 1, 2, 2, 2, 2]
