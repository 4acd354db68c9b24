"""The compiled growth loop gives the reference backend's model."""

import numpy as np
import pytest
from sklearn.base import clone

from tests.backends.cpu.cases import BOOSTER


@pytest.mark.parametrize(("n_leaves", "depth"), [(2, None), (11, None), (40, None), (40, 6)])
def test_best_first_growth_with_tied_gains_matches_reference(
    assert_matches_reference, n_leaves, depth
):
    X = (np.arange(512)[:, None] >> np.arange(9) & 1) * 1.0
    y = X @ [64, 32, 16, 8, 4, 2, 1, 0, 0] + 40 * X[:, 0] * X[:, 8]
    params = {"max_leaf_nodes": n_leaves, "max_depth": depth, "l2_regularization": 0}
    assert_matches_reference(clone(BOOSTER).set_params(**params, categorical_features=[1]), X, y)
