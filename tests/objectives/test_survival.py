"""The survival losses, curves and concordance agree with their definitions."""

import numpy as np
import pytest
from scipy import stats

from arrayboost.backends.common import loss_functions
from arrayboost.backends.common.loss_functions import LOG_TIME_SHIFT, LossParams
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.objectives import survival
from arrayboost.objectives.concordance import compute_concordance
from arrayboost.objectives.survival import AftLoss, CoxLoss
from arrayboost.objectives.survival_curves import (
    Outcomes,
    fit_accelerated_times,
    fit_proportional_hazards,
)
from tests.survival_helpers import convert_to_columns, make_survival_dataset

BACKEND = CpuBackend(1)


def create_loss(loss_type, y, weights=None):
    X = np.zeros((len(y), 1))
    raw = RawDataset(InputMatrix(X), convert_to_columns(y).T.copy(), weights)
    return loss_type(BACKEND, BinnedDataset(raw, X.T, BinMapper([], [])))


def compute_partial_likelihood_loss(y, risks, weights):
    is_at_risk = y["time"][None, :] >= y["time"][:, None]
    terms = np.log(is_at_risk @ (weights * np.exp(risks)) / (is_at_risk @ weights)) - risks
    return np.sum(terms * weights * y["event"])


@pytest.mark.parametrize("risk_range", [2, 40])
def test_cox_loss_and_gradients_match_the_partial_likelihood(rng, risk_range):
    _, y = make_survival_dataset(60)
    weights = rng.uniform(1, 3, 60)
    risks = rng.normal(size=60) - risk_range * stats.rankdata(y["time"]) / 60
    loss, out = create_loss(CoxLoss, y, weights), np.empty((2, 60))
    loss_input, event_weight = loss.prepare_input(risks[None, :]), weights @ y["event"]
    expected = compute_partial_likelihood_loss(y, risks, weights)
    actual = loss.compute_mean_losses(loss_input, loss.weights).in_bag
    assert actual == pytest.approx(expected / event_weight)
    expected_gradients = [
        (compute_partial_likelihood_loss(y, risks + step, weights) - expected) / 1e-6
        for step in 1e-6 * np.eye(60)
    ]
    gradients = loss.compute_gradients(loss_input, 0, loss.weights, out).stats[1]
    np.testing.assert_allclose(gradients * weights, expected_gradients, atol=1e-4)


def test_cox_risk_sets_hold_only_the_sample(rng):
    X, y = make_survival_dataset(100)
    mask, loss = rng.random(100) < 0.7, create_loss(CoxLoss, y)
    sample = loss.weights.replace_frequencies(mask.astype(np.int32))
    actual = loss.compute_mean_losses(loss.prepare_input(X.T[:1]), sample)
    expected = [
        compute_partial_likelihood_loss(y[rows], X[rows, 0], np.ones(rows.sum()))
        / y["event"][rows].sum()
        for rows in (mask, ~mask)
    ]
    np.testing.assert_allclose(actual, expected)


def test_merging_event_times_barely_changes_the_cox_loss(monkeypatch):
    X, y = make_survival_dataset(2000, resolution=0)
    losses = []
    for max_event_times in (2000, 200):
        monkeypatch.setattr(survival, "MAX_EVENT_TIMES", max_event_times)
        loss = create_loss(CoxLoss, y)
        losses.append(loss.compute_mean_losses(loss.prepare_input(X.T[:1]), loss.weights).in_bag)
    assert 0 < abs(losses[0] - losses[1]) < 0.005


def test_aft_loss_is_the_logistic_likelihood(rng):
    log_times, risks, events = *rng.normal(size=(2, 100)), rng.random(100) < 0.5
    y, params = np.where(events, 1, -1) * (log_times + LOG_TIME_SHIFT), LossParams(2.0)
    residuals = 2 * (log_times + risks)
    expected = -np.where(events, stats.logistic.logpdf(residuals), stats.logistic.logsf(residuals))
    np.testing.assert_allclose(loss_functions.aft(y, risks, params), expected, atol=1e-9)
    differences = [loss_functions.aft(y, risks + step, params) for step in (-1e-5, 1e-5)]
    gradients = loss_functions.AFT.gradient(y, risks, params)
    np.testing.assert_allclose(gradients, np.diff(differences, axis=0)[0] / 2e-5, atol=1e-6)
    assert np.abs(gradients / loss_functions.AFT.hessian(y, risks, params)).max() <= 3 / 2


@pytest.mark.parametrize("max_time", [0.02, 100])
def test_aft_constant_model_maximizes_the_likelihood(max_time):
    _, y = make_survival_dataset(1000, resolution=0)
    y["event"], y["time"] = y["event"] & (y["time"] < max_time), np.minimum(y["time"], max_time)
    sample = stats.CensoredData.right_censored(np.log(y["time"]), ~y["event"])
    loss = create_loss(AftLoss, y)
    actual = -loss.fit_intercept_only()[0], loss.scale
    np.testing.assert_allclose(actual, stats.logistic.fit(sample), atol=0.01)


@pytest.mark.parametrize("fit_curves", [fit_proportional_hazards, fit_accelerated_times])
def test_curve_of_a_constant_risk_is_kaplan_meier(fit_curves):
    _, y = make_survival_dataset()
    curves = fit_curves(Outcomes(*convert_to_columns(y).T, np.full(200, 3.0), np.ones(200)), False)
    times = np.linspace(0, curves.event_times[-1], 50)
    expected = stats.ecdf(stats.CensoredData.right_censored(y["time"], ~y["event"])).sf
    actual = curves.compute_probabilities(BACKEND, np.array([3.0]), times)[:, 0]
    np.testing.assert_allclose(actual, expected.evaluate(times), atol=1e-8)


@pytest.mark.parametrize("fit_curves", [fit_proportional_hazards, fit_accelerated_times])
@pytest.mark.parametrize("factor", [0.5, 3])
def test_slope_corrects_the_scale_of_the_risks(fit_curves, factor):
    X, y = make_survival_dataset(3000, resolution=0)
    curves = fit_curves(Outcomes(*convert_to_columns(y).T, factor * X[:, 0], np.ones(3000)), True)
    assert curves.slope * factor == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("seed", range(4))
def test_concordance_matches_the_sum_over_pairs(seed):
    rng = np.random.default_rng(seed)
    events, times, weights = rng.random(80) < 0.6, rng.integers(0, 9, 80), rng.random(80)
    risks = rng.integers(0, 6, 80) + rng.integers(0, 4, 80) * 6e-9
    is_later = (times > times[:, None]) | ((times == times[:, None]) & ~events)
    pair_weights = np.outer(weights * events, weights) * is_later
    differences = risks[:, None] - risks
    scores = np.where(np.abs(differences) <= 1e-8, 0.5, differences > 0)
    actual = compute_concordance(np.column_stack([events, times]) * 1.0, risks, weights)
    assert actual == pytest.approx(np.average(scores, weights=pair_weights))
