"""Time to reach XGBoost's test loss with many classes, many outputs, and a loss written in Python.

XGBoost runs a fixed number of iterations. An untimed arrayboost fit finds the first iteration that
reaches the same test loss, and a fit of that many iterations is timed. Both times include binning.
"""

import argparse
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
import xgboost

from arrayboost import CustomLoss, GradientBoostingClassifier, GradientBoostingRegressor

STRATEGIES = "one_output_per_tree", "multi_output_tree"
TARGET_SPEEDUP, N_FACTORS, MAX_ITERATION_RATIO = 5, 8, 5
HEADER = """\
| Task | XGBoost's trees | Its loss | Its s | Our iterations | Our loss | Our s | Speedup |
| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |"""


class PseudoHuber(CustomLoss):
    def value(self, y, scores):
        return (1 + (scores - y) ** 2) ** 0.5 - 1

    def gradient(self, y, scores):
        return (scores - y) * self.hessian(y, scores)

    def hessian(self, y, scores):
        """Return an upper bound on the hessian, which limits steps where the loss is linear."""
        return 1 / (1 + (scores - y) ** 2) ** 0.5


def pseudo_huber_objective(y, scores):
    hessians = PseudoHuber().hessian(y, scores)
    return (scores - y) * hessians, hessians


class Task(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    """The last fifth of the rows is for testing."""
    create_arrayboost: Callable
    create_xgboost: Callable
    loss: Callable
    strategies: tuple[str, ...] = STRATEGIES


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks.multi_output", description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--custom-rows", type=int, default=300_000, help="for the custom loss")
    parser.add_argument("--features", type=int, default=28)
    parser.add_argument("--outputs", type=int, default=100, help="also the class count")
    parser.add_argument("--iterations", type=int, default=20, help="for XGBoost")
    parser.add_argument("--depth", type=int, default=6)
    parser.add_argument("--learning-rate", type=float, default=0.2)
    parser.add_argument("--threads", type=int, default=2)
    return parser.parse_args()


def make_signals(n_rows, n_features, n_outputs):
    """Return X, and unit-variance linear combinations of `N_FACTORS` nonlinear functions of it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + n_rows // 4, n_features)).astype(np.float32)
    first, second, third = X.T[rng.integers(0, n_features, (3, N_FACTORS))]
    mixed = (np.tanh(2 * first) + second * (third > 0)).T @ rng.normal(size=(N_FACTORS, n_outputs))
    return X, (mixed - mixed.mean(axis=0)) / mixed.std(axis=0)


def make_tasks(arguments):
    rng, n_outputs = np.random.default_rng(1), arguments.outputs
    X, signal = make_signals(arguments.rows, arguments.features, n_outputs)
    classes = np.argmax(2 * signal + rng.gumbel(size=signal.shape), axis=1)
    classes[:n_outputs] = np.arange(n_outputs)  # XGBoost needs every class among the training rows.
    models = GradientBoostingClassifier, xgboost.XGBClassifier
    yield Task(f"{n_outputs} classes", X, classes, *models, log_loss)

    y = signal + 0.5 * rng.normal(size=signal.shape)
    models = GradientBoostingRegressor, xgboost.XGBRegressor
    yield Task(
        f"{n_outputs} outputs", X, y, *models, lambda y, predicted: np.mean((y - predicted) ** 2)
    )

    X, signal = make_signals(arguments.custom_rows, arguments.features, 1)
    create_arrayboost = partial(GradientBoostingRegressor, loss=PseudoHuber())
    create_xgboost = partial(xgboost.XGBRegressor, objective=pseudo_huber_objective, base_score=0.0)
    y = signal[:, 0] + 0.3 * rng.standard_t(3, len(X))
    yield Task(
        "custom loss", X, y, create_arrayboost, create_xgboost, pseudo_huber_loss, STRATEGIES[:1]
    )


def log_loss(y, probabilities):
    return -np.log(probabilities[np.arange(len(y)), y]).mean()


def pseudo_huber_loss(y, scores):
    return PseudoHuber().value(y, scores).mean()


def time_fit(model, X, y):
    start = perf_counter()
    model.fit(X, y)
    return perf_counter() - start


def compare_libraries(task, arguments):
    n_train = len(task.X) - len(task.X) // 5
    (X, X_test), (y, y_test) = np.split(task.X, [n_train]), np.split(task.y, [n_train])
    params = {"max_depth": arguments.depth, "learning_rate": arguments.learning_rate}
    params |= {"n_jobs": arguments.threads}
    method = "predict_proba" if task.loss is log_loss else "predict"
    create_arrayboost = partial(task.create_arrayboost, multi_strategy=STRATEGIES[1], **params)
    # This fit also loads our kernels.
    pilot_model = create_arrayboost(n_estimators=MAX_ITERATION_RATIO * arguments.iterations).fit(
        X, y
    )
    losses = [
        task.loss(y_test, stage) for stage in getattr(pilot_model, f"staged_{method}")(X_test)
    ]
    for strategy in task.strategies:
        xgboost_model = task.create_xgboost(
            n_estimators=arguments.iterations, multi_strategy=strategy, **params
        )
        xgboost_seconds = time_fit(xgboost_model, X, y)
        target_loss = task.loss(y_test, getattr(xgboost_model, method)(X_test))
        reached_indices = [index for index, loss in enumerate(losses) if loss <= target_loss]
        last_index = reached_indices[0] if reached_indices else int(np.argmin(losses))
        seconds = time_fit(create_arrayboost(n_estimators=last_index + 1), X, y)
        ratio = f"{xgboost_seconds / seconds:.1f}" if reached_indices else "not reached"
        print(
            f"| {task.name} | {strategy} | {target_loss:.4f} | {xgboost_seconds:.2f} | "
            f"{last_index + 1} | {losses[last_index]:.4f} | {seconds:.2f} | {ratio} |",
            flush=True,
        )


def main():
    arguments = parse_arguments()
    print(
        f"xgboost {xgboost.__version__}, {arguments.iterations} iterations, "
        f"{arguments.threads} threads"
    )
    print(f"With many classes or outputs, the target is {TARGET_SPEEDUP} times as fast.\n{HEADER}")
    for task in make_tasks(arguments):
        compare_libraries(task, arguments)


if __name__ == "__main__":
    main()
