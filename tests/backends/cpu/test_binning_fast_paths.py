"""Sparsification and the compiled threshold search do not change the bins."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from arrayboost.arrays import HOST
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.backends.reference.backend import ReferenceBackend
from arrayboost.data import dataset
from arrayboost.data.binning.thresholds import BinSpacing, find_threshold_brackets
from arrayboost.data.fitting import sparsification
from arrayboost.data.matrix import InputMatrix
from tests.backends.cpu.cases import BOOSTER
from tests.helpers import assert_same_model, fit_clone, make_dataset


@pytest.fixture
def sparsify_on_cpu(monkeypatch):
    monkeypatch.setattr(sparsification, "_MIN_ELEMENTS", 0)
    return partial(sparsification.sparsify, CpuBackend(1))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, ">f4", np.int64, np.float64])
@pytest.mark.parametrize("shape", [(70_001, 1), (3001, 47), (3, 70_001)])
@pytest.mark.parametrize("order", "CF")
def test_mostly_zero_matrix_is_converted_to_equal_csr(sparsify_on_cpu, rng, dtype, shape, order):
    X = np.array(rng.integers(-3, 4, shape) * (rng.random(shape) < 0.01), dtype, order=order)
    X[len(X) // 3 : -1], X[-1, -1] = 0, 1
    np.testing.assert_array_equal(sparsify_on_cpu(InputMatrix(X)).values.toarray(), X)


def test_dense_inexact_or_strided_matrix_is_not_sparsified(sparsify_on_cpu):
    dense_outside_sample, inexact_as_float = np.ones((640, 9)), np.eye(50, dtype=np.int64) << 60
    dense_outside_sample[::10] = 0
    for X in (dense_outside_sample, inexact_as_float, np.eye(50)[::2, ::2]):
        assert sparsify_on_cpu(InputMatrix(X)) is None


@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparsified_matrix_matches_reference(
    assert_matches_reference, sparsify_on_cpu, rng, is_weighted
):
    X, y = make_dataset(9000, 12, missing=0.1)
    X = np.where(rng.random(X.shape) < 0.06, X, 0)
    X[:5, 0] = -0.0, np.inf, -np.inf, 5e-324, np.nan
    assert sparsify_on_cpu(InputMatrix(X))
    assert_matches_reference(BOOSTER, X, y, rng.integers(0, 4, 9000) if is_weighted else None)


@pytest.mark.parametrize("last_column", ["floats", "times", "categories"])
def test_sparsified_one_hot_frame_gives_same_model(monkeypatch, rng, last_column):
    frame = pd.get_dummies(pd.DataFrame(rng.integers(0, 40, (3000, 2)).astype(str)))
    signal = frame.to_numpy() @ rng.normal(size=80) + (values := rng.integers(0, 5, 3000))
    frame["last"] = {
        "floats": np.where(values, values / 3, np.nan),
        "times": (2**60 + values).view("datetime64[ns]"),
        "categories": values.astype(str),
    }[last_column]
    expected, results, original_sparsify = (
        fit_clone(BOOSTER, frame, signal),
        [],
        sparsification.sparsify,
    )
    monkeypatch.setattr(sparsification, "_MIN_ELEMENTS", 0)
    monkeypatch.setattr(
        dataset, "sparsify", lambda *a: results.append(original_sparsify(*a)) or results[-1]
    )
    assert_same_model(fit_clone(BOOSTER, frame, signal), expected)
    assert any(results) == (last_column == "floats")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [1, 40, 1024, 1025, 1100, 20_000])
@pytest.mark.parametrize("max_weight", [None, 2**30])
def test_bin_thresholds_match_reference(rng, dtype, n_rows, max_weight):
    X = rng.normal(size=(n_rows, 7)) * [1, 1e-42, 1e30, 500, 1, 1, 0]
    X[:, 3], X[:, 4] = np.round(X[:, 3]), np.maximum(X[:, 4], 0.5)
    X[:, 5] = rng.choice([-np.inf, -0.0, 0.0, 1, np.inf, np.nan], n_rows)
    quantized_weights = max_weight and np.ceil(rng.random(n_rows) ** 9 * max_weight).astype(
        np.int32
    )
    arguments = (
        InputMatrix(X.astype(dtype)),
        None,
        quantized_weights,
        BinSpacing(255, 0.9),
        np.arange(7),
    )
    with CpuBackend(2) as backend:
        results = find_threshold_brackets(backend, *arguments)
    for actual, expected in zip(
        results, find_threshold_brackets(ReferenceBackend(HOST), *arguments), strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
