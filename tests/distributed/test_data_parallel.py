"""Workers that each hold some partitions train the same model as a local fit."""

import operator

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    CustomLoss,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    Metric,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.data.binning import thresholds
from arrayboost.training.gradient_boosting.tuning import cross_validation, tuner
from arrayboost.tree import distributed_builder, histogram_pool
from tests.distributed.helpers import assert_distributed_fit_matches, fit_distributed, run_on_ranks
from tests.helpers import (
    ENSEMBLES,
    assert_same_model,
    make_dataset,
    make_frame,
    make_labels,
    make_target,
)
from tests.integration.test_reproducibility import problems

PARAMS = {"n_estimators": 3, "learning_rate": 0.3, "max_depth": 3, "random_state": 0}


@pytest.mark.parametrize("world_size", [1, 2, 3, 5, 8, 11])
def test_collectives_combine_the_values_of_every_rank(world_size, rng):
    small, large = (
        rng.integers(-9, 9, (world_size, 4)),
        rng.integers(-(2**63), 2**63, (world_size, 65, 97)),
    )
    large >>= np.arange(65)[:, None]
    large[:, -1] = 0

    def function(communicator):
        received = communicator.reduce_scatter(
            [[(communicator.rank, destination)] for destination in range(world_size)], operator.add
        )
        assert sorted(received) == [(source, communicator.rank) for source in range(world_size)]
        assert communicator.allgather(communicator.rank) == list(range(world_size))
        return communicator.allreduce_sum(small[communicator.rank]), communicator.allreduce_sum(
            large[communicator.rank].copy()
        )

    for sums in run_on_ranks(world_size, function):
        np.testing.assert_array_equal(sums[0], small.sum(axis=0))
        np.testing.assert_array_equal(sums[1], large.sum(axis=0))


@settings(max_examples=60)
@given(problems(), st.data())
def test_any_parameters_and_partitioning_match_a_local_fit(problem, data):
    model, X, y, weights_or_qid = problem
    boundaries = sorted(data.draw(st.lists(st.integers(0, len(y)), min_size=1, max_size=4)))
    sizes = np.diff([0, *boundaries]).tolist()
    ranks = data.draw(
        st.lists(st.integers(1, 2), min_size=len(boundaries), max_size=len(boundaries))
    )
    row_arguments = {"sample_weight": weights_or_qid}
    if isinstance(model, GradientBoostingRanker):
        row_arguments = {
            "qid": weights_or_qid
            + 10 * np.searchsorted(boundaries, np.arange(len(y)), side="right")
        }
    try:
        clone(model).fit(X, y, **row_arguments)
    except ValueError as error:
        with pytest.raises(ValueError, match=str(error)[:20]):
            fit_distributed(
                model, X, y, [*sizes, len(y) - boundaries[-1]], [*ranks, 0], **row_arguments
            )
    else:
        assert_distributed_fit_matches(model, X, y, sizes, ranks, **row_arguments)


@pytest.mark.parametrize("model", ENSEMBLES, ids=lambda model: type(model).__name__)
@pytest.mark.usefixtures("vary_split_search")
def test_cuda_workers_match_a_local_fit_when_one_has_no_rows(model, to_cuda):
    X, signal = make_dataset(120, 4, missing=0.1)
    X[:, 1] = np.round(X[:, 1])
    model = clone(model).set_params(n_estimators=2, max_depth=3, categorical_features=[1])
    y, sizes = make_target(model, signal, 3), (30, 0, 50, 40)
    row_arguments = (
        {"qid": np.arange(120) // 10} if isinstance(model, GradientBoostingRanker) else {}
    )
    cuda_model = clone(model).set_params(device="cuda")
    distributed = fit_distributed(cuda_model, X, y, sizes, (0, 2, 1, 0), to_cuda, **row_arguments)
    assert_same_model(model.fit(X, y, **row_arguments), distributed)


def test_cuda_workers_match_a_local_fit_with_quantiles_and_early_stopping(to_cuda):
    X, y = make_dataset(150, 3)
    model = GradientBoostingRegressor(loss="huber", subsample=0.7, n_iter_no_change=2, **PARAMS)
    cuda_model = clone(model).set_params(device="cuda")
    assert_same_model(model.fit(X, y), fit_distributed(cuda_model, X, y, (99, 51), (1, 0), to_cuda))


@pytest.mark.parametrize("model", ENSEMBLES[:-1], ids=lambda model: type(model).__name__)
def test_weighted_frame_with_sampled_thresholds_matches_a_local_fit(model, monkeypatch, rng):
    monkeypatch.setattr(thresholds, "SAMPLE_ROWS", 150)
    frame, signal = make_frame()
    frame.loc[130, "colour"] = "only here"
    weights = rng.lognormal(size=len(frame)) * (rng.random(len(frame)) < 0.8)
    local, distributed = assert_distributed_fit_matches(
        model, frame, make_target(model, signal), sample_weight=weights
    )
    np.testing.assert_array_equal(local.predict(frame), distributed.predict(frame))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_automatic_parameters_match_a_local_fit(n_classes, monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 6)
    monkeypatch.setattr(cross_validation, "MAX_ROWS", 500)
    frame, signal = make_frame()
    model = GradientBoostingClassifier() if n_classes else GradientBoostingRegressor()
    y = make_labels(signal, n_classes) if n_classes else signal
    local, distributed = assert_distributed_fit_matches(
        model.set_params(learning_rate=0.2), frame, y
    )
    assert local.chosen_ == distributed.chosen_


def test_blend_matches_a_local_fit(monkeypatch):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 2)
    monkeypatch.setattr(tuner, "MAX_ITERATIONS", 4)
    X, signal = make_dataset(400)
    model = GradientBoostingClassifier(cv=2)
    local, distributed = assert_distributed_fit_matches(model, X, make_labels(signal, 3))
    assert local.model_.ensemble.n_initial_trees > X.shape[1]
    assert local.cv_score_ == distributed.cv_score_


def test_class_on_one_worker_and_zero_weight_on_another_match_a_local_fit():
    X, signal = make_dataset(500)
    y = np.array(["b", "c"], object)[make_labels(signal)]
    y[-3:], weights = "a", np.where(np.arange(500) == 130, 0, 2)
    model = GradientBoostingClassifier(class_weight="balanced", n_iter_no_change=2, **PARAMS)
    _, distributed = assert_distributed_fit_matches(model, X, y, sample_weight=weights)
    assert distributed.classes_.tolist() == ["a", "b", "c"]


class CubicLoss(CustomLoss):
    def value(self, y, scores):
        return abs(scores - y) ** 3

    def gradient(self, y, scores):
        return 3 * (scores - y) * abs(scores - y)


def compute_last_error(y, predictions, weights):
    return abs(y - predictions)[-1]


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(loss=CubicLoss(), subsample=0.5, **PARAMS),
        GradientBoostingRegressor(loss="quantile", alpha=[0.2, 0.5], **PARAMS),
        GradientBoostingRegressor(loss="normal", n_estimators=2, max_depth=2, cv=2),
        GradientBoostingRegressor(monotonic_cst=[1, 0, 0, 0, -1], **PARAMS),
        GradientBoostingRegressor(interaction_cst="pairwise", max_features=3, **PARAMS),
        GradientBoostingRegressor(scoring="r2", n_iter_no_change=1, **PARAMS),
        GradientBoostingRegressor(
            scoring=Metric(compute_last_error, greater_is_better=False),
            n_iter_no_change=2,
            **PARAMS,
        ),
        GradientBoostingClassifier(scoring="roc_auc", n_iter_no_change=2, **PARAMS),
        GradientBoostingClassifier(loss="exponential", **PARAMS),
        AdaBoostClassifier(n_estimators=6, n_iter_no_change=3, random_state=0),
        AdaBoostRegressor(n_estimators=3, max_depth=6, n_iter_no_change=2, random_state=0),
        RandomForestClassifier(2, class_weight="balanced_subsample", random_state=0),
        DecisionTreeClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.usefixtures("vary_split_search")
def test_losses_constraints_and_metrics_match_a_local_fit(model):
    X, signal = make_dataset(500, missing=0.05)
    assert_distributed_fit_matches(model, X, make_target(model, signal))


def test_multi_output_and_multilabel_with_offsets_match_a_local_fit(rng):
    X, signal = make_dataset(500)
    y, offsets = np.stack([signal, 100 * X[:, 1], 0 * signal], axis=1), rng.normal(size=(500, 3))
    assert_distributed_fit_matches(GradientBoostingRegressor(**PARAMS), X, y)
    assert_distributed_fit_matches(
        GradientBoostingClassifier(n_iter_no_change=2, **PARAMS), X, y > 0, offset=offsets
    )


def test_out_of_bag_predictions_cover_every_row(rng):
    X, y = make_dataset(400, 3)
    model = RandomForestRegressor(30, max_depth=2, oob_score=True, random_state=0)
    local, distributed = assert_distributed_fit_matches(
        model, X, y, sample_weight=rng.integers(0, 3, 400)
    )
    np.testing.assert_array_equal(local.oob_prediction_, distributed.oob_prediction_)
    assert local.oob_score_ == distributed.oob_score_


@pytest.mark.usefixtures("vary_split_search")
def test_batched_histograms_match_a_local_fit(monkeypatch):
    monkeypatch.setattr(histogram_pool, "POOL_BYTES", 300_000)
    monkeypatch.setattr(distributed_builder, "_MAX_SUMS_PER_BATCH", 5000)
    assert_distributed_fit_matches(
        GradientBoostingRegressor(**PARAMS | {"max_depth": 5}), *make_dataset(500, 40)
    )


@pytest.mark.parametrize("n_features", [7, 90])
@pytest.mark.usefixtures("disable_thread_limits", "force_histograms")
def test_deep_tree_on_unbalanced_workers_matches_a_local_fit(n_features):
    X, y = make_dataset(12_000, n_features, missing=0.05)
    X[:, 1::2] = X[:, 1::2] > 1
    X = X[order := np.argsort(y)]
    model = GradientBoostingRegressor(**PARAMS | {"max_depth": 8})
    assert_distributed_fit_matches(model, X, y[order], (9000, 2900), (1, 2))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("force_histograms")
def test_columns_that_are_sparse_on_some_workers_match_a_local_fit(weighted, rng):
    X, y = make_dataset(9000, 48, missing=0.01)
    peer, is_constant = np.arange(9000)[:, None] // 3000, rng.random(X.shape) < 0.97
    X = np.where(is_constant & (np.arange(48) % 4 > peer), peer - 1.0, X)
    weights = rng.lognormal(0, 3, 9000) if weighted else None
    model = GradientBoostingRegressor(min_samples_leaf=5, **PARAMS | {"max_depth": 5})
    assert_distributed_fit_matches(model, X, y, (3000, 3000), (1, 2), sample_weight=weights)


def test_partitions_with_different_dtypes_match_a_local_fit_or_raise(rng):
    """As in files, an all-missing column is float, and only wide integers stay integers."""
    ids = np.concatenate([rng.integers(0, 9, 40), 2**60 + rng.integers(0, 9, 40)])
    frame = pd.DataFrame({"id": pd.array(ids, "Int64"), "text": [None] * 40 + ["a", "b"] * 20})
    frame.loc[::7, "id"] = None
    parts, y = [frame[:40].assign(text=np.nan), frame[40:]], (ids % 9 + np.arange(80) % 2) * 1.0
    model = GradientBoostingRegressor(**PARAMS)
    assert_same_model(
        clone(model).fit(frame, y), fit_distributed(model, parts, y, (40, 40), (0, 1))
    )
    parts[0]["text"] = 1.5
    expected = clone(model).fit(pd.concat(parts), y)
    assert_same_model(expected, fit_distributed(model, parts, y, (40, 40), (0, 1)))
    parts[0]["text"] = pd.Timestamp("2020-01-01")
    with pytest.raises(ValueError, match=r"Column 'text' holds 'a'.*datetime"):
        fit_distributed(model, parts, y, (40, 40), (0, 1))


@pytest.mark.parametrize("ranks", [(0, 0), (0, 1)])
def test_query_that_spans_partitions_raises(ranks):
    X, signal = make_dataset(60)
    arguments = GradientBoostingRanker(**PARAMS), X, make_labels(signal), (25, 35), ranks
    with pytest.raises(ValueError, match=r"such as 2, are split across partitions.*shuffle"):
        fit_distributed(*arguments, qid=np.arange(60) // 10)
    with pytest.raises(ValueError, match="Pass qid"):
        fit_distributed(*arguments)
