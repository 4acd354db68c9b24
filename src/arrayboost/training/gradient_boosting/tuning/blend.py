"""A blend of the trials' models, for the final model to start from.

Selecting one of several nearly equal trials is mostly chance, and their average is better than any
of them. The best trial's trees are left out of the average and boosted last, on the residuals of
the rest. That is as accurate, and keeps the fit one run of boosting from some initial trees.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from arrayboost.arrays import Array
from arrayboost.backends.common.hashing import hash_random
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.evaluators import LossEvaluator
from arrayboost.training.gradient_boosting.fused import fuse_boosting
from arrayboost.training.gradient_boosting.tuning.additive_start import AdditiveStart
from arrayboost.training.gradient_boosting.tuning.cross_validation import CrossValidator, CVResult
from arrayboost.training.gradient_boosting.tuning.trials import Params, Trial, select_best_trial
from arrayboost.training.loop import train

_MAX_LOSS_GAP = 9.0
"""A trial's weight reaches 0 when its loss is this many times the noise above the best one."""
_MIN_RELATIVE_WEIGHT = 0.15
"""A trial with less than this fraction of the best one's weight is not worth its trees."""
_MAX_RELATIVE_COST = 1.4
"""The limit on the boosted trees' prediction cost, relative to that of a fit with no blend."""
_MAX_LEARNING_RATE = 0.1
"""A schedule is not shortened beyond this learning rate."""


class Member(NamedTuple):
    trial: Trial
    weight: float


def compute_member_weights(trials: Sequence[Trial], relative_noise: float) -> list[Member]:
    """Return the best trial and then those close to it, with weights that sum to 1."""
    best = select_best_trial(trials)
    loss = abs(best.result.loss)
    # A loss far below the initial one comes from few rows, and so is relatively noisier.
    initial_loss = abs(trials[0].result.initial_loss)
    max_gap = _MAX_LOSS_GAP * relative_noise * math.sqrt(loss) * math.sqrt(initial_loss)
    members = [Member(best, 1.0)]
    for trial in trials if max_gap > 0 else ():
        if trial is not best and not best.result.improves_on(trial.result, max_gap / loss):
            closeness = 1 - min(max(trial.result.loss - best.result.loss, 0) / max_gap, 1)
            if (weight := closeness * closeness) >= _MIN_RELATIVE_WEIGHT:
                members.append(Member(trial, weight))
    total = math.fsum(member.weight for member in members)
    return [Member(trial, weight / total) for trial, weight in members]


class Blend:
    """The weighted sum of the members' models, without the trees of the first member."""

    def __init__(
        self,
        members: Sequence[Member],
        additive_start: AdditiveStart,
        validator: CrossValidator,
        create_algorithm: Callable[[Params], GradientBoosting],
    ) -> None:
        self.additive_start, self.validator = additive_start, validator
        self.create_algorithm = create_algorithm
        self.additive_weight = math.fsum(
            weight * trial.candidate.additive_weight for trial, weight in members
        )
        self.members = members[1:]

    def run_trial(self, params: Params) -> CVResult:
        """Cross-validate boosting from the blend of each split's own models."""
        additive, predictors = self.additive_start, []
        for ((member_params, additive_weight), result), weight in self.members:
            predictor = self.validator.fit_splits(
                self.create_algorithm(member_params),
                result.n_iterations,
                partial(additive.predict_split, additive_weight),
            )
            predictors.append((weight, additive_weight, predictor))
        # The members' predictions include their multiples of the additive model.
        remainder = self.additive_weight - math.fsum(w * a for w, a, _ in predictors)

        def predict_start(split_index: int, evaluator: LossEvaluator) -> Array:
            predictions = additive.predict_split(remainder, split_index, evaluator)
            for weight, _, predictor in predictors:
                predictions += predictor(split_index, evaluator) * weight
            return predictions

        boosting = self.create_algorithm(params)
        return self.validator.run(boosting, "Trying a blend", math.inf, predict_start)

    def build_ensemble(
        self, schedules: Sequence[Params], has_vector_leaves: bool
    ) -> TreeEnsemble | None:
        """Train on all the rows, and return the trees that the first member starts from.

        `schedules` has the parameters of every member, including the first.
        """
        rate = schedules[0]["learning_rate"]
        build_additive = partial(
            self.additive_start.build_ensemble,
            learning_rate=rate,
            has_vector_leaves=has_vector_leaves,
        )
        parts = [build_additive(self.additive_weight)] if self.additive_weight else []
        for index, (trial, weight) in enumerate(self.members, 1):
            member_params = schedules[index]
            boosting = self.create_algorithm(member_params)
            if trial.candidate.additive_weight:
                boosting.train_evaluator.update(build_additive(trial.candidate.additive_weight))
            state = train(
                fuse_boosting(boosting, None),
                range(member_params["n_estimators"]),
                hash_random(self.validator.seed, index),
                self.validator.callbacks,
                f"Training blend member {index}",
            )
            ensemble = boosting.build_ensemble(state.get_best_estimators())
            # A gain is that of a full step, so their sum is inversely proportional to the rate.
            gains = ensemble.gains * (weight * boosting.learning_rate / rate)
            trees = ensemble.trees._replace(values=ensemble.trees.values * weight)
            parts.append(replace(ensemble, trees=trees, gains=gains))
        if not parts:
            return None
        ensemble = reduce(TreeEnsemble.concatenate, parts)
        return replace(ensemble, n_initial_trees=ensemble.n_trees)


def shorten_schedules(
    members: Sequence[Member], schedules: Sequence[Params], reference: Params
) -> list[Params]:
    """Raise the learning rates, so that the blend predicts nearly as fast as `reference`.

    `schedules` has the parameters that each member would have alone. A member with a small weight
    adds little of its trees' noise, so it needs few iterations.
    """
    fractions = [1.0, *(member.weight for member in members[1:])]
    cost = math.fsum(map(operator.mul, fractions, map(_estimate_cost, schedules)))
    scale = min(_MAX_RELATIVE_COST * _estimate_cost(reference) / cost, 1)
    return [
        _shorten_schedule(params, fraction * scale)
        for params, fraction in zip(schedules, fractions, strict=True)
    ]


def _estimate_cost(params: Params) -> int:
    return int(params["n_estimators"] * params["max_depth"])


def _shorten_schedule(params: Params, fraction: float) -> Params:
    """Reach the same total shrinkage in `fraction` of the iterations."""
    shrinkage = params["learning_rate"] * params["n_estimators"]
    n_iterations = math.ceil(max(fraction * params["n_estimators"], shrinkage / _MAX_LEARNING_RATE))
    if n_iterations >= params["n_estimators"]:
        return params
    rate = float(f"{shrinkage / n_iterations:.2g}")
    return params | {"n_estimators": n_iterations, "learning_rate": rate}
