"""An estimator around bonsai's `train` function, which accepts CuPy arrays without a copy.

bonsai has no wheels for this project's Python. `fit_in_interpreter` therefore runs this module
under another interpreter, which needs only NumPy besides.
"""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


class BonsaiEstimator:
    def __init__(self, objective, params):
        self.objective, self.params = objective, params

    def fit(self, X, y, X_val=None, y_val=None, sample_weight=None):
        import bonsai

        params = self.params | {"dispatch.objective_name": self.objective}
        if self.objective == "logloss" and (n_classes := int(y.max()) + 1) > 2:
            params |= {"dispatch.objective_name": "softmax", "objective.n_classes": n_classes}
        # A `Dataset` bins host arrays on the GPU too, and keeps the validation rows there.
        training = bonsai.Dataset(
            _convert_frame(X),
            y.astype(np.float32),
            None if sample_weight is None else sample_weight.astype(np.float32),
            max_bin=params.pop("bin_mapper.max_bin"),
            device="cuda" if params["dispatch.grower_name"].startswith("cuda") else "cpu",
            n_threads=params["parallel.n_threads"],
        )
        validation = None
        if X_val is not None:
            y_val = y_val.astype(np.float32)
            validation = bonsai.Dataset(_convert_frame(X_val), y_val, reference=training)
        self.model = bonsai.train(params, training, eval_set=validation)
        return self

    def predict(self, X):
        return self.model.predict(_convert_to_host(X))

    def predict_proba(self, X):
        probabilities = self.model.predict_proba(_convert_to_host(X))
        if probabilities.ndim == 2:
            return probabilities
        return np.column_stack([1 - probabilities, probabilities])


def _convert_frame(X):
    """bonsai reads only row-major float32 arrays."""
    return np.ascontiguousarray(X, np.float32) if hasattr(X, "columns") else X


def _convert_to_host(X):
    return X.get() if hasattr(X, "__cuda_array_interface__") else _convert_frame(X)


def fit_in_interpreter(python: str, *arguments):
    """Return `time_fits(*arguments)`, computed under the interpreter `python`."""
    output = subprocess.check_output(
        [python, "-m", "benchmarks.bonsai"],
        input=pickle.dumps(arguments),
        cwd=Path(__file__).parents[1],
        env={key: value for key, value in os.environ.items() if key != "PYTHONPATH"},
    )
    return pickle.loads(output)


def time_fits(model, fit_params, method, X_test, max_repeats, budget_seconds):
    """Return the minimum seconds of several fits, and the predictions of `method`."""
    times = []
    while len(times) < max_repeats and sum(times) < budget_seconds:
        start = time.perf_counter()
        model.fit(**fit_params)
        times.append(time.perf_counter() - start)
    return min(times), getattr(model, method)(X_test)


if __name__ == "__main__":
    import bonsai  # noqa: F401  # Its import is not timed.

    # bonsai prints to the standard output.
    with os.fdopen(os.dup(1), "wb") as result_file:
        os.dup2(2, 1)
        pickle.dump(time_fits(*pickle.load(sys.stdin.buffer)), result_file)
