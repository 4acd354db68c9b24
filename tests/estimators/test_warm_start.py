"""A warm start learns new values in its data, and the existing trees' predictions are unchanged."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import arrayboost
from arrayboost import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_frame

BOOSTER = GradientBoostingRegressor(
    n_estimators=30, learning_rate=0.3, max_depth=4, warm_start=True
)
STEPS = np.arange(800)
DATASETS = {
    "categories": pd.DataFrame({"x": [f"c{step // 100}" for step in STEPS]}),
    "encoded categories": pd.DataFrame({"x": [f"c{step // 20}" for step in STEPS]}),
    "dates": pd.DataFrame({"x": pd.date_range("2020", periods=800)}),
    "nanoseconds": (2**60 + STEPS)[:, None],
    "numbers": STEPS[:, None] / 7,
    "sparse": sparse.csr_array(np.column_stack([STEPS + 1, np.zeros((800, 30))])),
    "constant": np.maximum(STEPS - 399, 0)[:, None].astype(np.float32),
    "all missing": pd.DataFrame({"x": [f"c{s // 100}" if s >= 400 else None for s in STEPS]}),
}
"""The first fit sees rows 0 to 399, and the warm start sees all of them."""


@pytest.mark.parametrize("name", DATASETS)
def test_new_values_are_learned_and_existing_trees_are_unchanged(tmp_path, name):
    X, y = DATASETS[name], (STEPS // 100 % 3) * 10.0
    model = fit_clone(BOOSTER, X[:400], y[:400], max_bins=32 if "encoded" in name else 255)
    initial_predictions = model.predict(X)
    model.set_params(n_estimators=90).fit(X, y)
    assert model.score(X[400:], y[400:]) > 0.9
    stages = list(model.staged_predict(X))
    np.testing.assert_array_equal(stages[29], initial_predictions)
    np.testing.assert_array_equal(stages[-1], model.predict(X))
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), stages[-1], atol=1e-6)
    model.save(tmp_path / "model.abm")
    np.testing.assert_array_equal(arrayboost.load(tmp_path / "model.abm").predict(X), stages[-1])


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(3, warm_start=True, oob_score=False, random_state=0),
        AdaBoostRegressor(n_estimators=3, warm_start=True, random_state=0),
        GradientBoostingRegressor(n_estimators=3, warm_start=True),
    ],
)
def test_existing_trees_are_unchanged_by_warm_starts_on_other_frames(model):
    X, y = make_frame()
    model = fit_clone(model, X, y)
    for seed in (1, 2, 3):
        previous_model = copy.deepcopy(model)
        model.set_params(n_estimators=model.n_estimators + 2).fit(*make_frame(100 * seed**2, seed))
        for old, new in zip(
            np.ravel(previous_model.estimators_), np.ravel(model.estimators_), strict=False
        ):
            np.testing.assert_array_equal(new.predict(X), old.predict(X))


def test_recorded_losses_match_the_predictions(rng):
    model = fit_clone(BOOSTER, *make_dataset(seed=0))
    X, y = make_dataset(seed=1)
    model.set_params(n_estimators=35).fit(X, y, X_val=X[:50], y_val=y[:50])
    errors = (model.predict(X) - y) ** 2
    assert model.train_score_[-1] == pytest.approx(errors.mean())
    assert model.validation_score_[-1] == pytest.approx(errors[:50].mean())


def test_feature_count_stays_bounded_over_many_warm_starts():
    model = fit_clone(BOOSTER, *make_dataset(), n_estimators=1, max_depth=2)
    for seed in range(1, 40):
        model.set_params(n_estimators=seed + 1).fit(*make_dataset(seed=seed))
    assert len(model.model_.ensemble.bin_mapper.bin_thresholds) <= 2 * model.n_features_in_


def test_monotonic_constraint_holds_across_bin_mappers():
    model = fit_clone(BOOSTER, *make_dataset(seed=0), monotonic_cst={0: 1})
    model.set_params(n_estimators=60).fit(*make_dataset(seed=1))
    grid = np.repeat(make_dataset(20)[0], 200, axis=0)
    grid[:, 0] = np.tile(np.linspace(-4, 4, 200), 20)
    assert np.all(np.diff(model.predict(grid).reshape(20, 200)) >= 0)


def test_warm_start_gives_the_same_model_on_every_backend(to_device_backend):
    def fit_twice(to_backend):
        model = fit_clone(BOOSTER, *map(to_backend, make_dataset(seed=0)), n_estimators=2)
        return model.set_params(n_estimators=4).fit(*map(to_backend, make_dataset(seed=1)))

    assert_same_model(fit_twice(to_device_backend), fit_twice(np.asarray))


def test_chosen_max_features_is_clamped_when_a_warm_start_has_fewer_features(rng):
    categories = rng.integers(0, 30, (600, 2))
    X, y = pd.DataFrame(categories).map("c{}".format), categories.sum(axis=1) % 2 + rng.random(600)
    model = GradientBoostingRegressor(n_iter_no_change=1, random_state=0, warm_start=True).fit(X, y)
    assert model.chosen_["max_features"] > X.shape[1]
    n_iterations = model.n_estimators_ + 1
    model.set_params(n_estimators=n_iterations, learning_rate=0.1, n_iter_no_change=None)
    model.fit(pd.DataFrame(categories % 8).map("c{}".format), y)
    assert model.n_estimators_ == n_iterations
    assert model.max_features_ < model.chosen_["max_features"]


def test_column_of_an_array_can_become_categorical(rng):
    X = rng.integers(0, 6, (300, 1))
    model = fit_clone(BOOSTER, X, X[:, 0] % 2, n_estimators=1, max_depth=1)
    model.set_params(n_estimators=20, categorical_features=[0]).fit(X, X[:, 0] % 2)
    assert model.is_categorical_.tolist() == [True]
    assert model.score(X, X[:, 0] % 2) > 0.99
