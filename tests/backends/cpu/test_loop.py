"""The compiled boosting loop gives the model of the Python loop, which is its specification."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.backends.cpu import backend
from arrayboost.backends.cpu.loop import booster, tree_growth
from tests.helpers import assert_same_model, make_dataset, make_frame, make_labels

PARAMS = {"n_estimators": 7, "learning_rate": 0.3, "max_depth": 4, "random_state": 0}
REGRESSOR, CLASSIFIER = GradientBoostingRegressor(**PARAMS), GradientBoostingClassifier(**PARAMS)


@pytest.fixture
def assert_loops_match(monkeypatch, disable_thread_limits):
    """Returns the compiled loop's boosters, after it has asserted that there are some."""
    monkeypatch.setattr(booster, "_MAX_BATCH_ITERATIONS", 3)

    def assert_same_fit(model, *arguments, **options):
        boosters = []

        def record_booster(plan):
            boosters.append(booster.CpuBooster(plan))
            return boosters[-1]

        with monkeypatch.context() as patch:
            patch.setattr(backend, "CpuBooster", record_booster)
            actual = clone(model).set_params(n_jobs=3).fit(*arguments, **options)
            patch.setattr(backend, "is_supported_plan", lambda plan: False)
            expected = clone(model).set_params(n_jobs=1).fit(*arguments, **options)
        assert boosters
        assert_same_model(actual, expected)
        assert getattr(actual, "cv_score_", None) == getattr(expected, "cv_score_", None)
        return boosters

    return assert_same_fit


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.6, "max_features": 0.5},
        {"max_depth": None, "max_leaf_nodes": 9, "l1_regularization": 2.0},
        {"max_depth": 9},
        {"interaction_cst": [[0, 1], [2, 3, 4]]},
    ],
)
def test_tree_parameters(assert_loops_match, params):
    assert_loops_match(clone(REGRESSOR).set_params(**params), *make_dataset(4500, missing=0.1))


@pytest.mark.parametrize("offset", [0, 0.5], ids=["frequency", "real"])
def test_sample_weights(assert_loops_match, rng, offset):
    X, y = make_dataset(4500)
    assert_loops_match(REGRESSOR, X, y, rng.integers(1, 4, len(y)) + offset)


@pytest.mark.parametrize("multi_strategy", ["one_output_per_tree", "multi_output_tree"])
def test_softmax_with_categories_and_early_stopping(assert_loops_match, multi_strategy):
    frame, signal = make_frame(3000)
    y = make_labels(signal, 5)
    model = clone(CLASSIFIER).set_params(
        multi_strategy=multi_strategy, n_iter_no_change=2, max_bins=63
    )
    (used,) = assert_loops_match(model, frame[:2500], y[:2500], X_val=frame[2500:], y_val=y[2500:])
    assert used.plan.trees.dispersion_rows is not None
    assert len(used.plan.validation_sets) == 1


def test_a_metric_is_evaluated_outside_the_booster(assert_loops_match):
    X, y = make_dataset()
    model = clone(REGRESSOR).set_params(scoring="r2")
    (used,) = assert_loops_match(model, X[:200], y[:200], eval_set=[(X[200:], y[200:])])
    assert not used.plan.validation_sets


def test_cross_validation_splits_share_a_builder(assert_loops_match):
    boosters = assert_loops_match(clone(REGRESSOR).set_params(cv=3), *make_dataset())
    assert len({id(each.builder) for each in boosters}) < len(boosters)


def test_sparse_input(assert_loops_match):
    X = sparse.random_array((3000, 200), density=0.02, format="csr", rng=0)
    assert_loops_match(REGRESSOR, X, X @ np.arange(200.0))


@pytest.mark.parametrize("min_elements_to_narrow", [0, 2**30])
def test_precision_changes_within_a_batch(assert_loops_match, monkeypatch, min_elements_to_narrow):
    """The outlier needs wide integers and a larger loss exponent until a tree has fitted it."""
    X, y = make_dataset(4500)
    X[0, 0], y[0] = 100, 1e5
    X[1:, 0] = 0
    dtypes, replace_buffer = [], tree_growth.TreeGrowth.replace_gradient_buffer

    def record_dtype(growth):
        replace_buffer(growth)
        dtypes.append(growth.builder.quantized_gradients.dtype)

    monkeypatch.setattr(tree_growth.TreeGrowth, "replace_gradient_buffer", record_dtype)
    monkeypatch.setattr(tree_growth, "_MIN_ELEMENTS_TO_NARROW", min_elements_to_narrow)
    assert_loops_match(clone(REGRESSOR).set_params(learning_rate=1, l2_regularization=0), X, y)
    assert dtypes == [np.int16, np.int32, *[np.int16] * (min_elements_to_narrow == 0)]
