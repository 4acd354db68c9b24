"""The callback that records the scores of the evaluation sets after each iteration."""

from arrayboost.model.history import History
from arrayboost.training.algorithm import Ensemble, EnsembleAlgorithm
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.evaluator import Evaluators
from arrayboost.training.state import TrainingState


class EvaluationMonitor(TrainingCallback):
    def __init__(self, evaluators: Evaluators) -> None:
        self.evaluators = evaluators

    def resume(self, ensemble: Ensemble, history: History) -> None:
        """Add the predictions of the ensemble that a warm start continues."""
        self._update_evaluators(ensemble, history)

    def after_iteration(self, state: TrainingState[EnsembleAlgorithm]) -> None:
        history, (sets, train) = state.history, self.evaluators
        if train is not None or any(each.recorded_scores is None for each in sets):
            self._update_evaluators(state.algorithm.build_ensemble(state.estimators[-1]), history)
        if train is not None:
            history.train_score.append(train.compute_score())
        for index, evaluation_set in enumerate(sets):
            scores = {
                name: evaluation_set.compute_score(name) for name in evaluation_set.evaluators
            }
            history.append_scores(index, scores)
        history.validation_score.append(next(iter(scores.values())))

    def _update_evaluators(self, ensemble: Ensemble, history: History) -> None:
        for evaluation_set in self.evaluators.sets:
            evaluation_set.update(ensemble, history)
        if self.evaluators.train is not None:
            self.evaluators.train.update(ensemble, history)
