"""Categorical columns of many categories: no leakage, interactions, many classes and offsets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, mean_poisson_deviance, recall_score

from arrayboost import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.data.dataset import BinningConfig, _fit_encoders
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.validation import check_matrix
from arrayboost.objectives.classification import LogLoss, SoftmaxLoss
from arrayboost.objectives.regression import SquaredError, TweedieLoss
from arrayboost.objectives.robust import AbsoluteError
from tests.helpers import assert_same_model, fit_clone

LOSSES = {
    "squared_error": (0, SquaredError),
    "absolute_error": (0, AbsoluteError),
    "tweedie": (0, lambda backend, data: TweedieLoss(backend, data, 1.5)),
    "binary": (2, LogLoss),
    "softmax": (20, lambda backend, data: SoftmaxLoss(backend, data, 20)),
}


def make_categories(codes):
    return pd.Series(codes).map("c{}".format)


def compute_training_features(raw, loss_name, use_auto_preprocessing):
    """The (feature, row) encodings that the trees are grown on."""
    backend, (n_classes, create_loss) = CpuBackend(1), LOSSES[loss_name]
    binning_config = BinningConfig(
        8,
        0,
        n_classes,
        frozenset(),
        use_auto_preprocessing,
        lambda d: create_loss(backend, d).remove_offsets(),
    )
    _, out_of_fold = _fit_encoders(backend, raw, binning_config, None)
    return out_of_fold[0].encodings[:, out_of_fold[0].fold_codes]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    loss_name=st.sampled_from(list(LOSSES)),
    n_categories=st.sampled_from([10, 60, 250]),
    changed=st.sampled_from(["y", "sample_weight", "offsets"]),
    has_offsets=st.booleans(),
    use_auto_preprocessing=st.booleans(),
)
def test_out_of_fold_encoding_is_independent_of_the_encoded_row(
    seed, loss_name, n_categories, changed, has_offsets, use_auto_preprocessing
):
    rng, row_count, n_classes = np.random.default_rng(seed), 300, LOSSES[loss_name][0]
    codes = rng.integers(0, n_categories, row_count)
    X = pd.DataFrame({"category": make_categories(codes), "x": rng.random(row_count)})
    y = (codes + rng.integers(0, 3, row_count)) % (n_classes or 7)
    offsets = rng.normal(size=(n_classes if n_classes > 2 else 1, row_count))
    raw = RawDataset(
        check_matrix(X),
        y if n_classes else y.astype(float),
        rng.uniform(0.5, 3, row_count),
        offsets=offsets if has_offsets or changed == "offsets" else None,
    )
    row = np.flatnonzero(codes == np.bincount(codes).argmax())[0]
    values = getattr(raw, changed).copy()
    if changed == "offsets":
        values[0, row] += 1
    else:
        values[row] = (values[row] + 1) % (n_classes or 7) if changed == "y" else values[row] * 9
    before = compute_training_features(raw, loss_name, use_auto_preprocessing)
    after = compute_training_features(
        replace(raw, **{changed: values}), loss_name, use_auto_preprocessing
    )
    if (loss_name, raw.offsets is not None, changed != "y") == ("tweedie", True, True):
        # Exposure is in units of its overall geometric mean, which scales every row alike.
        same_fold = np.asarray(raw.folds == raw.folds[row])
        after[0] *= np.abs(before[0, same_fold]).sum() / np.abs(after[0, same_fold]).sum()
    np.testing.assert_allclose(after[:, row], before[:, row], rtol=1e-9, atol=1e-12)
    assert not np.allclose(after, before, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("n_shared", [0, 60])
def test_identifier_column_keeps_recall_under_class_weights(rng, n_shared):
    identifiers = np.arange(4000)
    identifiers[1 : 2 * n_shared : 2] -= 1
    X = pd.DataFrame({"x": rng.normal(size=4000), "name": make_categories(identifiers)})
    y = rng.logistic(size=4000) < 2 * X["x"].to_numpy() - 2.5
    model = GradientBoostingClassifier(class_weight="balanced").fit(X[:1000], y[:1000])
    assert recall_score(y[1000:], model.predict(X[1000:])) > 0.65


def test_identifier_column_keeps_total_claims_under_exposure_weights(rng):
    exposure = rng.uniform(0.05, 1, 8000)
    X = pd.DataFrame({"x": rng.normal(size=8000), "policy": make_categories(np.arange(8000))})
    claims = rng.poisson(0.4 * exposure * np.exp(X["x"] / 3))
    model = GradientBoostingRegressor(loss="poisson")
    model.fit(X[:4000], (claims / exposure)[:4000], exposure[:4000])
    assert exposure[4000:] @ model.predict(X[4000:]) == pytest.approx(claims[4000:].sum(), rel=0.1)
    assert model.feature_importances_[1] == 0


@pytest.mark.parametrize(
    ("model", "n_categories", "max_error"),
    [
        (GradientBoostingRegressor(), 12, 1.2),
        (GradientBoostingRegressor(), 60, 1.25),
        (GradientBoostingRegressor(), 400, 1.6),
        (GradientBoostingRegressor(n_estimators=100, learning_rate=0.1), 400, 1.8),
        (RandomForestRegressor(20, min_samples_leaf=5, random_state=0), 400, 2.5),
    ],
)
def test_slope_per_category_is_learned(rng, model, n_categories, max_error):
    """Without the interaction the mean squared error is 5, and that of the noise is 1."""
    row_count = max(8000, 50 * n_categories)
    codes, x = rng.integers(0, n_categories, row_count), rng.normal(size=row_count)
    X = pd.DataFrame({"category": make_categories(codes), "x": x})
    y = rng.choice([-2, 2], n_categories)[codes] * x + rng.normal(size=row_count)
    predictions = fit_clone(model, X[3000:], y[3000:]).predict(X[:3000])
    assert np.mean((predictions - y[:3000]) ** 2) < max_error


@pytest.mark.parametrize("n_categories", [60, 300])
def test_irrelevant_categories_are_not_overfitted(rng, n_categories):
    train_count = 15 * n_categories
    X = pd.DataFrame({"x": rng.normal(size=train_count + 5000)})
    y = X["x"].to_numpy() + rng.normal(size=len(X))

    def compute_error(X):
        model = GradientBoostingRegressor().fit(X[:train_count], y[:train_count])
        return np.mean((model.predict(X[train_count:]) - y[train_count:]) ** 2)

    categories = make_categories(rng.integers(0, n_categories, len(X)))
    assert compute_error(X.assign(category=categories)) < 1.04 * compute_error(X)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        pytest.param(GradientBoostingClassifier(), 20, marks=pytest.mark.exhaustive),
        (GradientBoostingClassifier(n_estimators=5, learning_rate=0.3), 20),
        (GradientBoostingClassifier(n_estimators=5, learning_rate=0.3), 100),
        (RandomForestClassifier(10, random_state=0), 20),
        (RandomForestClassifier(10, random_state=0), 100),
    ],
)
def test_category_predicts_one_of_many_classes(rng, model, n_classes):
    codes = rng.integers(0, 300, 6000)
    X, y = (
        pd.DataFrame({"category": make_categories(codes)}),
        rng.permutation(300)[codes] % n_classes,
    )
    assert fit_clone(model, X[:5000], y[:5000]).score(X[5000:], y[5000:]) > 0.98


def test_exposure_as_offset_is_as_good_as_weights(rng):
    codes = rng.integers(0, 300, 40_000)
    exposure = rng.lognormal(size=300)[codes] * rng.uniform(0.5, 1.5, 40_000)
    y = rng.poisson(0.3 * rng.lognormal(0, 0.4, 300)[codes] * exposure)
    X, train, test = (
        pd.DataFrame({"category": make_categories(codes)}),
        slice(20_000),
        slice(20_000, None),
    )
    model = GradientBoostingRegressor(loss="poisson", init="constant")
    by_weight = model.fit(X[train], (y / exposure)[train], exposure[train]).predict(X[test])
    model.fit(X[train], y[train], offset=np.log(exposure[train]))
    by_offset = model.predict(X[test], offset=np.log(exposure[test]))
    expected = mean_poisson_deviance(y[test], by_weight * exposure[test])
    assert mean_poisson_deviance(y[test], by_offset) == pytest.approx(expected, rel=0.01)


def test_log_odds_offset_does_not_hide_category_effects(rng):
    codes = rng.integers(0, 300, 30_000)
    offset, effects = rng.normal(0, 1.5, 300)[codes], rng.normal(0, 0.7, 300)[codes]
    X, y = (
        pd.DataFrame({"category": make_categories(codes)}),
        rng.logistic(size=30_000) < offset + effects,
    )
    model = GradientBoostingClassifier().fit(X[:20_000], y[:20_000], offset=offset[:20_000])
    predicted = model.predict_proba(X[20_000:], offset=offset[20_000:])
    optimal_loss = log_loss(y[20_000:], 1 / (1 + np.exp(-(offset + effects)[20_000:])))
    assert log_loss(y[20_000:], predicted) < 1.03 * optimal_loss


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(n_estimators=3, max_depth=3),
        GradientBoostingRegressor(n_estimators=3, max_leaf_nodes=6, max_bins=16, learning_rate=0.5),
        RandomForestRegressor(2, max_depth=3, max_bins=16, random_state=0),
    ],
)
def test_penalized_native_splits_match_on_every_backend(
    to_device_backend, vary_split_search, rng, model
):
    codes, x = rng.integers(0, 30, 900), rng.normal(size=900)
    X, y = np.column_stack([codes, x]), np.where(codes % 2, 2, -2) * x + rng.normal(size=900)
    expected = fit_clone(model, X, y, categorical_features=[0])
    assert expected.model_.ensemble.trees.sets.any()
    actual = fit_clone(model, to_device_backend(X), to_device_backend(y), categorical_features=[0])
    assert_same_model(actual, expected)
