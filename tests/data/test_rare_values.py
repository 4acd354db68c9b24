"""Values that are absent from the row sample used for bin thresholds still get their own bins."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from arrayboost import DecisionTreeRegressor, GradientBoostingRegressor
from arrayboost.data.binning import thresholds
from tests.helpers import assert_same_model, fit_clone

TREE = DecisionTreeRegressor()


@pytest.fixture
def rare_dataset(monkeypatch, rng):
    """Each column has rare values that determine y, and the sample has 2% of the rows."""
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 100)
    X = np.zeros((5000, 6))
    X[:, 1], X[:, 2], X[:, 3] = 2 * rng.integers(0, 3, 5000), 1, rng.choice([np.nan, 5], 5000)
    y = np.zeros(5000)
    for column, value in enumerate([1, 3, 0, -np.inf, -0.5]):
        rows = rng.choice(np.flatnonzero(y == 0), 2, replace=False)
        X[rows, column], y[rows] = value, 1 + column
    rows = rng.choice(np.flatnonzero(y == 0), 40, replace=False)
    X[rows, 5], y[rows] = rng.lognormal(0, 3, 40), 6
    return X, y


@pytest.mark.parametrize("max_bins", [16, 255])
@pytest.mark.parametrize("convert", [np.asarray, np.float32, pd.DataFrame, sparse.csr_array])
def test_rare_values_are_separated(rare_dataset, convert, max_bins):
    X, y = rare_dataset
    model = fit_clone(TREE, convert(X), y, max_bins=max_bins)
    np.testing.assert_allclose(model.predict(convert(X)), y, atol=1e-9)


def test_sparse_and_dense_inputs_give_the_same_model(rare_dataset):
    X, y = rare_dataset
    X = np.hstack([X, np.zeros((len(X), 60))])
    assert_same_model(fit_clone(TREE, sparse.csr_array(X), y), fit_clone(TREE, X, y))


def test_rare_values_give_the_same_model_on_every_backend(rare_dataset, to_device_backend):
    X, y = rare_dataset
    assert_same_model(
        fit_clone(TREE, to_device_backend(X), to_device_backend(y)), fit_clone(TREE, X, y)
    )


def test_indicator_set_in_ten_of_a_million_rows_is_learned(rng):
    X = np.zeros((1_000_000, 8), bool)
    X[rng.choice(len(X), 80, replace=False), np.arange(80) % 8] = True
    model = GradientBoostingRegressor(n_estimators=4, learning_rate=1, max_depth=8)
    model.fit(X, X.any(axis=1) * 1.0)
    np.testing.assert_allclose(model.predict(np.eye(8)), 1, atol=0.01)
