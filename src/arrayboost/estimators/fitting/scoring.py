"""Validation of `scoring`, and its conversion to the metrics that suit a fit's targets."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn.metrics import get_scorer, get_scorer_names

from arrayboost.estimators.fitting.targets import Targets
from arrayboost.model.fit_result import CUSTOM, FitResult
from arrayboost.model.model import Task
from arrayboost.objectives import confusion_metrics
from arrayboost.objectives.concordance import compute_concordance
from arrayboost.objectives.metrics import (
    CLASSIFICATION_METRICS,
    DEVIANCE_METRICS,
    REGRESSION_METRICS,
    Metric,
    MetricFactory,
)
from arrayboost.objectives.ranking import Ndcg
from arrayboost.objectives.scorers import Scorer, SurvivalScorer
from arrayboost.sklearn_compat import get_score_function, is_scorer
from arrayboost.training.metric_evaluators import Metrics, PredictionMetric

_DEFAULT_NAMES = {Task.REGRESSION: "r2", Task.RANKING: "ndcg", Task.SURVIVAL: "concordance"}
_NDCG_PATTERN = re.compile(r"ndcg(?:@([1-9][0-9]{0,8}))?")


class Scoring(NamedTuple):
    recorded_name: str
    """The value of `FitResult.scoring_name`."""
    metrics: Metrics


def resolve_scoring(
    scoring: Any,
    previous: FitResult,
    targets: Targets,
    *,
    has_validation: bool,
    is_tuned: bool = False,
    ndcg_at: int = 0,
) -> Scoring:
    """`is_tuned` says that trials follow `scoring`, or did before this warm start."""
    entries = _name_entries(
        _DEFAULT_NAMES.get(targets.task, "accuracy") if scoring is None else scoring
    )
    metrics = {
        name: _resolve_metric(name, entry, targets, ndcg_at) for name, entry in entries.items()
    }
    if any(metric is not None for metric in metrics.values()) and not (has_validation or is_tuned):
        raise ValueError(
            "scoring measures validation rows, and there are none. Set n_iter_no_change, or "
            "pass eval_set, or X_val and y_val."
        )
    first_entry = next(iter(entries.values()))
    name = first_entry if isinstance(first_entry, str) else CUSTOM
    if not previous.history.validation_score:
        return Scoring(name, metrics)
    if has_validation and name != previous.scoring_name:
        raise ValueError(
            f"warm_start cannot change scoring; its curve so far is of {previous.scoring_name!r}, "
            "which must remain the first metric."
        )
    return Scoring(previous.scoring_name, metrics)


def _name_entries(scoring: Any) -> dict[str, Any]:
    """Return the entries of `scoring` by their keys in `evals_result_`."""
    if isinstance(scoring, dict):
        if not scoring or not all(isinstance(name, str) for name in scoring):
            raise ValueError(
                f"A dict as scoring must have one or more string keys; got {scoring!r}."
            )
        return scoring
    entries: dict[str, Any] = {}
    for entry in scoring if isinstance(scoring, list | tuple) else [scoring]:
        name = base_name = _get_entry_name(entry)
        if isinstance(entry, str) and entry != CUSTOM and entries.get(name) == entry:
            raise ValueError(f"scoring lists {entry!r} twice.")
        count = 1
        while name in entries:
            name = f"{base_name}_{(count := count + 1)}"
        entries[name] = entry
    if not entries:
        raise ValueError("scoring must list at least one metric.")
    return entries


def _get_entry_name(entry: Any) -> str:
    if isinstance(entry, Metric):
        return getattr(entry.function, "__name__", CUSTOM)
    if is_scorer(entry):
        return getattr(get_score_function(entry), "__name__", CUSTOM)
    return str(entry)


def _resolve_metric(
    name: str, entry: Any, targets: Targets, ndcg_at: int
) -> PredictionMetric | Ndcg | None:
    if isinstance(entry, Metric):
        return entry
    if not is_scorer(entry) and (not isinstance(entry, str) or entry == CUSTOM):
        raise ValueError(
            f"scoring must hold names, Metrics or scikit-learn scorers; got {entry!r}. Pass your "
            "function as Metric(function, greater_is_better=...), which calls it with y, "
            "predictions and weights, or as make_scorer(function). A model file does not keep it."
        )
    if entry == "loss":
        return None
    if targets.task is Task.RANKING:
        if not (match := isinstance(entry, str) and _NDCG_PATTERN.fullmatch(entry)):
            raise ValueError(
                "A ranker's scoring must be 'loss', 'ndcg', a name such as 'ndcg@5', or a Metric, "
                f"since scikit-learn's scorers ignore queries; got {entry!r}."
            )
        return Ndcg(int(match[1] or ndcg_at))
    if targets.task is Task.SURVIVAL:
        return _resolve_survival_metric(name, entry)
    if is_scorer(entry):
        return Scorer(name, entry, targets.classes)
    builtin_metrics = _select_builtin_metrics(targets)
    if entry not in builtin_metrics and entry not in (names := _list_scorer_names(targets.task)):
        raise ValueError(
            f"scoring must be 'loss', a Metric, a scikit-learn scorer or in {names}; got {entry!r}."
        )
    if targets.quantiles is not None:
        raise ValueError("With several quantiles, scoring must be 'loss' or a Metric.")
    return builtin_metrics.get(entry) or Scorer(entry, get_scorer(entry), targets.classes)


def _resolve_survival_metric(name: str, entry: Any) -> PredictionMetric:
    if is_scorer(entry):
        return SurvivalScorer(name, entry, None)
    if entry != "concordance":
        raise ValueError(
            "A survival model's scoring must be 'loss', 'concordance', a Metric, or a scorer of "
            f"risks from make_scorer; got {entry!r}."
        )
    return Metric(compute_concordance, greater_is_better=True)


def _select_builtin_metrics(targets: Targets) -> Mapping[str, MetricFactory]:
    """Other names are left to scikit-learn, which computes them or says why it cannot."""
    if targets.task is Task.REGRESSION:
        return REGRESSION_METRICS | (DEVIANCE_METRICS if targets.n_outputs == 1 else {})
    metrics = {**CLASSIFICATION_METRICS, **confusion_metrics.AVERAGED_METRICS}
    if targets.task is Task.MULTILABEL:
        return metrics
    metrics |= confusion_metrics.SINGLE_LABEL_METRICS
    if targets.classes is not None and targets.n_classes == 2:
        # scikit-learn's positive class is the label 1, and a built-in metric's is the second.
        if targets.classes.tolist()[1] == 1:
            metrics |= confusion_metrics.BINARY_METRICS
        else:
            del metrics["average_precision"]
    return metrics


def _list_scorer_names(task: Task) -> list[str]:
    def is_for_regression(name: str) -> bool:
        return bool(get_score_function(get_scorer(name)).__module__.endswith("._regression"))

    is_regression = task is Task.REGRESSION
    return [name for name in get_scorer_names() if is_for_regression(name) == is_regression]
