"""`SurvivalCurves` in a model file. The string keys are the file format, and must never change."""

import math
from typing import Any

import numpy as np

from arrayboost.io.checks import is_array, is_sorted, require_valid
from arrayboost.model.survival import SurvivalCurves


def serialize_curves(curves: SurvivalCurves | None) -> dict[str, Any] | None:
    if curves is None:
        return None
    return {
        "event_times": curves.event_times,
        "log_hazards": curves.log_hazards,
        "slope": curves.slope,
        "residuals": curves.residuals,
    }


def deserialize_curves(stored: Any) -> SurvivalCurves | None:
    if stored is None:
        return None
    event_times, log_hazards = stored["event_times"], stored["log_hazards"]
    slope, residuals = stored["slope"], stored["residuals"]
    knots = event_times if residuals is None else residuals
    for values in (event_times, log_hazards, knots):
        is_valid = is_array(values, "f8", None) and len(values) > 0 and is_sorted(values)
        require_valid(is_valid and np.isfinite(values).all(), "survival curves")
    require_valid(len(knots) == len(log_hazards), "survival curves")
    require_valid(isinstance(slope, float) and math.isfinite(slope), "survival curves")
    return SurvivalCurves(event_times, log_hazards, slope, residuals)
