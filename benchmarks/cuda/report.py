"""Markdown tables of the GPU benchmark's measurements, ratios and targets."""

from math import isnan, nan
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.cuda.measurement import Measurement
from benchmarks.report import ARRAYBOOST, LOSS_TOLERANCE

MEASUREMENTS_HEADER = """
| Case | Library | Time (ms) | Peak device memory (MB) | Test loss |
| --- | --- | ---: | ---: | ---: |"""
RATIOS_HEADER = """
| Case | Ours (ms) | XGBoost's ÷ ours | Fastest other peer's ÷ ours | Our loss ÷ XGBoost's \
| Our memory ÷ XGBoost's |
| --- | ---: | ---: | ---: | ---: | ---: |"""
TARGETS_HEADER = """
| Quantity | Cases | Measured | Target | Met |
| --- | ---: | ---: | ---: | --- |"""


class Ratios(NamedTuple):
    """NaN means that a measurement is missing."""

    xgboost_speedup: float
    peer_speedup: float
    loss: float
    memory: float


def format_measurement(case, library, result: Measurement) -> str:
    cells = (
        _format_number(1e3 * result.seconds, ",.2f"),
        _format_number(result.peak_bytes / 1e6, ",.0f"),
        _format_number(result.loss, ".5g"),
    )
    return _format_row(case.name, library, *cells)


def format_failure(case, library, message) -> str:
    return _format_row(case.name, library, f"failed: {message}", "", "")


def compute_ratios(results: dict[str, Measurement]) -> Ratios:
    """Compare with arrayboost. A peer other than XGBoost counts if its loss is within 0.5%."""
    ours, xgboost = (results.get(name, Measurement(nan)) for name in (ARRAYBOOST, "xgboost"))
    peer_seconds = [
        peer.seconds
        for name, peer in results.items()
        if name not in (ARRAYBOOST, "xgboost") and peer.loss <= ours.loss * LOSS_TOLERANCE
    ]
    return Ratios(
        xgboost.seconds / ours.seconds,
        min(peer_seconds, default=nan) / ours.seconds,
        ours.loss / (xgboost.loss or nan),
        ours.peak_bytes / (xgboost.peak_bytes or nan),
    )


def format_summary(results_by_case) -> str:
    """Format the ratios and targets of a {Case: {library: Measurement}}."""
    ratios = {case: compute_ratios(results) for case, results in results_by_case.items()}
    seconds = {
        case: results.get(ARRAYBOOST, Measurement(nan)).seconds
        for case, results in results_by_case.items()
    }
    ratio_rows = [
        _format_row(
            case.name,
            _format_number(1e3 * seconds[case], ",.2f"),
            *map(_format_number, ratios[case], (".2f", ".2f", ".3f", ".2f")),
        )
        for case in ratios
    ]
    target_rows = [
        *_format_ratio_targets(ratios),
        *(
            _format_target(f"Seconds: {case.name}", [seconds[case]], max, "≤", case.target_seconds)
            for case in ratios
            if case.target_seconds
        ),
    ]
    return "\n".join([RATIOS_HEADER, *ratio_rows, TARGETS_HEADER, *target_rows])


def _format_ratio_targets(ratios):
    fits = [ratios[case] for case in ratios if case.is_equal_work_fit]
    speedups = {
        "Fit, XGBoost's ÷ ours": ([fit.xgboost_speedup for fit in fits], 5, 2.5),
        "Fit, fastest other peer's ÷ ours": ([fit.peer_speedup for fit in fits], 2, 1),
    }
    for operation, title in (("predict", "Prediction"), ("shap", "SHAP")):
        values = [ratios[case].xgboost_speedup for case in ratios if case.operation == operation]
        speedups[f"{title}, XGBoost's ÷ ours"] = (values, 3, 3)
    for title, (values, mean_target, min_target) in speedups.items():
        yield _format_target(f"{title}: geometric mean", values, geometric_mean, "≥", mean_target)
        yield _format_target(f"{title}: minimum", values, min, "≥", min_target)
    memory_ratios = [fit.memory for fit in fits]
    yield _format_target("Peak memory, ours ÷ XGBoost's: maximum", memory_ratios, max, "<", 1)


def _format_target(title, values, aggregate, relation, target):
    measured_values = [value for value in values if not isnan(value)]
    value = aggregate(measured_values) if measured_values else nan
    is_met = {"≥": value >= target, "≤": value <= target, "<": value < target}[relation]
    return _format_row(
        title,
        f"{len(measured_values)} of {len(values)}",
        _format_number(value, ".2f"),
        f"{relation} {target}",
        "not measured" if isnan(value) else "yes" if is_met else "no",
    )


def _format_number(value, format_spec):
    return "none" if isnan(value) else format(value, format_spec)


def _format_row(*cells):
    return f"| {' | '.join(cells)} |"
