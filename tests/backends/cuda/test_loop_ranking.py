"""LambdaRank runs in the device loop, and equals the CPU's bit for bit."""

import numpy as np
import pytest

from arrayboost import GradientBoostingRanker
from arrayboost.backends.cuda import launch_config
from tests.backends.cuda.loop_checks import assert_loop_matches_cpu, check_hazards
from tests.helpers import assert_same_model, make_dataset, make_labels

PARAMS = {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 2, "random_state": 0, "n_jobs": 1}
QUERY_SIZES = [1, 2, 31, 32, 33, 1, 7, 64, 65, 150, 14]
X, SIGNAL = make_dataset(sum(QUERY_SIZES), 2, missing=0.05)
GRADES = make_labels(SIGNAL, 4)
QID = np.random.default_rng(0).permutation(np.repeat(np.arange(len(QUERY_SIZES)), QUERY_SIZES))
VALIDATION = {"X_val": X[::2], "y_val": GRADES[::2], "qid_val": QID[::2]}


def assert_ranker_matches_cpu(params, y=GRADES, **fit_options):
    model, options = GradientBoostingRanker(**PARAMS | params), {"qid": QID} | fit_options
    return assert_loop_matches_cpu(model, ["sum_pair_tiles"], X, y, **options)


@pytest.mark.parametrize(
    ("params", "fit_options"),
    [
        ({}, {}),
        ({"ndcg_at": 1}, {"query_weight": QID % 3}),
        ({"ndcg_at": 40}, {"query_weight": 0.3 + QID / 7, **VALIDATION}),
        ({"ndcg_at": 10**6}, {}),
        ({"subsample": 0.6}, {"query_weight": 0.3 + QID / 7, **VALIDATION}),
        ({"learning_rate": 1000.0}, {"y": GRADES * 500.0}),
        ({}, {"y": np.zeros(len(X))}),
        ({}, {"qid": np.arange(len(X))}),
    ],
)
def test_ranker_matches_cpu(params, fit_options):
    assert_ranker_matches_cpu(params, **fit_options)


def test_one_query_of_several_sort_chunks_matches_cpu():
    X_large, signal = make_dataset(2500, 2)
    model = GradientBoostingRanker(**PARAMS | {"n_estimators": 2})
    assert_loop_matches_cpu(model, ["scatter_by_digit"], X_large, make_labels(signal, 3))


def test_early_stopping_in_a_later_batch_and_warm_start_match_cpu(monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_BATCH_ITERATIONS", 2)
    model = assert_ranker_matches_cpu({"n_estimators": 30, "n_iter_no_change": 2})
    assert 2 < len(model.curves_["validation"]) < 30
    models = [GradientBoostingRanker(**PARAMS, device=device) for device in ("cuda", "cpu")]
    for model in models:
        model.set_params(n_estimators=1, warm_start=True).fit(X, GRADES, QID, **VALIDATION)
        model.set_params(n_estimators=3).fit(X, GRADES, QID, **VALIDATION)
    assert_same_model(*models)


def test_counted_and_sorted_queries_together_have_no_hazards(monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_ROWS_RANKED_BY_COUNTING", 64)
    with check_hazards():
        assert_ranker_matches_cpu({"n_estimators": 2, "ndcg_at": 40}, **VALIDATION)
