"""`offset` is added to every raw prediction, and a model fitted with one requires one."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_poisson_deviance

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor, plot
from arrayboost.arrays import to_host
from tests.helpers import assert_same_model, make_dataset, make_labels, predict_scores

FIXED_PARAMS = {
    "n_estimators": 3,
    "learning_rate": 0.3,
    "max_depth": 2,
    "n_jobs": 1,
    "random_state": 0,
}
X, SIGNAL = make_dataset(200)
OFFSETS = np.random.default_rng(1).normal(size=(200, 3))
OFFSET, COUNTS = OFFSETS[:, 0], np.round(np.exp(SIGNAL / 2 + OFFSETS[:, 0]))


def make_regressor(**params):
    return GradientBoostingRegressor(**FIXED_PARAMS | params)


def make_classifier(**params):
    return GradientBoostingClassifier(**FIXED_PARAMS | params)


CASES = {
    "squared": (make_regressor(), SIGNAL, OFFSET),
    "huber": (make_regressor(loss="huber"), SIGNAL, OFFSET),
    "poisson": (make_regressor(loss="poisson"), COUNTS, OFFSET),
    "binary": (make_classifier(), make_labels(SIGNAL), OFFSET),
    "three classes": (make_classifier(), make_labels(SIGNAL, 3), OFFSETS),
}
parametrize_cases = pytest.mark.parametrize(("model", "y", "offset"), CASES.values(), ids=CASES)


@parametrize_cases
def test_model_and_predictions_match_between_backends(to_device_backend, model, y, offset):
    cpu_model = clone(model).fit(X, y, offset=offset)
    device_model = clone(model).fit(to_device_backend(X), y, offset=to_device_backend(offset))
    assert_same_model(cpu_model, device_model)
    for predict_offset in (offset, to_device_backend(offset), 0):
        expected = cpu_model.predict(X, offset=predict_offset)
        *_, last = device_model.staged_predict(to_device_backend(X), offset=predict_offset)
        np.testing.assert_array_equal(to_host(last), expected)
        np.testing.assert_array_equal(
            to_host(device_model.predict(to_device_backend(X), offset=predict_offset)), expected
        )


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile", "huber"])
def test_offset_with_identity_link_equals_subtracting_it_from_y(loss):
    y, model = SIGNAL + 100 * OFFSET, make_regressor(loss=loss, n_iter_no_change=2, n_estimators=30)
    subtracted = clone(model).fit(X, y - 100 * OFFSET)
    model.fit(X, y, offset=100 * OFFSET)
    np.testing.assert_allclose(model.predict(X, offset=0), subtracted.predict(X), atol=1e-9)
    np.testing.assert_allclose(model.curves_["validation"], subtracted.curves_["validation"])


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_log_link_baseline_has_zero_gradient(rng, loss, power):
    y, weights = COUNTS + 0.5, rng.uniform(1, 3, 200)
    means = np.exp(
        make_regressor(loss=loss).fit(X, y, weights, offset=OFFSET + 500).baseline_ + 500
    )
    means = means * np.exp(OFFSET)
    assert abs(weights @ ((y - means) * means ** (1 - power))) < 1e-8


@pytest.mark.parametrize("offset_scale", [1, 10])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_loss_baseline_reproduces_the_class_weights(rng, n_classes, offset_scale):
    y, weights = make_labels(SIGNAL, 5) % n_classes, rng.uniform(1, 3, 200)
    offset = offset_scale * OFFSETS[:, : 1 if n_classes == 2 else 3] + 7
    raw_predictions = make_classifier().fit(X, y, weights, offset=offset).baseline_ + offset
    probabilities = softmax(
        np.hstack([0 * raw_predictions, raw_predictions]) if n_classes == 2 else raw_predictions,
        axis=1,
    )
    np.testing.assert_allclose(weights @ probabilities, np.bincount(y, weights), rtol=1e-7)


def test_exponential_loss_baseline_balances_the_classes():
    y = make_labels(SIGNAL)
    raw_predictions = (
        make_classifier(loss="exponential").fit(X, y, offset=OFFSET).baseline_ + OFFSET
    )
    assert np.exp(-raw_predictions[y == 1]).sum() == pytest.approx(
        np.exp(raw_predictions[y == 0]).sum()
    )


@parametrize_cases
def test_every_prediction_method_includes_the_offset(model, y, offset):
    model = clone(model).fit(X, y, offset=offset)
    shap_sums = model.shap_values(X, offset=offset).sum(axis=-1)
    np.testing.assert_allclose(shap_sums - offset, model.shap_values(X, offset=0).sum(axis=-1))
    if is_classifier(model):
        np.testing.assert_allclose(model.decision_function(X, offset=offset), shap_sums, atol=1e-9)
        probabilities = model.predict_proba(X, offset=offset)
        np.testing.assert_array_equal(model.predict(X, offset=offset), probabilities.argmax(axis=1))
        np.testing.assert_allclose(model.predict_log_proba(X, offset=offset), np.log(probabilities))
        np.testing.assert_array_equal(
            [*model.staged_predict_proba(X, offset=offset)][-1], probabilities
        )
        *_, last = model.staged_decision_function(X, offset=offset)
        np.testing.assert_allclose(last, shap_sums, atol=1e-9)
    else:
        expected = np.exp(shap_sums) if model.loss == "poisson" else shap_sums
        np.testing.assert_allclose(model.predict(X, offset=offset), expected, atol=1e-9)
    score = model.score(X, y, offset=offset)
    assert score == [*model.staged_score(X, y, offset=offset)][-1] != model.score(X, y, offset=0)


@parametrize_cases
def test_weights_repeat_and_drop_offsets_with_their_rows(model, y, offset):
    frequency_weights, invalid_offset = np.arange(200) % 3, offset.copy()
    invalid_offset[frequency_weights == 0] = -np.inf
    weighted = clone(model).fit(X, y, frequency_weights, offset=invalid_offset)
    X_all, y_all, offset_all = (
        np.repeat(part, frequency_weights, axis=0) for part in (X, y, offset)
    )
    assert_same_model(weighted, clone(model).fit(X_all, y_all, offset=offset_all))


def test_validation_score_uses_offset_val():
    validation_data = {"X_val": X[150:], "y_val": COUNTS[150:]}
    model, training = make_regressor(loss="poisson"), (X[:150], COUNTS[:150])
    model.fit(*training, offset=OFFSET[:150], offset_val=OFFSET[150:], **validation_data)
    stages = model.staged_predict(X[150:], offset=OFFSET[150:])
    expected = [mean_poisson_deviance(COUNTS[150:], stage) for stage in stages]
    np.testing.assert_allclose(model.validation_score_, expected)
    with pytest.raises(ValueError, match="both offset and offset_val"):
        model.fit(*training, offset=OFFSET[:150], **validation_data)


def test_cross_validation_of_auto_params_uses_the_offset():
    model = GradientBoostingRegressor(n_jobs=1, learning_rate=0.3, max_depth=2)
    y = SIGNAL + OFFSET
    chosen = clone(model).fit(X, y, offset=SIGNAL).chosen_
    assert chosen == clone(model).fit(X, y - SIGNAL).chosen_ != clone(model).fit(X, y).chosen_


@parametrize_cases
def test_omitted_offset_raises_value_error_after_loading(tmp_path, model, y, offset):
    clone(model).fit(X, y, offset=offset).save(tmp_path / "model")
    loaded = arrayboost.load(tmp_path / "model").set_params(warm_start=True, n_estimators=5)
    for method in (
        loaded.predict,
        loaded.shap_values,
        lambda X: predict_scores(loaded, X),
        lambda X: next(loaded.staged_predict(X)),
        lambda X: loaded.score(X, y),
        lambda X: loaded.fit(X, y),
    ):
        with pytest.raises(ValueError, match="offset"):
            method(X)
    expected = clone(model).set_params(n_estimators=5).fit(X, y, offset=offset)
    assert_same_model(loaded.fit(X, y, offset=offset), expected)
    assert len(loaded.set_params(warm_start=False).fit(X, y).predict(X)) == 200


def test_shap_summary_plot_does_not_require_an_offset():
    from matplotlib.figure import Figure

    model = make_regressor().fit(X, SIGNAL, offset=OFFSET)
    assert plot.shap_summary(model, X, ax=Figure().subplots()).get_yticklabels()


@pytest.mark.parametrize(
    ("model", "y", "offset", "message"),
    [
        (make_regressor(), SIGNAL, OFFSET[1:], r"shape \(200,\)"),
        (make_regressor(), SIGNAL, OFFSETS, r"shape \(200,\)"),
        (make_regressor(), SIGNAL, OFFSET * np.nan, "offset contains NaN"),
        (make_regressor(), SIGNAL, ["high"] * 200, "offset must hold numbers"),
        (make_classifier(), make_labels(SIGNAL, 3), OFFSET, r"shape \(200, 3\)"),
        (
            make_regressor(init=LinearRegression()),
            SIGNAL,
            OFFSET,
            "either an offset or an estimator",
        ),
    ],
)
def test_invalid_offset_raises_value_error(model, y, offset, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, offset=offset)
