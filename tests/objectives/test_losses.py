"""Each loss's derivatives, intercept and leaf values follow from its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import huber
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.backends.common import loss_functions, portable_math
from arrayboost.backends.common.loss_functions import LossParams
from arrayboost.backends.selection import select_backend
from arrayboost.data.matrix import InputMatrix
from tests.helpers import assert_same_model, fit_clone, make_dataset, make_labels

MODEL = GradientBoostingRegressor(n_estimators=10, max_depth=3, alpha=0.8, power=1.3)
METRICS = {
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "quantile": lambda *a, **k: metrics.mean_pinball_loss(*a, alpha=0.8, **k),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda *a, **k: metrics.mean_tweedie_deviance(*a, power=1.3, **k),
}


@pytest.fixture
def data(rng):
    X, signal = make_dataset(400)
    return X, np.exp(signal / 2), rng.uniform(0.5, 3, 400)


def differentiate_numerically(function, y, score, params):
    return (function(y, score + 1e-6, params) - function(y, score - 1e-6, params)) / 2e-6


@pytest.mark.parametrize(
    "functions",
    [f for f in loss_functions.ALL_LOSS_FUNCTIONS if f.name not in ("softmax", "aft")],
    ids=lambda f: f.name,
)
def test_derivatives_match_finite_differences(rng, functions):
    has_classes = functions in (loss_functions.LOG_LOSS, loss_functions.EXPONENTIAL)
    y = rng.integers(0, 2, 200) * 1.0 if has_classes else rng.exponential(size=200)
    params = LossParams(0.3, 1e-9) if functions is loss_functions.PINBALL else LossParams(1.3, 0.8)
    arguments = y, rng.normal(size=200), params
    np.testing.assert_allclose(
        functions.gradient(*arguments),
        differentiate_numerically(functions.loss, *arguments),
        atol=1e-6,
    )
    if functions in (loss_functions.POISSON, loss_functions.GAMMA, loss_functions.TWEEDIE):
        assert np.all(np.abs(functions.gradient(*arguments) / functions.hessian(*arguments)) <= 3)
        arguments = y, np.log(y), params
    # The pinball loss has a second derivative of 0, so its trees are fitted with a hessian of 1.
    expected = (
        1
        if functions is loss_functions.PINBALL
        else differentiate_numerically(functions.gradient, *arguments)
    )
    np.testing.assert_allclose(functions.hessian(*arguments), expected, atol=1e-6)


def test_softmax_derivatives_match_finite_differences(rng):
    y, other_odds = rng.integers(0, 3, 100) * 1.0, np.exp(rng.normal(size=(2, 100)))

    def compute_probabilities(score):
        odds = np.vstack([np.exp(score), other_odds])
        return odds / odds.sum(axis=0)

    def compute_cross_entropy(y, score, params):
        return loss_functions.cross_entropy(
            y, compute_probabilities(score)[y.astype(int), np.arange(100)], params
        )

    def compute_gradient(y, score, params):
        return loss_functions.softmax_gradient(y, compute_probabilities(score)[0], params)

    arguments = y, rng.normal(size=100), LossParams(0.0)
    np.testing.assert_allclose(
        compute_gradient(*arguments),
        differentiate_numerically(compute_cross_entropy, *arguments),
        atol=1e-6,
    )
    hessian = loss_functions.softmax_hessian(
        y, compute_probabilities(arguments[1])[0], arguments[2]
    )
    np.testing.assert_allclose(
        hessian, differentiate_numerically(compute_gradient, *arguments), atol=1e-6
    )


def test_portable_log_matches_numpy(rng):
    x = np.r_[np.exp(rng.uniform(-690, 690, 500)), rng.uniform(0.5, 2, 500), 1.0]
    np.testing.assert_allclose(portable_math.log(x), np.log(x), rtol=1e-15)


@given(st.integers(0, 999), st.integers(1, 60), st.sampled_from([0.1, 0.25, 0.5, 0.9]))
def test_weighted_quantiles_match_numpy_on_repeated_values(to_backend, seed, n_rows, quantile):
    rng = np.random.default_rng(seed)
    values = np.round(rng.normal(size=n_rows), seed % 3)
    groups, quantized_weights = rng.integers(0, 4, (2, n_rows), np.int32)
    with select_backend("auto", 1, InputMatrix(to_backend(values[:, None]))) as backend:
        actual = backend.compute_quantiles(
            to_backend(values), to_backend(groups), to_backend(quantized_weights), 5, quantile
        )
    copies = [values[groups == k].repeat(quantized_weights[groups == k]) for k in range(5)]
    expected = [
        np.quantile(c, quantile, method="averaged_inverted_cdf") if len(c) else 0 for c in copies
    ]
    np.testing.assert_allclose(actual.mean(axis=0), expected, atol=1e-15)


@pytest.mark.parametrize("loss", METRICS)
def test_baseline_minimizes_the_loss_and_train_score_matches_scikit_learn(data, loss):
    X, y, weights = data
    # An "auto" learning rate would calibrate the quantile, which `train_score_` does not include.
    model = fit_clone(MODEL, *data, loss=loss, learning_rate=0.1)

    def compute_loss(prediction):
        return METRICS[loss](y, prediction + 0 * y, sample_weight=weights)

    baseline = fit_clone(MODEL, X * 0, y, weights, loss=loss, learning_rate=1e-12).predict(X[:1])
    assert compute_loss(baseline) <= minimize_scalar(compute_loss, bounds=(0.1, 9)).fun * (1 + 1e-9)
    np.testing.assert_allclose(
        model.train_score_, list(map(compute_loss, model.staged_predict(X))), 1e-6
    )
    assert model.train_score_[-1] < 0.8 * compute_loss(baseline)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
def test_leaf_values_minimize_the_loss_of_their_rows(data, loss):
    X, y, weights = data
    model = fit_clone(
        MODEL, *data, loss=loss, n_estimators=1, learning_rate=1.0, min_samples_leaf=20
    )
    abs_residuals = np.abs(y - model.baseline_)
    delta = np.quantile(abs_residuals, 0.8, weights=weights, method="inverted_cdf")
    for leaf in np.unique(model.apply(X)):
        rows = model.apply(X)[:, 0] == leaf

        def compute_loss(value, leaf_y=y[rows], weights=weights[rows]):
            if loss == "huber":
                return huber(delta, leaf_y - value) @ weights
            return METRICS[loss](leaf_y, value + 0 * leaf_y, sample_weight=weights)

        min_loss = minimize_scalar(compute_loss, bounds=(0, y.max())).fun
        assert compute_loss(model.predict(X[rows])[0]) <= min_loss * (
            1.01 if loss == "huber" else 1 + 1e-6
        )


@pytest.mark.parametrize(("alias", "name"), [("ls", "squared_error"), ("lad", "absolute_error")])
def test_loss_aliases_give_the_same_model(data, alias, name):
    assert_same_model(fit_clone(MODEL, *data, loss=alias), fit_clone(MODEL, *data, loss=name))


@pytest.mark.parametrize("loss", [*METRICS, "huber"])
def test_predictions_scale_with_y(data, loss):
    X, y, _ = data
    unscaled, scaled = (
        fit_clone(MODEL, X, y * unit, loss=loss, n_iter_no_change=2, random_state=0)
        for unit in (1, 2.0**-30)
    )
    np.testing.assert_allclose(scaled.predict(X) * 2**30, unscaled.predict(X), rtol=1e-6)


@pytest.mark.parametrize("loss", [*METRICS, "huber"])
def test_integer_weights_equal_repeated_rows(data, loss):
    X, y, _ = data
    frequency_weights = np.arange(400) % 4
    repeated = fit_clone(
        MODEL, X.repeat(frequency_weights, axis=0), y.repeat(frequency_weights), loss=loss
    )
    assert_same_model(fit_clone(MODEL, X, y, frequency_weights, loss=loss), repeated)


@pytest.mark.parametrize(
    ("loss", "zero_fraction"), [("lad", 0.7), ("quantile", 0.85), ("huber", 0.95)]
)
def test_robust_losses_fit_a_zero_inflated_target(rng, loss, zero_fraction):
    X = rng.random((2000, 3))
    y = (X[:, 0] > zero_fraction) * (1 + X[:, 1])
    assert fit_clone(MODEL, X, y, loss=loss, n_estimators=80).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("loss", "y"), [("poisson", [-1, 2]), ("tweedie", [0, 0]), ("gamma", [0, 1])]
)
def test_targets_outside_the_loss_domain_raise(loss, y):
    with pytest.raises(ValueError, match="needs"):
        fit_clone(MODEL, [[0], [1]], y, loss=loss)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 3), ("exponential", 2)]
)
def test_classifier_reports_its_loss_and_starts_from_class_priors(loss, n_classes):
    X, signal = make_dataset()
    y = make_labels(signal**2, n_classes + 1).clip(1) - 1
    model = GradientBoostingClassifier(loss=loss, n_estimators=5).fit(X, y)
    expected = metrics.log_loss(y, model.predict_proba(X)) * (2 if n_classes == 2 else 1)
    if loss == "exponential":
        expected = np.exp((1 - 2 * y) * model.decision_function(X)).mean()
    assert model.train_score_[-1] == pytest.approx(expected)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    constant = fit_clone(model, X * 0, y, learning_rate=1e-12)
    np.testing.assert_allclose(constant.predict_proba(X)[0], np.bincount(y) / 300)


def test_regressor_boosts_the_residuals_of_init(data):
    X, y, weights = data
    init_predictions = LinearRegression().fit(X, y, weights).predict(X)
    expected = init_predictions + fit_clone(
        MODEL, X, y - init_predictions, weights, init="zero"
    ).predict(X)
    model = fit_clone(MODEL, *data, init=LinearRegression())
    np.testing.assert_allclose(model.predict(X), expected)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))


@pytest.mark.parametrize(("loss", "n_classes"), [("log_loss", 3), ("exponential", 2)])
def test_classifier_starts_from_init_probabilities(loss, n_classes):
    X, signal = make_dataset()
    y = np.array(list("abc"))[make_labels(signal, n_classes)]
    model = GradientBoostingClassifier(
        init=LogisticRegression(), loss=loss, n_estimators=2, learning_rate=1e-12
    )
    expected = LogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_baseline_plus_trees_equals_prediction(data):
    model = fit_clone(MODEL, *data)
    tree_sum = sum(tree.predict(data[0]) for tree in model.estimators_[:, 0])
    np.testing.assert_allclose(model.baseline_ + 0.1 * tree_sum, model.predict(data[0]))


def test_out_of_bag_loss_decreases_and_requires_subsampling(data):
    model = fit_clone(MODEL, *data, subsample=0.5, n_estimators=60, random_state=0)
    assert model.oob_score_ == model.oob_scores_[-1] < model.oob_scores_[:5].mean() / 2
    assert np.all(model.oob_improvement_[:5] > 0)
    assert not hasattr(fit_clone(MODEL, *data), "oob_scores_")


def test_huber_leaves_follow_a_rare_group_but_not_isolated_outliers(rng):
    X = rng.random((2000, 3))
    signal = X[:, 0] + 50 * (X[:, 1] > 0.96)
    y = signal + 0.05 * rng.normal(size=len(X))
    is_outlier = rng.random(len(X)) < 0.03
    model = GradientBoostingRegressor(loss="huber", n_estimators=100, learning_rate=0.1)
    predictions = model.fit(X, y + 1000 * is_outlier).predict(X)
    errors = np.abs(predictions - signal)
    assert np.median(errors[X[:, 1] > 0.96]) < 0.5
    assert np.quantile(errors[is_outlier], 0.9) < 2


def test_a_diverging_fit_raises_instead_of_predicting_nan(rng):
    model = GradientBoostingRegressor(n_estimators=500, learning_rate=10, max_depth=2)
    with pytest.raises(ValueError, match="Training diverged"):
        model.fit(rng.random((50, 2)), rng.random(50))
