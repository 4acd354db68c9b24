"""The searches that decide which candidates are cross-validated."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from arrayboost.training.gradient_boosting.tuning.cross_validation import CVResult

type Params = dict[str, Any]
"""Keyed by the estimator's parameter names."""
type DepthSearch = dict[int, float]
"""The depths to try in order, each with the relative improvement in loss that it must achieve."""

DEEPER_SEARCH: DepthSearch = {8: 0.0, 11: 0.0}
SHALLOWER_SEARCH: DepthSearch = {4: 0.002, 3: 0.004}
"""These need a margin, because a trial's high learning rate favors shallow trees."""


class Candidate(NamedTuple):
    params: Params
    additive_weight: float = 0.0
    """Boosting starts from this multiple of the additive model."""

    def replace_params(self, **params: Any) -> "Candidate":
        return self._replace(params=self.params | params)


class Trial(NamedTuple):
    candidate: Candidate
    result: CVResult


type TrialRunner = Callable[[Candidate], Trial]


def search_depths(
    run_trial: TrialRunner, initial: Trial, searches: Sequence[DepthSearch], noise: float
) -> Trial:
    """Follow each search from `initial` while the result improves. Return the best trial.

    `noise` is the relative difference in loss that is due to chance.
    """
    best = initial
    for search in searches:
        previous = initial
        for depth, margin in search.items():
            trial = run_trial(initial.candidate.replace_params(max_depth=depth))
            if not trial.result.improves_on(previous.result, margin + noise):
                break
            if best is previous or trial.result.improves_on(best.result, 0.0):
                best = trial
            previous = trial
    return best


def run_diverse_trials(run_trial: TrialRunner, params: Params, noise: float) -> list[Trial]:
    """Try models that suit different tables, and whose errors differ where several suit one.

    The first trial is that of `params` from a constant.
    """
    plain, n_sampled = Candidate(params), params["max_features"]
    mixed, smooth = Candidate(params, 0.5), Candidate(params, 0.9).replace_params(max_depth=3)
    few_features = mixed.replace_params(max_features=max(round(0.4 * n_sampled), 1))
    randomized = few_features.replace_params(max_depth=8, random_thresholds=1.0)
    trials = [*map(run_trial, (plain, mixed, smooth, few_features, randomized))]
    best = select_best_trial(trials)
    if best.candidate in (plain, mixed):
        deepest = search_depths(run_trial, best, [DEEPER_SEARCH], noise)
        trials += [deepest] if deepest is not best else []
    return trials


def select_best_trial(trials: Sequence[Trial]) -> Trial:
    best = trials[0]
    for trial in trials[1:]:
        if trial.result.improves_on(best.result, 0.0):
            best = trial
    return best
