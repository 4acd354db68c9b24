"""`min_child_weight`, `l1_regularization` and `colsample_bytree` act as in XGBoost."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_regressor

import arrayboost
from arrayboost import (
    CustomLoss,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from arrayboost.backends.common.node_format import get_feature
from arrayboost.tree import histogram_pool
from arrayboost.tree.column_sampling import create_column_sampler, sample_columns
from tests.backends.cuda.loop_checks import assert_loop_matches_cpu, check_hazards
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import (
    assert_same_model,
    fit_clone,
    make_dataset,
    make_frame,
    make_labels,
    predict_scores,
)

xgboost = pytest.importorskip("xgboost")

PARAMS = {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 3, "random_state": 0}
ALL_THREE = {"min_child_weight": 2.0, "l1_regularization": 1.5, "colsample_bytree": 0.6}


def make_discrete_dataset(n_features=5):
    """Each value has its own bin in both libraries, so they consider the same splits."""
    X, signal = make_dataset(400, n_features)
    return np.clip(np.round(2 * X), -4, 4), signal


def fit_xgboost(objective, X, y, weights=None, **parameters):
    parameters.setdefault("reg_alpha", parameters.pop("l1_regularization", 0.0))
    defaults = {"eta": 0.5, "max_depth": 3, "min_child_weight": 0, "nthread": 1}
    matrix = xgboost.DMatrix(X, y, weight=weights)
    return xgboost.train({"objective": objective} | defaults | parameters, matrix, 3)


def list_tree_columns(model):
    ensemble = model.model_.ensemble
    trees = np.split(ensemble.trees.nodes, ensemble.trees.offsets[1:-1])
    feature_to_column = ensemble.bin_mapper.feature_to_column
    return [set(feature_to_column[get_feature(nodes[nodes != 0])].tolist()) for nodes in trees]


@pytest.mark.parametrize(
    "parameters",
    [
        {"min_child_weight": 12.3},
        {"min_child_weight": 1000.0},
        {"l1_regularization": 6.0},
        {"l1_regularization": 1000.0},
        {"min_child_weight": 7.1, "l1_regularization": 2.0},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "case", ["squared error", "integer weights", "real weights", "two classes", "two outputs"]
)
def test_predictions_equal_xgboost(case, parameters, rng):
    X, y = make_discrete_dataset()
    model, objective = GradientBoostingRegressor(**PARAMS), "reg:squarederror"
    weights = {
        "integer weights": rng.integers(1, 4, len(y)),
        "real weights": rng.uniform(0.5, 3, len(y)),
    }.get(case)
    if case == "two classes":
        model, objective = GradientBoostingClassifier(**PARAMS), "binary:logistic"
        y = make_labels(y)
    if case == "two outputs":
        model.set_params(multi_strategy="one_output_per_tree")
        y = np.column_stack([y, 3 * X[:, 1] + y])
    actual = predict_scores(fit_clone(model, X, y, weights, **parameters), X)
    booster = fit_xgboost(objective, X, y, weights, **parameters)
    expected = booster.inplace_predict(X, predict_type="margin")
    np.testing.assert_allclose(actual, expected, atol=2e-5)
    assert not np.allclose(actual, predict_scores(fit_clone(model, X, y, weights), X), atol=1e-2)


def test_penalties_of_poisson_loss_do_not_follow_the_scale_of_y():
    X, signal = make_discrete_dataset()
    y, parameters = 40 * np.exp(signal / 3), {"min_child_weight": 1500, "l1_regularization": 300}
    model = GradientBoostingRegressor(loss="poisson", l2_regularization=0, **PARAMS | parameters)
    expected = fit_xgboost("count:poisson", X, y, reg_lambda=0, **parameters).inplace_predict(X)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, rtol=1e-4)


@pytest.mark.parametrize(("min_child_weight", "is_split"), [(25.0, True), (28.0, False)])
def test_multiclass_min_child_weight_has_the_units_of_xgboost(min_child_weight, is_split):
    """A child's 60 rows weigh 60 * 2p(1 - p) = 26.7."""
    X, y = np.repeat([0.0, 1.0], 60)[:, None], np.repeat([0, 1, 2, 0, 1, 2], [21, 19, 20] * 2)
    y[60:62] = 1
    model = GradientBoostingClassifier(**PARAMS, min_child_weight=min_child_weight).fit(X, y)
    booster = fit_xgboost("multi:softprob", X, y, num_class=3, min_child_weight=min_child_weight)
    assert bool(list_tree_columns(model)[0]) == ("f0" in booster.get_dump()[0]) == is_split


def test_gains_include_the_l1_penalty():
    X, y = make_discrete_dataset()
    model = GradientBoostingRegressor(**PARAMS, l1_regularization=6.0).fit(X, y)
    gains = fit_xgboost("reg:squarederror", X, y, reg_alpha=6.0).get_score(
        importance_type="total_gain"
    )
    expected = np.array([gains.get(f"f{column}", 0.0) for column in range(X.shape[1])])
    np.testing.assert_allclose(model.feature_importances_, expected / expected.sum(), atol=1e-5)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_robust_losses_limit_the_weight_and_reject_l1(loss):
    X, y = make_dataset()
    model = GradientBoostingRegressor(loss=loss, **PARAMS)
    limited = fit_clone(model, X, y, min_child_weight=40)
    assert_same_model(limited, fit_clone(model, X, y, min_samples_leaf=40))
    with pytest.raises(ValueError, match=r"l1_regularization is 1\.0, but it must be 0"):
        fit_clone(model, X, y, l1_regularization=1)


def test_custom_loss_without_hessian_rejects_l1():
    class SquaredError(CustomLoss):
        def value(self, y, scores):
            return (scores - y) ** 2 / 2

        def gradient(self, y, scores):
            return scores - y

    model = GradientBoostingRegressor(loss=SquaredError(), l1_regularization=1, **PARAMS)
    with pytest.raises(ValueError, match="custom loss with no hessian"):
        model.fit(*make_dataset())


@pytest.mark.parametrize("fraction", [0.01, 0.35, 0.7])
def test_each_tree_uses_as_many_columns_as_in_xgboost(fraction, rng):
    X = rng.normal(size=(400, 10))
    y, parameters = X.sum(axis=1), {"max_depth": 7, "colsample_bytree": fraction}
    columns = list_tree_columns(GradientBoostingRegressor(**PARAMS | parameters).fit(X, y))
    splits = (
        fit_xgboost("reg:squarederror", X, y, **parameters)
        .trees_to_dataframe()
        .dropna(subset="Split")
    )
    assert list(map(len, columns)) == splits.groupby("Tree")["Feature"].nunique().tolist()
    assert columns[0] != columns[1] or columns[0] != columns[2]


def test_tree_equals_that_of_xgboost_on_the_sampled_columns():
    X, y = make_discrete_dataset(n_features=8)
    model = GradientBoostingRegressor(**PARAMS | {"n_estimators": 1}, colsample_bytree=0.5)
    (columns,) = map(sorted, list_tree_columns(model.fit(X, y)))
    booster = fit_xgboost("reg:squarederror", X[:, columns], y)[:1]
    np.testing.assert_allclose(model.predict(X), booster.inplace_predict(X[:, columns]), atol=1e-5)


def test_every_set_of_columns_is_equally_likely():
    sampler = create_column_sampler(np.array([0, 1, 1, 2, 4, 5, 6, 0]), 0.5)
    masks = np.array([sample_columns(sampler, seed) for seed in range(2000)])
    assert (masks[:, [0, 1]] == masks[:, [7, 2]]).all()
    _, counts = np.unique(masks, axis=0, return_counts=True)
    assert len(counts) == 20
    assert 65 < counts.min() <= counts.max() < 135


def test_sampling_counts_input_columns_and_obeys_interaction_constraints():
    frame, y = make_frame()
    model = GradientBoostingRegressor(**PARAMS | {"n_estimators": 12}, colsample_bytree=0.3)
    assert max(map(len, list_tree_columns(model.fit(frame, y)))) == 2
    model.set_params(interaction_cst="no_interactions", max_features=0.5)
    columns = list_tree_columns(model.fit(frame, y))
    assert max(map(len, columns)) == 1 < len(set.union(*columns))


def make_mixed_dataset(n_rows=500):
    """Return columns that the CPU stores alone, packed and sparsely."""
    rng = np.random.default_rng(0)
    X, signal = make_dataset(n_rows, 40, missing=0.02)
    flags = rng.random((n_rows, 40)) < np.repeat([0.5, 0.02], 20)
    return np.hstack([flags, X]), signal + flags @ rng.normal(size=40)


MODELS = {
    "depthwise": GradientBoostingRegressor(),
    "best-first": GradientBoostingRegressor(max_leaf_nodes=5, max_features=0.5),
    "constrained": GradientBoostingRegressor(
        monotonic_cst=[1, -1] * 40, interaction_cst="pairwise"
    ),
    "classes": GradientBoostingClassifier(subsample=0.8),
    "vector leaves": GradientBoostingClassifier(multi_strategy="multi_output_tree"),
}


def create_model(model, **parameters):
    return clone(model).set_params(**PARAMS | ALL_THREE | {"n_estimators": 2} | parameters)


@pytest.mark.parametrize("name", MODELS)
def test_backends_and_workers_agree(name, to_reference, to_cuda):
    model, (X, y) = create_model(MODELS[name], max_bins=15), make_mixed_dataset()
    y = y if is_regressor(model) else make_labels(y, 3)
    expected, _ = assert_distributed_fit_matches(model, X, y)
    for to_backend in (to_reference, to_cuda):
        assert_same_model(fit_clone(model, to_backend(X), to_backend(y)), expected)


@pytest.mark.usefixtures("vary_split_search")
def test_every_search_agrees_on_categories_when_the_pool_holds_one_block(monkeypatch):
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", 1)
    X, y = make_mixed_dataset(200)
    frame = pd.DataFrame(X).add_prefix("x")
    for column in (0, 75):
        frame[f"x{column}"] = pd.Categorical((make_labels(y + X[:, 1], 6) * 5 + column) % 6)
    model = create_model(MODELS["depthwise"], max_bins=7, max_depth=2, colsample_bytree=0.8)
    assert_loop_matches_cpu(model, ["sample_columns"], frame, y)


def test_sparse_input_and_threads_give_the_same_model(disable_thread_limits):
    X, y = make_mixed_dataset(2500)
    X[:, 40:] *= np.abs(X[:, 40:]) > 2
    model = create_model(MODELS["depthwise"], n_jobs=1)
    expected = fit_clone(model, X, y)
    assert_same_model(fit_clone(model, X, y, n_jobs=2), expected)
    assert_same_model(fit_clone(model, sparse.csr_array(X), y), expected)


@pytest.mark.parametrize("case", ["two outputs", "exponential", "ranking"])
def test_device_loop_applies_the_parameters(case):
    X, y = make_dataset(120, 4)
    model, *arguments = {
        "two outputs": (GradientBoostingRegressor(), np.column_stack([y, 9 * X[:, 1]])),
        "exponential": (GradientBoostingClassifier(loss="exponential"), make_labels(y)),
        "ranking": (GradientBoostingRanker(), make_labels(y, 3), np.arange(120) // 10),
    }[case]
    model = create_model(model, max_bins=7, l1_regularization=0.3, min_child_weight=0.5)
    fitted = assert_loop_matches_cpu(model, ["sample_columns"], X, *arguments)
    assert 0 < max(map(len, list_tree_columns(fitted))) <= 2


def test_sampling_kernels_have_no_hazards():
    X, y = make_dataset(40, 300)
    model = create_model(MODELS["depthwise"], max_bins=3, max_depth=1, colsample_bytree=0.02)
    with check_hazards():
        assert_loop_matches_cpu(model, ["sample_columns", "pack_feature_blocks"], X, y)


def test_warm_start_of_a_loaded_model_equals_one_fit(tmp_path):
    model, (X, y) = create_model(MODELS["depthwise"]), make_dataset()
    fit_clone(model, X, y).save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model").set_params(warm_start=True, n_estimators=4)
    assert_same_model(loaded.fit(X, y), fit_clone(model, X, y, n_estimators=4))
