"""Integers beyond 2**53 compare exactly, whether they are signed in `fit` or at prediction."""

import numpy as np
import pandas as pd
import pytest

from arrayboost import DecisionTreeRegressor

DTYPE_PAIRS = [(np.int64, np.uint64), (np.uint64, np.int64)]


@pytest.mark.parametrize("categorical_features", [None, [0]])
@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(("fit_dtype", "predict_dtype"), DTYPE_PAIRS)
def test_signedness_does_not_change_predictions(
    fit_dtype, predict_dtype, convert, categorical_features
):
    shared = [2**62 + offset for offset in range(6)]
    out_of_range = [-9, -5] if fit_dtype is np.int64 else [2**63 + 5, 2**63 + 9]
    X, y = np.array(shared + out_of_range, fit_dtype)[:, None], np.arange(8.0)
    model = DecisionTreeRegressor(categorical_features=categorical_features).fit(convert(X), y)
    np.testing.assert_array_equal(model.predict(convert(X[:6].astype(predict_dtype))), y[:6])
