"""The training loop, shared by gradient boosting, AdaBoost, bagging and cross-validation."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import tee

from arrayboost.backends.common.hashing import hash_random
from arrayboost.training.algorithm import TrainingAlgorithm
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.state import TrainingState


def train[A: TrainingAlgorithm](
    algorithm: A,
    iterations: range,
    seed: int,
    callbacks: Sequence[TrainingCallback] = (),
    label: str = "Training",
) -> TrainingState[A]:
    """Run `iterations` of `algorithm`, or fewer if it or a callback gives a reason to stop.

    An iteration's seed depends only on `seed` and its index, so a warm start, whose `iterations`
    start above 0, trains the same model as one longer fit. Callbacks run in the order given.
    """
    state = TrainingState(algorithm, iterations, label)
    seeds, scheduled_seeds = tee(hash_random(seed, iteration) for iteration in iterations)
    algorithm.schedule(scheduled_seeds)
    with ExitStack() as cleanup:
        for callback in callbacks:
            callback.before_training(state)
            cleanup.callback(callback.after_training, state)
        for iteration_seed in seeds:
            if state.stop_reason:
                break
            for callback in callbacks:
                callback.before_iteration(state)
            estimators = algorithm.run_iteration(iteration_seed, state.history)
            if estimators is None:
                break
            state.estimators.append(estimators)
            for callback in callbacks:
                callback.after_iteration(state)
    return state
