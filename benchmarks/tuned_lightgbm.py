"""LightGBM as a practitioner tunes it: Optuna trials, then the mean of five folds' models."""

import math

import lightgbm
import numpy as np
import optuna
from sklearn.model_selection import KFold, StratifiedKFold

FOLD_COUNT = 5
VALIDATION_ROWS = 1500
"""A trial uses folds until they have validated this many rows."""
LEARNING_RATE, MAX_ITERATIONS, EARLY_STOPPING_ROUNDS = 0.05, 2000, 50


class TunedLightGBM:
    def __init__(self, n_classes, trial_count, threads):
        self.n_classes, self.trial_count = n_classes, trial_count
        objective = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
        self.fixed_params = {
            "objective": objective,
            "num_class": n_classes if n_classes > 2 else 1,
            "learning_rate": LEARNING_RATE,
            "bagging_freq": 1,
            "num_threads": threads,
            "verbose": -1,
        }

    def fit(self, X, y):
        splitter = StratifiedKFold if self.n_classes else KFold
        folds = list(splitter(FOLD_COUNT, shuffle=True, random_state=0).split(X, y))
        trial_folds = folds[: math.ceil(FOLD_COUNT * VALIDATION_ROWS / len(y))]

        def compute_loss(trial):
            params = suggest_params(trial)
            models = [self._train_fold(params, X, y, *fold) for fold in trial_folds]
            return np.mean([[*model.best_score["valid_0"].values()] for model in models])

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(compute_loss, self.trial_count)
        self.models = [self._train_fold(study.best_params, X, y, *fold) for fold in folds]
        return self

    def _train_fold(self, params, X, y, train_rows, test_rows):
        training = lightgbm.Dataset(X.iloc[train_rows], y[train_rows])
        return lightgbm.train(
            self.fixed_params | params,
            training,
            MAX_ITERATIONS,
            [training.create_valid(X.iloc[test_rows], y[test_rows])],
            callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
        )

    def predict(self, X):
        return np.mean([model.predict(X) for model in self.models], axis=0)

    predict_proba = predict


def suggest_params(trial):
    return {
        "num_leaves": trial.suggest_int("num_leaves", 4, 128, log=True),
        "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 100, log=True),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1),
        "lambda_l1": trial.suggest_float("lambda_l1", 1e-3, 10, log=True),
        "lambda_l2": trial.suggest_float("lambda_l2", 1e-3, 30, log=True),
    }
