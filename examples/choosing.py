"""Compare a random forest, AdaBoost and gradient boosting on four synthetic datasets."""

import numpy as np
from sklearn.datasets import make_friedman1

from arrayboost import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor

MODELS = {
    "Forest": RandomForestRegressor(),
    "AdaBoost": AdaBoostRegressor(max_depth=6),
    "Gradient boosting": GradientBoostingRegressor(),
    "Gradient boosting, absolute error": GradientBoostingRegressor(loss="absolute_error"),
}
# Row count, standard deviation of the noise, and fraction of targets that are outliers.
DATASETS = {
    "Small": (200, 1, 0),
    "Large": (20_000, 1, 0),
    "Noisy": (3000, 8, 0),
    "Outliers": (3000, 1, 0.05),
}

X_test, y_true = make_friedman1(5000, noise=0, random_state=1)
print("Root mean squared error against the true function\n")
print("| Data |", " | ".join(MODELS), "|")
print("| --- |" + " ---: |" * len(MODELS))
for name, (n_rows, noise, outlier_fraction) in DATASETS.items():
    X, y = make_friedman1(n_rows, noise=noise, random_state=0)
    y[: int(outlier_fraction * n_rows)] += 200
    fitted_models = (model.set_params(random_state=0).fit(X, y) for model in MODELS.values())
    errors = [np.sqrt(np.mean((model.predict(X_test) - y_true) ** 2)) for model in fitted_models]
    print(f"| {name} |", " | ".join(f"{error:.2f}" for error in errors), "|")
