"""Default fits start from an additive model where trials prefer it, and it acts as any trees do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.metrics import mean_squared_error
from threadpoolctl import threadpool_info, threadpool_limits

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.backends.host import solve_positive_definite
from arrayboost.training.gradient_boosting.additive.products import multiply_matrices
from arrayboost.training.gradient_boosting.tuning import cross_validation, tuner
from tests.helpers import assert_same_model, make_labels, predict_scores


def make_linear(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 8))
    return X, X @ np.linspace(0.5, 1.2, 8) + rng.normal(size=row_count)


def make_table(row_count, seed=0):
    """Return a frame with every kind of term, and unseen values if `seed` is not 0."""
    X, signal = make_linear(row_count, seed)
    indices = np.arange(row_count)
    frame = pd.DataFrame(X).add_prefix("x")
    frame["kind"] = np.array(["a", "b", "c", None, "new"])[indices % (5 if seed else 4)]
    frame["shop"] = (indices % 13).astype(str)
    frame["flag"] = np.where(indices % 3 == 0, np.nan, 1.0)
    frame.loc[indices % 7 == 0, "x1" if seed else "x0"] = np.nan
    return frame, signal + indices % 4 + (indices % 3 == 0)


def count_initial_trees(model):
    return model.model_.ensemble.n_initial_trees


X, Y = make_linear(200)


@pytest.fixture(scope="module", params=["regression", "vector leaves", "one_output_per_tree"])
def fitted(request):
    frame, y = make_table(300)
    model = GradientBoostingRegressor()
    if request.param != "regression":
        strategy = "auto" if request.param == "vector leaves" else request.param
        model, y = GradientBoostingClassifier(multi_strategy=strategy), make_labels(y, 3)
    model.fit(frame, y)
    assert count_initial_trees(model) > 0
    return model, frame, y


def test_solver_agrees_with_lapack_and_ignores_an_empty_row(rng):
    factor = rng.normal(size=(30, 20)) * (np.arange(20) != 4)
    matrix, right_side = factor.T @ factor, factor.T @ rng.normal(size=30)
    expected = np.linalg.lstsq(matrix, right_side)[0]
    np.testing.assert_allclose(solve_positive_definite(matrix, right_side), expected, atol=1e-9)


def test_linear_signal_has_a_lower_error_than_from_a_constant():
    X_test, y_test = make_linear(2000, seed=1)
    models = [GradientBoostingRegressor(init=init).fit(X, Y) for init in (None, "constant")]
    additive, constant = (mean_squared_error(y_test, model.predict(X_test)) for model in models)
    assert additive < 1.3 < 1.8 < constant
    assert f"a blend of {count_initial_trees(models[0])} initial trees" in str(models[0].describe())
    importances = models[0].feature_importances_
    assert importances[-2:].sum() > 2 * importances[:2].sum()


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 1},
        {"min_samples_leaf": 30},
        {"monotonic_cst": [-1] * 8},
        {"l2_regularization": 1e6},
        {"learning_rate": 0.3},
        {"loss": "absolute_error"},
    ],
    ids=str,
)
def test_given_limits_prevent_the_additive_model(params):
    assert count_initial_trees(GradientBoostingRegressor(**params).fit(X, Y)) == 0


def test_extreme_values_do_not_hide_the_trend():
    extreme = np.where(np.arange(200)[:, None] % 50 == np.arange(8), 1.7e308, X)
    X_test, y_test = make_linear(2000, seed=1)
    model = GradientBoostingRegressor().fit(extreme, Y)
    assert mean_squared_error(y_test, model.predict(X_test)) < 2


@pytest.fixture
def short_fits(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    monkeypatch.setattr(tuner, "MAX_ITERATIONS", 4)


def test_backends_agree(to_device_backend, short_fits):
    model, y = GradientBoostingClassifier(cv=2), make_labels(Y)
    weights = 0.5 + np.arange(200) % 3
    expected = clone(model).fit(X[:, 4:], y, weights)
    assert count_initial_trees(expected) > 4, "expected boosted trees beside the 4 additive ones"
    assert_same_model(model.fit(to_device_backend(X[:, 4:].copy()), y, weights), expected)


def test_sparse_input_gives_the_model_of_dense_input():
    dense, model = np.maximum(X, 0), GradientBoostingRegressor()
    expected = clone(model).fit(dense, Y)
    assert count_initial_trees(expected) > 0
    assert_same_model(model.fit(csr_matrix(dense), Y), expected)


def test_validation_rows_choose_the_model_and_are_scored_with_it():
    X_val, y_val = make_linear(100, seed=1)
    model = GradientBoostingRegressor().fit(X, Y, X_val=X_val, y_val=y_val)
    assert count_initial_trees(model) > 0
    for rows, y, scores in ((X, Y, model.train_score_), (X_val, y_val, model.validation_score_)):
        assert scores[-1] == pytest.approx(mean_squared_error(y, model.predict(rows)))


def test_iterations_exclude_the_initial_trees(fitted):
    model, frame, _ = fitted
    method = getattr(model, "staged_decision_function", model.staged_predict)
    stages, count = [np.array(stage) for stage in method(frame)], model.n_estimators_
    assert len(stages) == len(model.estimators_) == model.apply(frame).shape[1] == count
    np.testing.assert_array_equal(stages[-1], predict_scores(model, frame))
    np.testing.assert_array_equal(stages[2], predict_scores(model.truncate(3), frame))
    nodes = model.trees_to_dataframe()
    assert nodes["tree"].min() == -count_initial_trees(model)
    assert sorted(set(nodes["iteration"])) == [*range(-1, count)]


def test_saved_explained_and_exported_models_predict_the_same(fitted, tmp_path):
    model, (frame, _) = fitted[0], make_table(100, seed=1)
    expected = predict_scores(model, frame)
    model.save(tmp_path / "model")
    for actual in (arrayboost.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert actual.n_estimators_ == model.n_estimators_
        np.testing.assert_array_equal(predict_scores(actual, frame), expected)
    np.testing.assert_allclose(model.shap_values(frame).sum(axis=-1), expected, atol=1e-8)
    gtil = pytest.importorskip("treelite").gtil
    actual = gtil.predict(model.to_treelite(), model.encode_for_treelite(frame), pred_margin=True)
    np.testing.assert_allclose(actual.squeeze(), expected, atol=1e-8)


def test_onnx_export_predicts_the_same(fitted):
    helpers = pytest.importorskip("tests.io.onnx.helpers")
    helpers.assert_onnx_agrees(fitted[0], make_table(100, seed=1)[0], rtol=1e-12)


def test_checkpoint_resumes_to_the_same_model(fitted):
    model, frame, y = fitted
    checkpoints = []

    def store_checkpoint(fit):
        checkpoints.append(fit.model())
        return True

    clone(model).fit(frame, y, callbacks=[store_checkpoint])
    resumed = checkpoints[0].set_params(warm_start=True).fit(frame, y)
    np.testing.assert_array_equal(predict_scores(resumed, frame), predict_scores(model, frame))


def test_matrix_products_use_one_thread_and_restore_the_limit():
    class Operand:
        def __matmul__(self, other):
            return list_blas_limits()

    def list_blas_limits():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        assert multiply_matrices(Operand(), None) == {1}
        assert list_blas_limits() == {2}
