"""`eval_set`, a list for `scoring`, and `evals_result_`."""

import pickle
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import Ridge

import arrayboost
from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    Metric,
    plot,
)
from arrayboost.objectives.scoring import compute_ndcg
from tests.helpers import assert_same_model, make_dataset, make_labels

PARAMS = {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 2, "random_state": 0, "n_jobs": 1}
CLASSIFIER, REGRESSOR = GradientBoostingClassifier(**PARAMS), GradientBoostingRegressor(**PARAMS)
X, SIGNAL = make_dataset(300)
LABELS, COUNTS, WEIGHTS = SIGNAL > 0.5, np.exp(SIGNAL / 2), 0.1 + X[:, 3] ** 2
TRAIN, TEST = slice(200), slice(200, None)


def fit_with_sets(model, y, fit_options=None, **params):
    eval_set = [(X[TRAIN], y[TRAIN]), (X[TEST], y[TEST])]
    model = clone(model).set_params(**params)
    return model.fit(X[TRAIN], y[TRAIN], eval_set=eval_set, **fit_options or {})


def compute_expected_scores(model, y, names, weights=None):
    """Return the scores on the test rows, for those scorers that scikit-learn can compute."""
    scores, options = {}, {} if weights is None else {"sample_weight": weights}
    for name in names:
        try:
            scores[name] = metrics.get_scorer(name)(model, X[TEST], y[TEST], **options)
        except (AttributeError, TypeError, ValueError):
            continue
    return scores


def get_last_scores(model):
    return {name: scores[-1] for name, scores in model.evals_result_["validation_1"].items()}


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (CLASSIFIER, LABELS, WEIGHTS[TEST]),
        (clone(CLASSIFIER).set_params(class_weight="balanced"), LABELS + 1, None),
        (CLASSIFIER, np.array(["a", "b", "c"])[make_labels(SIGNAL, 3)], np.arange(100) % 3),
        (CLASSIFIER, X[:, :3] > 0.3, None),
        (clone(REGRESSOR).set_params(loss="poisson"), COUNTS, WEIGHTS[TEST]),
        (REGRESSOR, X[:, :2], None),
        (AdaBoostClassifier(**PARAMS), make_labels(SIGNAL, 3), None),
        (AdaBoostRegressor(**PARAMS), COUNTS, None),
    ],
)
def test_every_suitable_scorer_name_matches_scikit_learn(model, y, weights):
    is_regression = y.dtype.kind == "f"
    names = [
        name
        for name in metrics.get_scorer_names()
        if metrics.get_scorer(name)._score_func.__module__.endswith("regression") == is_regression
    ]
    if y.ndim == 2 and not is_regression:
        names.remove("neg_log_loss")  # scikit-learn reads the labels as one-hot classes.
    with warnings.catch_warnings(action="ignore"):
        model = clone(model).set_params(n_estimators=2).fit(X[TRAIN], y[TRAIN])
        expected = compute_expected_scores(model, y, names, weights)
        model.set_params(scoring=[*expected])
        model.fit(X[TRAIN], y[TRAIN], eval_set=(X[TEST], y[TEST]), sample_weight_eval_set=[weights])
    actual = {name: scores[-1] for name, scores in model.evals_result_["validation_0"].items()}
    assert len(expected) >= 7
    assert actual == pytest.approx(expected, rel=1e-7)


def test_each_set_and_metric_is_recorded_after_every_iteration(to_backend):
    pairs = [(X[TRAIN], LABELS[TRAIN]), (X[TEST], LABELS[TEST])]
    scorer = metrics.make_scorer(metrics.fbeta_score, beta=2)
    model = clone(CLASSIFIER).set_params(scoring=["f1", scorer, "average_precision", "loss"])
    on_device = [tuple(map(to_backend, pair)) for pair in pairs]
    result = model.fit(*on_device[0], eval_set=on_device).evals_result_
    assert list(result) == ["validation_0", "validation_1"]
    for (rows, y), scores in zip(pairs, result.values(), strict=True):
        assert list(scores) == ["f1", "fbeta_score", "average_precision", "loss"]
        stages = list(model.staged_predict(rows))
        assert scores["f1"] == pytest.approx([metrics.f1_score(y, p) for p in stages])
        assert scores["fbeta_score"] == [metrics.fbeta_score(y, p, beta=2) for p in stages]
    assert result["validation_0"]["loss"] == model.fit_result_.history.train_score


def test_last_set_and_first_metric_decide_early_stopping():
    params = {"n_estimators": 100, "n_iter_no_change": 3}
    model = fit_with_sets(CLASSIFIER, LABELS, scoring=["roc_auc", "loss"], **params)
    expected = clone(model).set_params(scoring="roc_auc")
    expected.fit(X[TRAIN], LABELS[TRAIN], X_val=X[TEST], y_val=LABELS[TEST])
    scores = model.evals_result_["validation_1"]["roc_auc"]
    assert scores == expected.evals_result_["validation_0"]["roc_auc"]
    assert model.n_estimators_ == expected.n_estimators_ == np.argmax(scores) + 1 < len(scores)
    assert model.validation_score_.tolist() == scores[: model.n_estimators_]


def test_eval_set_does_not_select_the_automatic_parameters():
    model = GradientBoostingRegressor(learning_rate=0.5, max_depth=2, n_jobs=1)
    assert (
        clone(model).fit(X, SIGNAL, eval_set=[(X, SIGNAL)]).chosen_ == model.fit(X, SIGNAL).chosen_
    )


def test_sets_use_their_offsets_or_the_init_estimator():
    options = {"offset": X[TRAIN, 0], "offset_eval_set": [0.0, X[TEST, 0]]}
    model = fit_with_sets(REGRESSOR, SIGNAL, options, scoring="r2")
    expected = model.score(X[TEST], SIGNAL[TEST], offset=X[TEST, 0])
    assert get_last_scores(model) == {"r2": pytest.approx(expected)}
    model = fit_with_sets(REGRESSOR, SIGNAL, scoring="r2", init=Ridge())
    assert get_last_scores(model) == {"r2": pytest.approx(model.score(X[TEST], SIGNAL[TEST]))}


def test_ranker_records_ndcg_at_each_cutoff():
    grades, qid = make_labels(SIGNAL, 4), np.arange(300) // 10
    options = {"qid": qid[TRAIN], "eval_qid": [qid[TRAIN], qid[TEST]]}
    ranker = GradientBoostingRanker(n_estimators=40, n_jobs=1, scoring=["ndcg@3", "ndcg", "loss"])
    model = fit_with_sets(ranker, grades, options)  # Enough trees that no scores are tied.
    at_3, at_10 = (
        compute_ndcg(model.predict(X[TEST]), grades[TEST] * 1.0, qid[:100], k) for k in (3, 10)
    )
    expected = {"ndcg@3": at_3, "ndcg": at_10, "loss": 1 - at_10}
    assert get_last_scores(model) == pytest.approx(expected)
    with pytest.raises(ValueError, match="both qid and eval_qid"):
        fit_with_sets(ranker, grades, {"qid": qid[TRAIN]})
    with pytest.raises(ValueError, match="ignore queries"):
        fit_with_sets(ranker, grades, options, scoring="r2")


@pytest.mark.parametrize("model", [CLASSIFIER, AdaBoostClassifier(**PARAMS)])
def test_results_survive_saving_pickling_checkpoints_and_warm_start(model, tmp_path):
    def save_checkpoint(fit):
        seen.append(fit.evals_result)
        if fit.round == 2:
            fit.model().save(tmp_path / "model")

    seen, scoring = [], {"a/b": "f1", "other": "matthews_corrcoef"}
    expected = fit_with_sets(model, LABELS, {"callbacks": [save_checkpoint]}, scoring=scoring)
    assert seen[-1] == expected.evals_result_ == pickle.loads(pickle.dumps(expected)).evals_result_
    loaded = arrayboost.load(tmp_path / "model").set_params(warm_start=True)
    assert loaded.scoring == scoring
    assert loaded.evals_result_ == seen[1]
    eval_set = [(X[TRAIN], LABELS[TRAIN]), (X[TEST], LABELS[TEST])]
    assert_same_model(loaded.fit(*eval_set[0], eval_set=eval_set), expected)


def test_warm_start_pads_unrecorded_iterations_with_nan():
    model = fit_with_sets(CLASSIFIER, LABELS, scoring="f1", warm_start=True)
    model.set_params(n_estimators=4, scoring=["f1", "loss"]).fit(X, LABELS, eval_set=[(X, LABELS)])
    result = model.evals_result_
    assert np.isnan(result["validation_0"]["loss"]).tolist() == [True, True, True, False]
    assert np.isnan(result["validation_1"]["f1"]).tolist() == [False, False, False, True]


def test_objects_are_named_by_their_function_and_not_saved(tmp_path):
    scoring = [Metric(lambda y, p, w: p[0], greater_is_better=True)] * 2
    model = fit_with_sets(REGRESSOR, SIGNAL, scoring=[*scoring, metrics.get_scorer("r2"), "r2"])
    assert list(get_last_scores(model)) == ["<lambda>", "<lambda>_2", "r2_score", "r2"]
    model.save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model")
    assert loaded.evals_result_ == model.evals_result_
    with pytest.raises(ValueError, match="file does not keep it"):
        fit_with_sets(loaded, SIGNAL)


def test_plot_shows_every_set():
    model = fit_with_sets(CLASSIFIER, LABELS, scoring=["f1", "roc_auc"])
    ax = plot.learning_curves(model, ax=Figure().subplots())
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["train", "validation_0 f1", "validation f1"]
    ax = plot.learning_curves(model, metric="roc_auc", ax=Figure().subplots())
    assert {line.get_label(): list(line.get_ydata()) for line in ax.get_lines()} == {
        name: scores["roc_auc"] for name, scores in model.evals_result_.items()
    }
    with pytest.raises(ValueError, match="that the fit recorded"):
        plot.learning_curves(model, metric="r2")


@pytest.mark.parametrize(
    ("model", "y", "scoring", "message"),
    [
        (CLASSIFIER, LABELS, ["f1", "r2"], "got 'r2'"),
        (CLASSIFIER, LABELS, ["f1", "f1"], "twice"),
        (CLASSIFIER, LABELS, [], "at least one"),
        (CLASSIFIER, LABELS, "f1_samples", "'f1_samples' cannot score"),
        (CLASSIFIER, make_labels(SIGNAL, 3), "f1", "'f1' cannot score"),
        (CLASSIFIER, np.where(LABELS, "up", "down"), "f1", "pos_label"),
        (REGRESSOR, SIGNAL, "f1", "got 'f1'"),
        (REGRESSOR, SIGNAL, metrics.get_scorer("roc_auc"), "cannot score"),
        (REGRESSOR, SIGNAL, "neg_mean_poisson_deviance", "needs y >= 0"),
        (REGRESSOR, LABELS * 1.0, "neg_mean_gamma_deviance", "needs y > 0"),
    ],
)
def test_unsuitable_scoring_raises(model, y, scoring, message):
    with pytest.raises(ValueError, match=message):
        fit_with_sets(model, y, scoring=scoring)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_set": [X, SIGNAL]}, r"list of \(X, y\) pairs"),
        ({"eval_set": [(X, None)]}, "both X and y"),
        ({"eval_set": [(X, SIGNAL)], "sample_weight_eval_set": WEIGHTS}, "an entry for each"),
        ({"sample_weight_eval_set": [WEIGHTS]}, "an entry for each"),
        ({"eval_set": [(X, SIGNAL)], "offset": 1.0}, "both offset and offset_eval_set"),
        ({"eval_set": [(X, SIGNAL)], "X_val": X, "y_val": SIGNAL}, "either eval_set or X_val"),
    ],
)
def test_invalid_eval_set_raises(options, message):
    with pytest.raises(ValueError, match=message):
        clone(REGRESSOR).fit(X, SIGNAL, **options)
