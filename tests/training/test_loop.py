"""The training loop's contract with algorithms and callbacks."""

import pytest

from arrayboost.training.algorithm import TrainingAlgorithm
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.loop import train


class SeedAlgorithm(TrainingAlgorithm):
    """Each iteration's estimator is its seed. It rejects those after `max_iterations`."""

    def __init__(self, max_iterations=100):
        self.max_iterations = max_iterations

    def run_iteration(self, seed, history):
        if len(history.train_score) == self.max_iterations:
            self.stop_reason = "rejected"
            return None
        history.train_score.append(float(seed))
        return [seed]


class HookRecorder(TrainingCallback):
    def __init__(self):
        self.calls = []

    def before_training(self, state):
        self.calls.append("start")

    def before_iteration(self, state):
        self.calls.append("before")

    def after_iteration(self, state):
        self.calls.append("after")

    def after_training(self, state):
        self.calls.append("end")


class AfterIteration(TrainingCallback):
    def __init__(self, function):
        self.after_iteration = function


def test_iteration_seeds_do_not_depend_on_the_first_iteration():
    complete, resumed = (train(SeedAlgorithm(), range(start, 5), 7) for start in (0, 2))
    assert len(set(complete.get_best_estimators())) == 5
    assert resumed.get_best_estimators() == complete.get_best_estimators()[2:]


def test_rejected_iteration_is_discarded_and_stops_training():
    recorder = HookRecorder()
    state = train(SeedAlgorithm(max_iterations=1), range(5), 7, [recorder])
    assert (state.n_completed, state.stop_reason) == (1, "rejected")
    assert recorder.calls == ["start", "before", "after", "before", "end"]


def test_later_callbacks_see_the_iteration_that_a_callback_interrupts():
    def interrupt_training(state):
        state.interrupt_reason = "interrupted"

    recorder = HookRecorder()
    state = train(SeedAlgorithm(), range(5), 7, [AfterIteration(interrupt_training), recorder])
    assert (state.n_completed, state.stop_reason) == (1, "interrupted")
    assert recorder.calls == ["start", "before", "after", "end"]


def test_after_training_runs_when_a_callback_raises():
    def raise_error(state):
        raise RuntimeError("callback failed")

    recorder = HookRecorder()
    with pytest.raises(RuntimeError, match="callback failed"):
        train(SeedAlgorithm(), range(5), 7, [recorder, AfterIteration(raise_error)])
    assert recorder.calls == ["start", "before", "after", "end"]


def test_snapshot_is_unchanged_by_later_iterations():
    snapshots = []
    callback = AfterIteration(lambda state: snapshots.append(state.take_snapshot()))
    train(SeedAlgorithm(max_iterations=3), range(5), 7, [callback])
    assert [(s.n_completed, s.history.n_iterations, s.stop_reason) for s in snapshots] == [
        (count, count, None) for count in (1, 2, 3)
    ]
