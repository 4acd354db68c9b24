"""scikit-learn's `partial_dependence` and `permutation_importance` work on every estimator."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import is_classifier
from sklearn.inspection import partial_dependence, permutation_importance

from arrayboost import DecisionTreeClassifier, DecisionTreeRegressor, GradientBoostingRanker
from tests.helpers import ENSEMBLES, fit_clone, make_dataset, make_frame, make_target

MODELS = [*ENSEMBLES, DecisionTreeClassifier(max_depth=3), DecisionTreeRegressor(max_depth=3)]
# scikit-learn's partial_dependence takes only classifiers and regressors.
POINTWISE = [model for model in MODELS if not isinstance(model, GradientBoostingRanker)]
X, SIGNAL = make_dataset(200, missing=0.05)
FRAME, FRAME_SIGNAL = make_frame(200)


def compute_mean_predictions(model, matrices):
    """Return an (output, matrix) array."""
    if is_classifier(model):
        return np.array([model.predict_proba(matrix).mean(axis=0) for matrix in matrices]).T
    return np.array([[model.predict(matrix).mean() for matrix in matrices]])


@pytest.mark.parametrize("model", POINTWISE)
def test_partial_dependence_on_an_array_is_the_mean_prediction(model):
    rows = np.where(np.arange(5) == 0, np.nan_to_num(X), X)
    model = fit_clone(model, rows, make_target(model, SIGNAL, 3))
    result = partial_dependence(model, rows, [0], grid_resolution=4)
    matrices = [np.where(np.arange(5) == 0, value, rows) for value in result["grid_values"][0]]
    np.testing.assert_allclose(result["average"], compute_mean_predictions(model, matrices))
    assert result["average"][-1, -1] > result["average"][-1, 0]


@pytest.mark.parametrize("model", POINTWISE)
@pytest.mark.parametrize("column", ["size", "colour", "grade", "is_new"])
def test_partial_dependence_on_a_frame_is_the_mean_prediction(model, column):
    frame = FRAME.fillna({"colour": "none"})
    model = fit_clone(model, frame, make_target(model, FRAME_SIGNAL, 3))
    options = {"categorical_features": ["colour", "grade", "is_new"], "grid_resolution": 3}
    result = partial_dependence(model, frame, [column], **options)
    matrices = [frame.assign(**{column: value}) for value in result["grid_values"][0]]
    np.testing.assert_allclose(result["average"], compute_mean_predictions(model, matrices))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("input_type", ["array", "pandas", "polars"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_permutation_importance_finds_the_informative_column(model, input_type):
    rows = X if input_type == "array" else FRAME.assign(size=X[:, 0])
    # scikit-learn turns any other frame into one NumPy array, which cannot hold dates as well.
    rows = pl.from_pandas(rows.drop(columns="when")) if input_type == "polars" else rows
    y = make_target(model, np.nan_to_num(X[:, 0]), 3)
    result = permutation_importance(fit_clone(model, rows, y), rows, y, n_repeats=2, random_state=0)
    first, *others = result.importances_mean
    assert first > 3 * max(others)
