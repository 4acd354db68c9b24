"""skops, MLflow's default serializer, restores a model whose types are listed as trusted."""

import numpy as np
import pytest
import skops.io

from tests.helpers import ENSEMBLES, fit_clone, make_target, predict_scores
from tests.mixed_models import fit_mixed_model


@pytest.mark.parametrize("estimator", ENSEMBLES)
def test_round_trip_keeps_predictions(estimator):
    regressor, X = fit_mixed_model("ordered and parsed")
    model = fit_clone(estimator, X, make_target(estimator, regressor.predict(X)), n_estimators=2)
    expected, data = predict_scores(model, X), skops.io.dumps(model)
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    np.testing.assert_array_equal(predict_scores(loaded, X), expected)
