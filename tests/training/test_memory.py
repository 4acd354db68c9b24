"""Peak memory per row, relative to gradient boosting with squared error."""

import tracemalloc

import numpy as np
import pytest

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from arrayboost.training.adaboost import base
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_labels, make_target

N_ROWS = 400_000


def measure_bytes_per_row(model, X, y, *fit_args):
    """Return the peak of iterations 2 and 3, which excludes binning and compilation."""
    peaks = []

    def record_peak(fit):
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.reset_peak()

    model.set_params(n_estimators=3, max_depth=2, n_jobs=1).fit(X, y, *fit_args)
    tracemalloc.start()
    try:
        model.fit(X, y, *fit_args, callbacks=[record_peak])
    finally:
        tracemalloc.stop()
    return max(peaks[1:]) / N_ROWS


@pytest.fixture(scope="module")
def dataset():
    return make_dataset(N_ROWS, 4)


@pytest.fixture(scope="module")
def baseline_bytes(dataset):
    return measure_bytes_per_row(GradientBoostingRegressor(learning_rate=0.1), *dataset)


@pytest.mark.parametrize(
    ("model", "max_extra_bytes"),
    [
        (AdaBoostClassifier(), 20),
        (AdaBoostRegressor(), 24),
        (AdaBoostRegressor(loss="exponential"), 24),
    ],
)
def test_adaboost_memory_per_row_is_bounded(dataset, baseline_bytes, model, max_extra_bytes):
    X, signal = dataset
    assert (
        measure_bytes_per_row(model, X, make_target(model, signal)) - baseline_bytes
        < max_extra_bytes
    )


def test_ranker_memory_per_row_is_bounded(dataset, baseline_bytes):
    (X, signal), qid = dataset, np.arange(N_ROWS) // 50
    model = GradientBoostingRanker(learning_rate=0.1)
    assert measure_bytes_per_row(model, X, make_labels(signal, 5), qid) - baseline_bytes < 25


def test_softmax_stores_two_floats_per_row_and_class(dataset, baseline_bytes):
    (X, signal), model = dataset, GradientBoostingClassifier(learning_rate=0.1)
    assert measure_bytes_per_row(model, X, make_labels(signal, 5)) - baseline_bytes < 5 * 16 + 8


@pytest.mark.parametrize("model", [AdaBoostClassifier(), AdaBoostRegressor(loss="exponential")])
def test_adaboost_is_independent_of_row_block_size(monkeypatch, model):
    X, signal = make_dataset()
    data = X, make_target(model, signal), 1 + np.arange(300) % 3 / 2
    expected = fit_clone(model, *data, n_estimators=5)
    monkeypatch.setattr(base, "_ROWS_PER_BLOCK", 70)
    assert_same_model(expected, fit_clone(model, *data, n_estimators=5))
