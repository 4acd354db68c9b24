"""The defaults are never much worse than 100 iterations at learning rate 0.1, or a constant."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import log_loss, mean_squared_error

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor

FACTORS = {
    "row_count": [40, 90, 250, 600],
    "class_count": [0, 0, 2, 8],
    "signal": ["none", "linear", "interaction", "category"],
    "repetition": ["none", "copies", "entities", "groups"],
    "weights": ["none", "none", "integer", "skewed", "dominant"],
}
TEST_ROW_COUNT = 2000


def generate_problem(seed):
    """Return the sampled factors, the arguments of `fit`, the groups and the test data."""
    rng = np.random.default_rng(seed)
    case = {name: values[rng.integers(len(values))] for name, values in FACTORS.items()}
    row_count, class_count = case["row_count"], case["class_count"]
    total = row_count + TEST_ROW_COUNT
    X = pd.DataFrame(rng.normal(size=(total, 5)), columns=list("abcde"))
    codes = rng.integers(0, 6, total)
    X["kind"] = codes.astype(str)
    signal = {
        "none": 0,
        "linear": X["a"] - X["b"],
        "interaction": 1.5 * X["a"] * np.sign(X["b"]),
        "category": np.where(codes % 2, 1, -1) * X["a"] + codes / 3,
    }[case["signal"]]
    y = np.asarray(signal + rng.normal(size=total))
    if class_count:
        y = np.argsort(np.argsort(y)) * class_count // total
        y[:class_count] = np.arange(class_count)
    weights = {
        "none": np.ones(row_count),
        "integer": rng.integers(1, 10, row_count),
        "skewed": rng.lognormal(0, 1, row_count),
        "dominant": np.where(np.arange(row_count) == 20, row_count / 4, 1),
    }[case["weights"]]
    copy_count = 1 if case["repetition"] == "none" else 3
    indices = rng.permutation(np.repeat(np.arange(row_count), copy_count))
    X_train = X.iloc[indices].copy()
    if case["repetition"] == "entities":
        X_train["e"] = rng.normal(size=len(indices))
    if case["repetition"] == "groups":
        X_train[list("abcde")] += rng.normal(0, 0.01, (len(indices), 5))
    groups = indices if case["repetition"] == "groups" else None
    return case, (X_train, y[indices], weights[indices]), groups, (X[row_count:], y[row_count:])


def compute_losses(seed):
    """Return the factors, and the losses of the defaults, fixed parameters and a constant."""
    case, training, groups, (X, y) = generate_problem(seed)
    model_type, constant = GradientBoostingRegressor, DummyRegressor()
    if case["class_count"]:
        model_type, constant = GradientBoostingClassifier, DummyClassifier()
    models = (
        model_type(n_jobs=1).fit(*training, groups=groups),
        model_type(n_estimators=100, learning_rate=0.1, n_jobs=1).fit(*training),
        constant.fit(*training),
    )
    if case["class_count"]:
        return case, [log_loss(y, model.predict_proba(X)) for model in models]
    return case, [mean_squared_error(y, model.predict(X)) for model in models]


@pytest.mark.parametrize(
    "seed",
    [*range(12), *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(12, 24))],
)
def test_defaults_are_not_much_worse_than_fixed_params_or_a_constant(seed):
    case, (default, fixed, constant) = compute_losses(seed)
    assert default < 1.15 * min(fixed, constant), case


@pytest.mark.parametrize("row_count", [12, 30, 80])
def test_small_noise_data_predicts_nearly_a_constant(rng, row_count):
    ratios = []
    for _ in range(5):
        X, y = rng.normal(size=(1000, 4)), rng.normal(size=1000)
        default, constant = (
            mean_squared_error(y[100:], model.fit(X[:row_count], y[:row_count]).predict(X[100:]))
            for model in (GradientBoostingRegressor(n_jobs=1), DummyRegressor())
        )
        ratios.append(default / constant)
    assert np.mean(ratios) < 1.15


@pytest.mark.parametrize("outlier_count", [1, 2])
def test_outliers_in_noise_do_not_cause_overfitting_elsewhere(rng, outlier_count):
    X, y = rng.normal(size=(2400, 5)), rng.normal(size=2400)
    y[:outlier_count] = 30
    model = GradientBoostingRegressor(n_jobs=1).fit(X[:400], y[:400])
    assert mean_squared_error(y[400:], model.predict(X[400:])) < 1.2
