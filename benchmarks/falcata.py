"""An estimator around Falcata's `train` function, its only API that accepts CuPy arrays."""

import numpy as np

from arrayboost.arrays import to_host


class FalcataEstimator:
    def __init__(self, objective, n_iterations, params):
        self.objective, self.n_iterations, self.params = objective, n_iterations, params

    def fit(self, X, y, group=None, X_val=None, y_val=None):
        import falcata

        params = self.params | {"objective": self.objective}
        if self.objective == "binary" and (n_classes := int(y.max()) + 1) > 2:
            params |= {"objective": "multiclass", "num_class": n_classes}
        training, validation_sets = falcata.Dataset(X, y, group=group, params=params), []
        if X_val is not None:
            validation_sets = [falcata.Dataset(X_val, y_val, reference=training, params=params)]
        self.booster = falcata.train(params, training, self.n_iterations, validation_sets or None)
        return self

    def predict(self, X):
        return self.booster.predict(to_host(X) if hasattr(X, "__cuda_array_interface__") else X)

    def predict_proba(self, X):
        probabilities = self.predict(X)
        return (
            probabilities
            if probabilities.ndim == 2
            else np.column_stack([1 - probabilities, probabilities])
        )
