"""Prediction on a Dask collection needs no cluster, and computes nothing until it is asked to."""

import numpy as np
import pytest
from sklearn.base import clone

from tests.helpers import ENSEMBLES, make_dataset, make_target

da = pytest.importorskip("dask.array")

SIZES = (130, 0, 1, 200, 169)
METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "apply",
    "shap_values",
)


@pytest.mark.parametrize(
    "model", ENSEMBLES[:-2] + ENSEMBLES[-1:], ids=lambda model: type(model).__name__
)
def test_predictions_are_lazy_and_match_local_ones(model):
    X, signal = make_dataset(500)
    y, reads = make_target(model, signal, 3), []
    model = clone(model).fit(X, y)
    lazy = da.from_array(X, (SIZES, (2, 3))).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    lazy_outputs = {name: getattr(model, name)(lazy) for name in METHODS if hasattr(model, name)}
    assert not reads
    assert model.score(lazy, da.from_array(y, 99)) == model.score(X, y)
    expected = {name: getattr(model, name)(X) for name in lazy_outputs}
    model.fit(-X, y)
    for name, output in lazy_outputs.items():
        assert (output.shape, output.dtype) == (expected[name].shape, expected[name].dtype)
        np.testing.assert_array_equal(output.compute(), expected[name], strict=True)
