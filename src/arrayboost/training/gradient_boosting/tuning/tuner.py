"""Resolution of the gradient boosting parameters that are "auto".

Trials, which are short cross-validated fits, select the depth and the total shrinkage:
`learning_rate * n_estimators`. The final model trains on all the rows to a similar total shrinkage,
at a lower learning rate. Where an additive model is allowed, it starts from a blend.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from arrayboost.arrays import Array
from arrayboost.data.dataset import MIN_TOTAL_WEIGHT_FOR_AUTO, BinnedDataset
from arrayboost.data.folds.entities import Entities
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.model.ensemble import TreeEnsemble
from arrayboost.training.callbacks.base import TrainingCallback
from arrayboost.training.gradient_boosting.additive.basis import create_terms
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting
from arrayboost.training.gradient_boosting.tuning.additive_start import AdditiveStart
from arrayboost.training.gradient_boosting.tuning.blend import (
    Blend,
    compute_member_weights,
    shorten_schedules,
)
from arrayboost.training.gradient_boosting.tuning.cross_validation import CrossValidator
from arrayboost.training.gradient_boosting.tuning.sample_size import (
    MIN_EFFECTIVE_SIZE,
    compute_effective_size,
    find_dominant_rows,
    get_observations,
)
from arrayboost.training.gradient_boosting.tuning.trial_metric import TrialMetric
from arrayboost.training.gradient_boosting.tuning.trials import (
    DEEPER_SEARCH,
    SHALLOWER_SEARCH,
    Candidate,
    DepthSearch,
    Params,
    Trial,
    run_diverse_trials,
    search_depths,
)

DEFAULT_PARAMS: Params = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_depth": 6,
    "max_features": None,
    "random_thresholds": 0.0,
    "multi_strategy": "one_output_per_tree",
    "linear_tree": False,
}
MULTI_OUTPUT_TREE_PARAMS: Params = {"multi_strategy": "multi_output_tree"}
RANDOM_THRESHOLDS = 0.7

TRIAL_LEARNING_RATE, EARLY_STOPPING_LEARNING_RATE = 0.15, 0.05
TARGET_LEARNING_RATE, MAX_LEARNING_RATE = 0.02, 0.3
MIN_ITERATIONS, MAX_ITERATIONS, MAX_ITERATIONS_AT_FIXED_RATE = 100, 2000, 10_000
MAX_ELEMENTS_AT_FULL_BUDGET = 500_000
"""With more rows times features times outputs, the budget is less than `MAX_ITERATIONS`."""

DEFAULT_SHRINKAGE, SMALL_DATA_SHRINKAGE = 20.0, 5.0
"""The total shrinkage if no trial is run, and the upper bound for trials on unreliable data."""
SHRINKAGE_MULTIPLIER = 1.5
"""The final fit has more rows and a lower learning rate than a trial; both delay overfitting."""
VALIDATION_SHRINKAGE_MULTIPLIER = 1.25
"""A trial that is tested on the user's validation rows already trains on all the training rows."""

MIN_TRIAL_ROWS = 10
MAX_COUNT_TABLE_SIZE = MIN_COUNT_PER_ROW = 50


class Tuner:
    cv_score: float | None = None
    """After `resolve_params`, the held-out score of the best trial, if any was run."""
    cv_scoring_name = "loss"
    initial_ensemble: TreeEnsemble | None = None
    """After `resolve_params`, the trees to start from, if trials chose any."""

    def __init__(
        self,
        user_params: Params,
        create_algorithm: Callable[[Params], GradientBoosting],
        callbacks: Sequence[TrainingCallback],
        raw_validation: RawDataset | None,
        has_cv: bool,
        metric: TrialMetric | None = None,
        allows_additive_start: bool = False,
    ) -> None:
        """`user_params` are those that are not "auto". Every trial runs with `callbacks`.

        `has_cv` means that the user specified the splits, which are then always evaluated.
        """
        self.user_params, self.create_algorithm = user_params, create_algorithm
        self.callbacks, self.raw_validation, self.has_cv = callbacks, raw_validation, has_cv
        self.metric, self.allows_additive_start = metric, allows_additive_start

    def resolve_params(self, stops_early: bool) -> Params:
        """Return a value for every key of `DEFAULT_PARAMS`."""
        params = DEFAULT_PARAMS | self.user_params
        if "n_estimators" in self.user_params:
            # Randomized trees might need more iterations than this. And a learning rate that
            # depended on n_estimators would make a warm start differ from one longer fit.
            if self.has_cv:
                boosting = self.create_algorithm(params)
                validator = CrossValidator(
                    boosting, self.callbacks, limits_rows=False, metric=self.metric
                )
                self._record_score(
                    validator, validator.compute_score(boosting, params["n_estimators"])
                )
            return params
        boosting = self.create_algorithm(params)
        self.iteration_budget = _compute_iteration_budget(boosting)
        if boosting.weights.total < MIN_TOTAL_WEIGHT_FOR_AUTO:
            return self._tune_small_data(boosting, stops_early)
        if (dominant_mask := find_dominant_rows(boosting)) is not None:
            return self._tune_without_dominant_rows(boosting, stops_early, ~dominant_mask)
        if _is_count_table(boosting) and not self.has_cv:
            return self._add_schedule(params, DEFAULT_SHRINKAGE)
        n_features = boosting.data.bin_mapper.n_base_features
        params |= _compute_randomization(n_features) | self.user_params
        if stops_early:
            params["n_estimators"] = MAX_ITERATIONS_AT_FIXED_RATE
            return params | {"learning_rate": EARLY_STOPPING_LEARNING_RATE} | self.user_params
        if len(boosting.baseline) > 1:
            params |= MULTI_OUTPUT_TREE_PARAMS | self.user_params
        validator = self._create_validator(boosting)
        additive_start = self._fit_additive_start(boosting, validator)
        del boosting  # Each trial creates another, and two at once would double the memory.
        if additive_start is not None:
            return self._tune_blend(validator, params, additive_start)
        return self._run_trials(validator, params, math.inf, [DEEPER_SEARCH, SHALLOWER_SEARCH])

    def _fit_additive_start(
        self, boosting: GradientBoosting, validator: CrossValidator
    ) -> AdditiveStart | None:
        if not self.allows_additive_start:
            return None
        if not (terms := create_terms(boosting.backend, boosting.data, len(boosting.baseline))):
            return None
        return AdditiveStart(boosting, terms, validator.splits, validator.split_weights)

    def _tune_small_data(self, boosting: GradientBoosting, stops_early: bool) -> Params:
        params = DEFAULT_PARAMS | {"max_depth": 3} | self.user_params
        is_too_small = get_observations(boosting.data.raw).count < MIN_TRIAL_ROWS
        if stops_early or (is_too_small and not self.has_cv):
            return self._add_schedule(params, SMALL_DATA_SHRINKAGE)
        return self._run_trials(self._create_validator(boosting), params, SMALL_DATA_SHRINKAGE, [])

    def _tune_without_dominant_rows(
        self, boosting: GradientBoosting, stops_early: bool, row_mask: Array
    ) -> Params:
        """Trees are not randomized, so that they can isolate the dominant rows."""
        raw, params = boosting.data.raw, DEFAULT_PARAMS | self.user_params
        size = compute_effective_size(
            boosting.backend, get_observations(raw), raw.weights.quantized_weights, row_mask
        )
        is_too_small = size < MIN_EFFECTIVE_SIZE
        if stops_early or (is_too_small and not self.has_cv):
            return self._add_schedule(params, DEFAULT_SHRINKAGE)
        validator = self._create_validator(boosting, None if is_too_small else row_mask)
        return self._run_trials(validator, params, DEFAULT_SHRINKAGE, [SHALLOWER_SEARCH])

    def _create_validator(
        self, boosting: GradientBoosting, row_mask: Array | None = None
    ) -> CrossValidator:
        """`cv` takes precedence over the validation rows, which are not used if too few."""
        backend, raw, validation_data = boosting.backend, self.raw_validation, None
        if raw is not None and not self.has_cv:
            weights = raw.weights.quantized_weights
            if compute_effective_size(backend, Entities(raw.shard), weights) >= MIN_EFFECTIVE_SIZE:
                validation_data = BinnedDataset.build_from_reference(
                    backend, raw, boosting.data.bin_mapper
                )
        return CrossValidator(
            boosting, self.callbacks, validation_data, row_mask, metric=self.metric
        )

    def _record_score(self, validator: CrossValidator, score: float) -> None:
        self.cv_score = score
        if validator.metric is not None:
            self.cv_scoring_name = validator.metric.name

    def _run_trials(
        self,
        validator: CrossValidator,
        params: Params,
        max_shrinkage: float,
        searches: list[DepthSearch],
    ) -> Params:
        params = self._add_trial_rate(params)
        run_trial = partial(self._run_trial, validator, max_shrinkage=max_shrinkage)
        searches = [] if "max_depth" in self.user_params else searches
        initial = run_trial(Candidate(params))
        best = search_depths(run_trial, initial, searches, validator.relative_noise)
        self._record_score(validator, best.result.score)
        return self._add_trial_schedule(validator, best, max_shrinkage)

    def _tune_blend(
        self, validator: CrossValidator, params: Params, additive_start: AdditiveStart
    ) -> Params:
        noise = validator.relative_noise
        run_trial = partial(self._run_trial, validator, additive_start=additive_start)
        trials = run_diverse_trials(run_trial, self._add_trial_rate(params), noise)
        members = compute_member_weights(trials, noise)
        blend = Blend(members, additive_start, validator, self.create_algorithm)
        final = members[0].trial
        if len(members) > 1:
            final = final._replace(result=blend.run_trial(final.candidate.params))
        self._record_score(validator, final.result.score)
        add_schedule = partial(self._add_trial_schedule, validator)
        schedules = [add_schedule(final), *(add_schedule(member.trial) for member in members[1:])]
        schedules = shorten_schedules(members, schedules, reference=add_schedule(trials[0]))
        self.initial_ensemble = blend.build_ensemble(schedules, uses_multi_output_trees(params))
        return schedules[0]

    def _run_trial(
        self,
        validator: CrossValidator,
        candidate: Candidate,
        max_shrinkage: float = math.inf,
        additive_start: AdditiveStart | None = None,
    ) -> Trial:
        params, weight = candidate
        predict_start = None
        if additive_start is not None and weight:
            predict_start = partial(additive_start.predict_split, weight)
        label = f"Trying depth {params['max_depth']}"
        max_iterations = max_shrinkage / params["learning_rate"]
        result = validator.run(self.create_algorithm(params), label, max_iterations, predict_start)
        return Trial(candidate, result)

    def _add_trial_rate(self, params: Params) -> Params:
        min_rate = TRIAL_LEARNING_RATE * (2 if uses_multi_output_trees(params) else 1)
        return params | {"learning_rate": max(self.user_params.get("learning_rate", 0), min_rate)}

    def _add_trial_schedule(
        self, validator: CrossValidator, trial: Trial, max_shrinkage: float = math.inf
    ) -> Params:
        """Return the parameters with which the model of `trial` trains on all the rows."""
        params, uses_folds = trial.candidate.params, validator.splits[0].validation_data is None
        multiplier = SHRINKAGE_MULTIPLIER if uses_folds else VALIDATION_SHRINKAGE_MULTIPLIER
        shrinkage = multiplier * params["learning_rate"] * max(trial.result.n_iterations, 1)
        shrinkage /= math.sqrt(validator.train_fraction)
        return self._add_schedule(params, min(shrinkage, max_shrinkage))

    def _add_schedule(self, params: Params, total_shrinkage: float) -> Params:
        """Set `n_estimators` and `learning_rate` so their product is near `total_shrinkage`."""
        if rate := self.user_params.get("learning_rate"):
            n_iterations = min(math.ceil(total_shrinkage / rate), MAX_ITERATIONS_AT_FIXED_RATE)
        else:
            n_iterations = max(math.ceil(total_shrinkage / TARGET_LEARNING_RATE), MIN_ITERATIONS)
            n_iterations = min(n_iterations, self.iteration_budget)
            rate = min(float(f"{total_shrinkage / n_iterations:.2g}"), MAX_LEARNING_RATE)
        return params | {"n_estimators": n_iterations, "learning_rate": rate}


def uses_multi_output_trees(params: Params) -> bool:
    return MULTI_OUTPUT_TREE_PARAMS.items() <= params.items()


def _is_count_table(boosting: GradientBoosting) -> bool:
    """Whether a few rows each stand for many observations, so that none can be held out."""
    weights, observations = boosting.weights, get_observations(boosting.data.raw)
    size = compute_effective_size(boosting.backend, observations, weights.quantized_weights)
    return size < MAX_COUNT_TABLE_SIZE and weights.total >= MIN_COUNT_PER_ROW * size


def _compute_randomization(n_features: int) -> Params:
    n_sampled = math.ceil(max(n_features / 4, min(0.6 * n_features, 2 * math.sqrt(n_features))))
    return {"max_features": n_sampled, "random_thresholds": RANDOM_THRESHOLDS}


def _compute_iteration_budget(boosting: GradientBoosting) -> int:
    """Large data sets get fewer iterations, since a low learning rate gains less on them."""
    n_features = boosting.data.bin_mapper.n_base_features
    n_elements = boosting.weights.total * n_features * len(boosting.baseline)
    fraction = math.sqrt(MAX_ELEMENTS_AT_FULL_BUDGET / n_elements)
    return int(MAX_ITERATIONS * min(max(fraction, 0.3), 1))
