"""The ranker implements LambdaMART and reports NDCG."""

import numpy as np
import pytest
from sklearn.metrics import ndcg_score

from arrayboost import GradientBoostingRanker
from arrayboost.objectives import ranking
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_labels

MODEL = GradientBoostingRanker(n_estimators=20, max_depth=4)


@pytest.fixture
def data(rng):
    X, signal = make_dataset(2000)
    return X, make_labels(signal, 4), rng.integers(0, 40, 2000)


def test_held_out_queries_have_high_ndcg(data):
    X, y, qid = data
    model = fit_clone(MODEL, X[qid < 30], y[qid < 30], qid[qid < 30])
    assert model.score(X[qid >= 30], y[qid >= 30], qid[qid >= 30]) > 0.85


def test_model_is_independent_of_row_order_and_query_labels(data, rng):
    X, y, qid = data
    order, names = rng.permutation(2000), np.array([f"q{k}" for k in range(40)], object)
    assert_same_model(
        fit_clone(MODEL, *data), fit_clone(MODEL, X[order], y[order], names[qid[order]])
    )


def test_model_is_independent_of_query_block_size(data, monkeypatch):
    expected = fit_clone(MODEL, *data)
    monkeypatch.setattr(ranking, "_SCRATCH_ELEMENTS_PER_ROW", 10_000)
    assert_same_model(expected, fit_clone(MODEL, *data))


def test_score_matches_scikit_learn_ndcg_with_ties(data):
    X, y, qid = data
    model = fit_clone(MODEL, *data, n_estimators=1, max_depth=2, ndcg_at=5)
    queries = [qid == k for k in range(40)]
    expected = [ndcg_score([2 ** y[rows] - 1], [model.predict(X[rows])], k=5) for rows in queries]
    assert model.score(*data) == pytest.approx(np.mean(expected))


def test_train_score_is_one_minus_ndcg(data):
    model = fit_clone(MODEL, *data, max_depth=8, learning_rate=0.02)
    assert 1 - model.train_score_[-1] == pytest.approx(model.score(*data), abs=1e-3)


def test_leaf_values_match_lambdamart_newton_steps(rng, monkeypatch):
    """With a leaf for each row, a leaf value is the ratio of its gradient and hessian."""
    monkeypatch.setattr(ranking, "MIN_TRUNCATION_LEVEL", 99)
    X, y = np.arange(8.0)[:, None], rng.permutation(8) / 2
    model = fit_clone(MODEL, X, y, n_estimators=2, max_depth=None, l2_regularization=1e-9)
    first, second = model.staged_predict(X)
    assert len(set(first)) == 8
    gains, discounts = 2**y - 1, 1 / np.log2(np.argsort(np.argsort(-first)) + 2)
    ndcg_deltas = (gains[:, None] - gains) * np.abs(discounts[:, None] - discounts)
    ndcg_deltas /= 0.01 + np.abs(first[:, None] - first)
    probabilities = 1 / (1 + np.exp(np.sign(ndcg_deltas) * (first[:, None] - first)))
    newton_steps = (ndcg_deltas * probabilities).sum(1) / (
        np.abs(ndcg_deltas) * probabilities * (1 - probabilities)
    ).sum(1)
    np.testing.assert_allclose(second - first, 0.1 * newton_steps, rtol=1e-5)


def test_query_with_zero_weight_is_dropped(data):
    qid = data[2]
    weighted = GradientBoostingRanker(**MODEL.get_params()).fit(*data, query_weight=qid % 2)
    assert_same_model(weighted, fit_clone(MODEL, *(array[qid % 2 > 0] for array in data)))
    with pytest.raises(ValueError, match="same for all the rows"):
        weighted.fit(*data, query_weight=np.arange(2000) % 2)


def test_invalid_grades_or_queries_raise(data):
    X, y, qid = data
    with pytest.raises(ValueError, match="negative grades"):
        fit_clone(MODEL, X, y - 1, qid)
    with pytest.raises(ValueError, match="qid has missing"):
        fit_clone(MODEL, X, y, np.where(qid == 3, np.nan, qid))
    with pytest.raises(ValueError, match="too few queries"):
        fit_clone(MODEL, X, y, n_iter_no_change=3)
    assert np.isfinite(fit_clone(MODEL, X, y * 1000, qid).predict(X)).all()
