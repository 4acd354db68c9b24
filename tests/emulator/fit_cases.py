"""The fits whose synchronizations and host calls are counted, on data small enough to emulate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from tests.helpers import make_dataset, make_labels

N_ROWS, N_FEATURES, ROWS_PER_QUERY = 300, 3, 10
# The limit exceeds every iteration count, so early stopping is evaluated but never triggers.
EARLY_STOPPING = {"n_iter_no_change": 1000}


class FitCase(NamedTuple):
    estimator: Any
    make_fit_arguments: Callable[[], dict]

    def fit(self, n_iterations, device):
        """Fit a clone with no callback, and assert that it ran all `n_iterations`."""
        model = clone(self.estimator).set_params(n_estimators=n_iterations, device=device)
        model.fit(**self.make_fit_arguments())
        # Unlike `n_estimators_`, the curves include the iterations after the best one.
        n_completed = max([model.n_estimators_, *map(len, model.curves_.values())])
        assert n_completed == n_iterations, (
            f"The fit stopped after {n_completed} of {n_iterations} iterations: "
            f"{model.stop_reason_}"
        )
        return model


def make_regression(n_rows=N_ROWS, seed=0):
    X, y = make_dataset(n_rows, N_FEATURES, seed=seed)
    return {"X": X, "y": y}


def make_classification(n_classes=2, seed=0):
    arguments = make_regression(seed=seed)
    return arguments | {"y": make_labels(arguments["y"], n_classes)}


def make_seven_classes():
    return make_classification(n_classes=7)


def make_noise_on_grid():
    """Return a random target on a 16 x 17 grid, so that every tree can grow 255 leaves."""
    X = np.column_stack(np.divmod(np.arange(16.0 * 17), 17))
    return {"X": X, "y": np.random.default_rng(0).normal(size=len(X))}


def make_validated_classification():
    validation = make_classification(seed=1)
    return make_classification() | {"X_val": validation["X"], "y_val": validation["y"]}


def make_evaluated_classification():
    pairs = [tuple(make_classification(seed=seed).values()) for seed in (0, 1)]
    return make_classification() | {"eval_set": pairs}


def make_ranking():
    return make_classification(n_classes=4) | {"qid": np.arange(N_ROWS) // ROWS_PER_QUERY}


def make_integer_weighted_classification():
    weights = np.random.default_rng(1).integers(1, 5, N_ROWS)
    return make_classification() | {"sample_weight": weights}


def make_real_weighted_classification():
    weights = np.random.default_rng(1).lognormal(0, 0.5, N_ROWS)
    return make_classification() | {"sample_weight": weights}


def make_categorical_frame():
    """Return a frame with a numeric column and columns of 5 and 20 categories."""
    rng, arguments = np.random.default_rng(1), make_regression()
    frame, signal = pd.DataFrame({"numeric": arguments["X"][:, 0]}), arguments["y"]
    for n_categories in (5, 20):
        codes = rng.integers(0, n_categories, N_ROWS)
        names = [f"category_{code}" for code in range(n_categories)]
        frame[f"categorical_{n_categories}"] = pd.Categorical.from_codes(codes, names)
        signal = signal + rng.normal(size=n_categories)[codes]
    return {"X": frame, "y": make_labels(signal)}


_TREE_PARAMETERS = {"max_depth": 3, "max_bins": 16, "random_state": 0}
_BOOSTING_PARAMETERS = _TREE_PARAMETERS | {"learning_rate": 0.1}


def _create_classifier(**parameters):
    return GradientBoostingClassifier(**_BOOSTING_PARAMETERS | parameters)


def _create_regressor(**parameters):
    return GradientBoostingRegressor(**_BOOSTING_PARAMETERS | parameters)


CASES = {
    "two classes": FitCase(_create_classifier(), make_classification),
    "validation rows": FitCase(_create_classifier(**EARLY_STOPPING), make_validated_classification),
    "AUC": FitCase(
        _create_classifier(scoring="roc_auc", **EARLY_STOPPING), make_validated_classification
    ),
    "two sets, three metrics": FitCase(
        _create_classifier(scoring=["average_precision", "f1", "loss"], **EARLY_STOPPING),
        make_evaluated_classification,
    ),
    "seven classes": FitCase(_create_classifier(), make_seven_classes),
    "vector leaves": FitCase(
        _create_classifier(multi_strategy="multi_output_tree"), make_seven_classes
    ),
    "255 leaves, best-first": FitCase(
        _create_regressor(max_depth=None, max_leaf_nodes=255, max_bins=17, l2_regularization=0.0),
        make_noise_on_grid,
    ),
    "absolute error": FitCase(_create_regressor(loss="absolute_error"), make_regression),
    "Huber": FitCase(_create_regressor(loss="huber"), make_regression),
    "ranking": FitCase(GradientBoostingRanker(**_BOOSTING_PARAMETERS), make_ranking),
    "AdaBoost": FitCase(AdaBoostClassifier(**_TREE_PARAMETERS), make_classification),
    # At a learning rate of 1, the average loss reaches 0.5 early, which ends the fit.
    "AdaBoost.R2": FitCase(AdaBoostRegressor(**_BOOSTING_PARAMETERS), make_regression),
    "squared error": FitCase(_create_regressor(loss="squared_error"), make_regression),
    "integer weights": FitCase(_create_classifier(), make_integer_weighted_classification),
    "real weights": FitCase(_create_classifier(), make_real_weighted_classification),
    "subsample": FitCase(_create_classifier(subsample=0.7), make_classification),
    "max_features": FitCase(_create_classifier(max_features=2), make_classification),
    "colsample_bytree": FitCase(
        _create_classifier(colsample_bytree=0.7, l1_regularization=0.5, min_child_weight=2.0),
        make_categorical_frame,
    ),
    "categorical frame": FitCase(_create_classifier(), make_categorical_frame),
}
