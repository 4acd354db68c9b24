"""Robust losses and multi-output losses run in the device loop, and give the CPU's model."""

import numpy as np
import pytest
from sklearn.base import clone

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.backends.cuda import launch_config, launcher
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.multi_output_tree import MultiOutputTreeBoosting
from tests.helpers import assert_same_model, make_dataset

N_ROWS = 300
X, SIGNAL = make_dataset(N_ROWS, 3)
TARGETS = np.exp(np.column_stack([SIGNAL, X[:, 0] + 7, X[:, 1] - 7, 0 * SIGNAL]) / 2)
LABELS = np.column_stack([SIGNAL > 0, X[:, 1] > 1]).astype(int)
WEIGHTS = {
    "uniform": None,
    "integer": 1 + np.arange(N_ROWS) % 4,
    "real": np.exp(np.sin(np.arange(N_ROWS))),
}
OPTIONS = {"n_estimators": 3, "learning_rate": 0.4, "max_depth": 2, "max_bins": 16}
ROBUST_LOSSES = ["absolute_error", "quantile", "huber"]
STRATEGIES = ["one_output_per_tree", "multi_output_tree"]


def create_regressor(loss, **options):
    return GradientBoostingRegressor(loss=loss, random_state=0, **OPTIONS | options)


@pytest.fixture
def compare_with_cpu(monkeypatch):
    """Fit on both devices. The CUDA fit fails if the host runs any iteration."""
    monkeypatch.setattr(launch_config, "MAX_BATCH_ITERATIONS", 2)

    def fit_and_compare(model, X, y, n_fits=1, **fit_params):
        on_cpu, on_gpu = clone(model), clone(model).set_params(device="cuda")
        for _ in range(n_fits):
            on_cpu.fit(X, y, **fit_params)
            with monkeypatch.context() as patch:
                for algorithm in (GradientBoosting, MultiOutputTreeBoosting):
                    patch.delattr(algorithm, "add_trees")
                on_gpu.fit(X, y, **fit_params)
            assert_same_model(on_gpu, on_cpu)
            if model.warm_start:
                for each in (on_cpu, on_gpu):
                    each.n_estimators += 2
        return on_gpu, on_cpu

    return fit_and_compare


@pytest.mark.parametrize("loss", ROBUST_LOSSES)
@pytest.mark.parametrize(("weights", "subsample"), [("uniform", 1), ("integer", 0.6), ("real", 1)])
def test_robust_loss_matches_cpu(compare_with_cpu, loss, weights, subsample):
    model, validation = create_regressor(loss, subsample=subsample), {"X_val": X[:50]}
    validation["y_val"] = SIGNAL[:50] + 1
    compare_with_cpu(model, X, SIGNAL, sample_weight=WEIGHTS[weights], **validation)


@pytest.mark.parametrize(
    ("weights", "options"),
    [
        ("uniform", {"learning_rate": "auto", "cv": 2}),
        ("real", {"multi_strategy": "one_output_per_tree", "subsample": 0.6}),
        ("integer", {"l1_regularization": 0.5, "scoring": ["loss", "r2"]}),
    ],
)
def test_normal_loss_matches_cpu(compare_with_cpu, weights, options):
    fit_params = {"sample_weight": WEIGHTS[weights], "eval_set": [(X[:50], SIGNAL[:50] + 1)]}
    model = create_regressor("normal", **options)
    on_gpu, on_cpu = compare_with_cpu(model, X, SIGNAL, **fit_params)
    np.testing.assert_array_equal(
        on_gpu.predict(X, return_std=True), on_cpu.predict(X, return_std=True)
    )


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
@pytest.mark.parametrize(
    "y",
    [np.round(SIGNAL), 5.0 * (SIGNAL > 2.5), 0 * SIGNAL, np.exp(20 * SIGNAL), SIGNAL * 1e-200],
    ids=["ties", "mostly_zero", "constant", "skewed", "tiny"],
)
def test_degenerate_targets_match_cpu(compare_with_cpu, loss, y):
    compare_with_cpu(create_regressor(loss), X, y)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_empty_subsamples_match_cpu(compare_with_cpu, loss):
    compare_with_cpu(create_regressor(loss, subsample=0.2, n_estimators=6), X[:3], SIGNAL[:3])


def test_tree_with_16_bit_node_indices_matches_cpu(compare_with_cpu):
    compare_with_cpu(create_regressor("huber", max_depth=8, n_estimators=1), X, SIGNAL)


def test_warm_start_with_offsets_matches_cpu(compare_with_cpu):
    model = create_regressor("huber", warm_start=True)
    compare_with_cpu(model, X, SIGNAL, n_fits=2, offset=X[:, 0])


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("loss", "weights", "subsample"),
    [
        ("squared_error", "uniform", 1),
        ("tweedie", "real", 0.7),
        ("absolute_error", "uniform", 0.7),
        ("huber", "real", 1),
    ],
)
def test_multiple_targets_match_cpu(compare_with_cpu, strategy, loss, weights, subsample):
    model = create_regressor(loss, multi_strategy=strategy, subsample=subsample)
    validation = {"X_val": X[:50], "y_val": 2 * TARGETS[:50]}
    compare_with_cpu(model, X, TARGETS, sample_weight=WEIGHTS[weights], **validation)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("loss", ["log_loss", "exponential"])
def test_multilabel_matches_cpu(compare_with_cpu, strategy, loss):
    model = GradientBoostingClassifier(
        loss=loss, multi_strategy=strategy, random_state=0, **OPTIONS
    )
    compare_with_cpu(model, X, LABELS, sample_weight=WEIGHTS["real"])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_multiple_quantiles_match_cpu(compare_with_cpu, strategy):
    model = create_regressor("quantile", alpha=[0.1, 0.5, 0.8], multi_strategy=strategy)
    compare_with_cpu(model, X, SIGNAL)


@pytest.mark.parametrize("loss", ["quantile", "huber"])
def test_kernels_have_no_hazards(cupy, device_log, compare_with_cpu, monkeypatch, request, loss):
    monkeypatch.setattr(cupy.RawModule, "check_hazards", True)
    launcher.clear_kernel_cache()
    request.addfinalizer(launcher.clear_kernel_cache)
    model = create_regressor(loss, n_estimators=2, subsample=0.8)
    compare_with_cpu(model, X, np.column_stack([np.exp(8 * SIGNAL), np.round(SIGNAL)]))


@pytest.mark.parametrize("alpha", [0.8, [0.2, 0.8]])
def test_cross_validation_and_calibration_match_cpu(compare_with_cpu, alpha):
    model = create_regressor("quantile", alpha=alpha, learning_rate="auto", max_depth=1, cv=2)
    on_gpu, on_cpu = compare_with_cpu(model, X, SIGNAL, sample_weight=WEIGHTS["integer"])
    assert on_gpu.cv_score_ == on_cpu.cv_score_
    assert on_gpu.fit_result_.uncalibrated_baseline is not None
