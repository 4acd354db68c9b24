"""Built-in validation metrics run in the device loop, and equal the CPU's bit for bit."""

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost import (
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    Metric,
)
from arrayboost.arrays import ArrayDevice, to_host
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.backends.cuda.loop.metrics import DeviceMetric, LinkedPredictions
from arrayboost.backends.cuda.loop.record import Record
from arrayboost.data.shard import RowShard
from arrayboost.data.weights import Weights
from arrayboost.model.links import LogitLink, PerOutputLink, describe_link
from arrayboost.objectives.metrics import (
    CLASSIFICATION_METRICS,
    DEVIANCE_METRICS,
    REGRESSION_METRICS,
)
from tests.backends.cuda.loop_checks import (
    assert_loop_matches_cpu,
    check_hazards,
    list_graph_kernels,
)
from tests.helpers import assert_same_model, make_dataset, make_labels

PARAMS = {"n_estimators": 2, "learning_rate": 0.5, "max_depth": 2, "random_state": 0, "n_jobs": 1}
X, SIGNAL = make_dataset(700, 2, missing=0.05)
N_TRAIN = 100
WEIGHTS = {"uniform": None, "integer": np.arange(700) % 4, "real": np.linspace(0.01, 3, 700)}


def create_fit_options(y, weights=None, rows=slice(N_TRAIN, None)):
    weights = None if weights is None else weights[rows]
    validation = {"X_val": X[rows], "y_val": y[rows], "sample_weight_val": weights}
    return {"X": X[:N_TRAIN], "y": y[:N_TRAIN], **validation}


def assert_metric_matches_cpu(y, weights=None, rows=slice(N_TRAIN, None), **params):
    is_regression = y.dtype.kind == "f"
    model_type = GradientBoostingRegressor if is_regression else GradientBoostingClassifier
    options = create_fit_options(y, weights, rows)
    return assert_loop_matches_cpu(model_type(**PARAMS | params), ["sum_metric_terms"], **options)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scoring", ["roc_auc_ovr", "accuracy", "neg_log_loss"])
def test_classification_metrics_match_cpu(scoring, n_classes, weights):
    assert_metric_matches_cpu(make_labels(SIGNAL, n_classes), WEIGHTS[weights], scoring=scoring)


@pytest.mark.parametrize(
    ("scoring", "weights"), [*zip(REGRESSION_METRICS, [*WEIGHTS, "real", "integer"], strict=True)]
)
def test_regression_metrics_match_cpu(scoring, weights):
    assert_metric_matches_cpu(np.round(SIGNAL), WEIGHTS[weights], scoring=scoring)


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (np.exp(SIGNAL), {"loss": "poisson", "scoring": "r2"}),
        (SIGNAL > 0, {"loss": "exponential", "scoring": "neg_log_loss", "subsample": 0.7}),
        (make_labels(SIGNAL, 4), {"multi_strategy": "multi_output_tree", "scoring": "roc_auc"}),
        (SIGNAL > 0, {"learning_rate": 500.0, "scoring": "roc_auc"}),
        (SIGNAL > 0, {"learning_rate": 500.0, "scoring": "neg_log_loss"}),
        (SIGNAL * 1e-160, {"scoring": "neg_mean_squared_error"}),
        (SIGNAL * 1e60, {"scoring": "neg_mean_absolute_percentage_error"}),
        (np.ones(700), {"scoring": "r2"}),
        (SIGNAL, {"loss": "huber", "scoring": "neg_mean_absolute_error"}),
        (np.column_stack([SIGNAL, SIGNAL**2]), {"scoring": "neg_root_mean_squared_error"}),
        (np.column_stack([SIGNAL > 0, SIGNAL**2 > 1]), {"scoring": "roc_auc"}),
    ],
)
def test_links_and_extreme_values_match_cpu(y, params):
    assert_metric_matches_cpu(y, WEIGHTS["real"], **params)


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("learning_rate", [2e63, 1e70], ids=["sum", "terms"])
def test_overflowing_squared_errors_give_the_worst_score(learning_rate):
    params = {"learning_rate": learning_rate, "scoring": "neg_mean_squared_error"}
    model = assert_metric_matches_cpu(SIGNAL * 1e90, **params)
    assert model.curves_["validation"][-1] == -np.inf


@pytest.mark.parametrize("scoring", ["roc_auc", "accuracy", "neg_log_loss", "r2"])
def test_metrics_of_several_outputs_match_host_over_several_rows_per_thread(cupy, rng, scoring):
    raw_predictions = cupy.asarray(np.round(rng.normal(size=(3, 2000)), 2))
    y = rng.random((3, 2000)) < 0.6
    y[1], link = True, PerOutputLink(LogitLink())
    backend = CudaBackend(ArrayDevice.from_array(raw_predictions))
    device, launch, shard = backend.device, backend.launch, RowShard.create_single_process(2000)
    launch.max_blocks, record = 4, Record(device)
    weights = Weights.from_sample_weights(cupy.asarray(rng.random(2000) + 0.1), shard)
    metric = (CLASSIFICATION_METRICS | REGRESSION_METRICS)[scoring](cupy.asarray(y), 3, weights)
    plan = metric.create_plan(describe_link(link, 3))
    predictions = LinkedPredictions(device, launch, plan.link, raw_predictions)
    on_device = DeviceMetric(plan, launch, record, predictions.values, weights.to_row_weights())
    record.words.fill(0)
    predictions.launch_link()
    on_device.launch_sums()
    expected = metric.compute_score(link.apply(backend, raw_predictions))
    assert metric.decode_score(on_device.decode(to_host(record.words))) == expected


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (SIGNAL > 0, {"scoring": ["f1", "loss", "average_precision"], "class_weight": "balanced"}),
        (make_labels(SIGNAL, 3), {"scoring": ["average_precision", "f1_macro", "roc_auc"]}),
        (
            np.column_stack([SIGNAL > 0, SIGNAL > 99]),
            {"scoring": ["average_precision", "f1_micro"]},
        ),
        (np.exp(SIGNAL), {"scoring": ["loss", *DEVIANCE_METRICS], "loss": "gamma"}),
    ],
)
def test_several_sets_and_metrics_match_cpu(y, params):
    model_type = GradientBoostingRegressor if y.dtype.kind == "f" else GradientBoostingClassifier
    options = {
        "eval_set": [(X[:300], y[:300])] * len(WEIGHTS),
        "sample_weight_eval_set": [w if w is None else w[:300] for w in WEIGHTS.values()],
    }
    model = model_type(**PARAMS | params)
    assert_loop_matches_cpu(model, ["sum_metric_terms"], X[-100:], y[-100:], **options)


def test_ndcg_at_several_cutoffs_matches_cpu():
    y, qid = make_labels(SIGNAL[:100], 4), np.arange(100) // 10
    model = GradientBoostingRanker(**PARAMS, scoring=["ndcg@3", "loss", "ndcg@5"])
    options = {"eval_set": [(X[:100], y), (X[:50], y[:50])], "eval_qid": [qid, qid[:50]]}
    assert_loop_matches_cpu(model, ["evaluate_ranking"], X[:100], y, qid, **options)


def test_deviance_of_a_negative_prediction_raises():
    model = GradientBoostingRegressor(**PARAMS, scoring="neg_mean_poisson_deviance", device="cuda")
    with pytest.raises(ValueError, match="needs positive predictions"):
        model.fit(X[:100], SIGNAL[:100], eval_set=[(X[:100], np.ones(100))])


def test_cross_validation_of_a_metric_matches_cpu():
    model = GradientBoostingClassifier(**PARAMS, cv=2, scoring=["average_precision"])
    X_train, y = X[:100], make_labels(SIGNAL[:100], 3)
    with check_hazards():
        on_device = assert_loop_matches_cpu(model, ["gather_raw_predictions"], X_train, y)
    assert on_device.cv_score_ == model.fit(X_train, y).cv_score_


def test_auc_omits_classes_that_have_no_validation_rows():
    y = make_labels(SIGNAL, 3)
    rows = np.array([np.flatnonzero(y == 0)[-1], np.flatnonzero(y == 2)[-1]])
    assert_metric_matches_cpu(y, WEIGHTS["real"], rows, scoring="roc_auc")


def test_early_stopping_in_a_later_batch_and_warm_start_match_cpu(monkeypatch):
    monkeypatch.setattr(launch_config, "MAX_BATCH_ITERATIONS", 2)
    y, params = SIGNAL > 0, {"scoring": "roc_auc", "n_iter_no_change": 3, "n_estimators": 30}
    expected = assert_metric_matches_cpu(y, **params)
    assert 4 < len(expected.curves_["validation"]) < 30
    models = [clone(expected).set_params(device=device) for device in ("cuda", "cpu")]
    for model in models:
        model.set_params(n_estimators=1, warm_start=True).fit(**create_fit_options(y))
        model.set_params(n_estimators=4).fit(**create_fit_options(y))
    assert_same_model(*models)


def test_auc_adds_no_host_calls_to_an_iteration(device_log):
    y, counts = SIGNAL > 0, []
    for n_estimators in (3, 5):
        device_log.clear()
        params = PARAMS | {"n_estimators": n_estimators, "scoring": "roc_auc", "device": "cuda"}
        GradientBoostingClassifier(**params).fit(**create_fit_options(y, WEIGHTS["real"]))
        counts.append(sum(event.kind != "replayed" for event in device_log))
    assert counts[1] - counts[0] == 2 * 2


def test_custom_metric_is_evaluated_on_the_host(device_log):
    metric = Metric(lambda y, predictions, _: predictions[0], greater_is_better=True)
    model = GradientBoostingRegressor(**PARAMS, scoring=metric)
    assert_loop_matches_cpu(model, ["record_tree"], **create_fit_options(SIGNAL))
    assert "sum_metric_terms" not in list_graph_kernels()


def test_metrics_have_no_hazards():
    y, weights = make_labels(SIGNAL, 3), WEIGHTS["real"]
    with check_hazards():
        for scoring in ("roc_auc", "accuracy", "neg_log_loss", "f1_macro"):
            assert_metric_matches_cpu(y, weights, scoring=scoring, max_depth=1)
        assert_metric_matches_cpu(SIGNAL * 1e60, weights, scoring="r2", max_depth=1)
