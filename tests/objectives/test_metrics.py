"""`scoring` selects the metric that is recorded on validation data and used for early stopping."""

import numpy as np
import pytest
from array_api_compat import array_namespace
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import clone

import arrayboost
from arrayboost import GradientBoostingClassifier, GradientBoostingRegressor, Metric, plot
from arrayboost.objectives.metrics import CLASSIFICATION_METRICS, REGRESSION_METRICS
from tests.helpers import assert_same_model, make_dataset, make_labels

FIXED_PARAMS = {
    "n_estimators": 2,
    "learning_rate": 0.5,
    "max_depth": 2,
    "n_jobs": 1,
    "random_state": 0,
}
CLASSIFIER, REGRESSOR = (
    GradientBoostingClassifier(**FIXED_PARAMS),
    GradientBoostingRegressor(**FIXED_PARAMS),
)
X, SIGNAL = make_dataset(300)
Y, WEIGHTS = np.column_stack([SIGNAL, X[:, 1], X[:, 2] + SIGNAL]), 0.1 + X[:, 3] ** 2
CASES = [
    *((CLASSIFIER, name, make_labels(SIGNAL)) for name in CLASSIFICATION_METRICS),
    *(
        (CLASSIFIER, name, make_labels(SIGNAL, 3))
        for name in CLASSIFICATION_METRICS
        if name != "roc_auc"
    ),
    *((CLASSIFIER, name, Y > 0) for name in ("accuracy", "roc_auc")),
    *((REGRESSOR, name, y) for name in REGRESSION_METRICS for y in (SIGNAL, Y)),
]


def fit_with_validation(model, y, weights=None, to_backend=np.asarray, **params):
    validation = {
        "X_val": to_backend(X[200:]),
        "y_val": to_backend(y[200:]),
        "sample_weight_val": weights,
    }
    return (
        clone(model)
        .set_params(**params)
        .fit(to_backend(X[:200]), to_backend(y[:200]), **validation)
    )


def compute_mae(y, predictions, weights):
    xp = array_namespace(y)
    return xp.sum(abs(y - predictions) * weights) / xp.sum(weights)


@pytest.mark.parametrize(("model", "name", "y"), CASES)
def test_builtin_metrics_match_scikit_learn_scorers(model, name, y):
    # Two small trees leave most of the predictions tied.
    for weights in (None, WEIGHTS[200:], np.arange(100) % 3):
        fitted = fit_with_validation(model, y, weights, scoring=name)
        expected = metrics.get_scorer(name)(fitted, X[200:], y[200:], sample_weight=weights)
        assert fitted.validation_score_[-1] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("model", "name", "y"), [CASES[k] for k in (1, 5, 7, 8, 10, 12, 19)])
def test_backends_compute_the_same_scores(to_device_backend, model, name, y):
    params = {"scoring": name, "n_estimators": 1}
    on_device = fit_with_validation(model, y, WEIGHTS[200:], to_device_backend, **params)
    assert_same_model(on_device, fit_with_validation(model, y, WEIGHTS[200:], **params))


@pytest.mark.parametrize(("model", "name"), [(CLASSIFIER, "roc_auc"), (REGRESSOR, None)])
def test_early_stopping_keeps_the_iteration_with_the_highest_score(model, name):
    y = SIGNAL > 0 if name else SIGNAL
    model = fit_with_validation(model, y, scoring=name, n_estimators=200, n_iter_no_change=4, tol=0)
    curve = model.curves_["validation"]
    assert 1 < model.n_estimators_ == np.argmax(curve) + 1 == len(curve) - 4
    assert "validation score did not improve" in model.stop_reason_


def test_custom_metric_stops_at_the_same_iteration_when_negated():
    params = {"n_estimators": 200, "n_iter_no_change": 3, "tol": 0.01}
    builtin, minimized, maximized = (
        fit_with_validation(REGRESSOR, SIGNAL, WEIGHTS[200:], scoring=scoring, **params)
        for scoring in (
            "neg_mean_absolute_error",
            Metric(compute_mae, greater_is_better=False),
            Metric(lambda *arrays: -compute_mae(*arrays), greater_is_better=True),
        )
    )
    assert 1 < builtin.n_estimators_ == minimized.n_estimators_ == maximized.n_estimators_ < 200
    np.testing.assert_allclose(minimized.curves_["validation"], -builtin.curves_["validation"])


def test_custom_metric_runs_on_the_device_and_is_not_saved(to_backend, tmp_path):
    metric = Metric(compute_mae, greater_is_better=False)
    fit_with_validation(CLASSIFIER, SIGNAL > 0, to_backend=to_backend, scoring=metric).save(
        tmp_path / "model"
    )
    loaded = arrayboost.load(tmp_path / "model")
    expected = np.abs(loaded.predict_proba(X[200:])[:, 1] - (SIGNAL[200:] > 0)).mean()
    assert loaded.validation_score_[-1] == pytest.approx(expected)
    with pytest.raises(ValueError, match="file does not keep it"):
        fit_with_validation(loaded, SIGNAL > 0)


def test_description_and_plot_name_the_metric():
    model = fit_with_validation(CLASSIFIER, SIGNAL > 0, scoring="roc_auc")
    assert model.describe().losses["validation roc_auc"] == model.validation_score_[-1]
    figure = plot.learning_curves(model, ax=Figure().subplots()).figure
    assert [ax.get_ylabel() for ax in figure.axes] == ["twice the log loss", "validation roc_auc"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"scoring": compute_mae}, "greater_is_better"),
        ({"scoring": "mean_squared_error"}, "neg_mean_squared_error"),
        ({"scoring": "roc_auc"}, "got 'roc_auc'"),
        ({"scoring": "r2", "loss": "quantile", "alpha": [0.1, 0.9]}, "several quantiles"),
        ({"scoring": Metric(lambda y, p, w: y - p, greater_is_better=True)}, "one finite number"),
        ({"scoring": Metric(lambda y, p, w: np.nan, greater_is_better=True)}, "one finite number"),
    ],
)
def test_invalid_scoring_raises(params, message):
    with pytest.raises(ValueError, match=message):
        fit_with_validation(REGRESSOR, SIGNAL, **params)


def test_scoring_that_cannot_be_computed_or_changes_on_warm_start_raises():
    with pytest.raises(ValueError, match="there are none"):
        clone(REGRESSOR).set_params(scoring="r2").fit(X, SIGNAL)
    model = fit_with_validation(REGRESSOR, SIGNAL, warm_start=True).set_params(scoring="r2")
    with pytest.raises(ValueError, match="cannot change scoring"):
        model.fit(X, SIGNAL, X_val=X, y_val=SIGNAL)
    with pytest.raises(ValueError, match="at least two classes"):
        fit_with_validation(CLASSIFIER, np.arange(300) < 100, scoring="roc_auc")
