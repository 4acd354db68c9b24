"""The per-row terms of Cox's partial likelihood, written once for all backends.

Rows are grouped into time bins, in increasing order. A bin's risk set is its rows and those of all
later bins. A row's time code is 2 * its bin, plus 1 if it has an event. Its risk is exp(log risk),
and its log risk is its raw prediction minus the largest one, so a risk is at most 1.

The last risk sets hold a few rows of low risk, for which one fixed-point integer has too few bits.
A risk is therefore summed as two limbs.
"""

from typing import NamedTuple

from arrayboost.backends.common.fixed_point import quantize
from arrayboost.backends.common.portable_math import clip
from arrayboost.backends.common.primitives import Value, to_float, to_int, where

N_RISK_STATS = 4
HIGH_LIMB, LOW_LIMB, WEIGHT, LOG_RISK = range(N_RISK_STATS)
"""The indices of the statistics that `quantize_risk_stats` returns."""
MIN_LOG_RISK = -1024.0
"""The statistic `LOG_RISK` is a fraction of this."""


class RiskRows(NamedTuple):
    """(n_rows,) arrays."""

    time_codes: Value
    """int32."""
    log_risks: Value
    risks: Value
    relative_weights: Value
    """The real weights, divided by the largest."""


def quantize_risk_stats(
    log_risk: Value, risk: Value, weight: Value, frequency: Value, scale: float
) -> tuple[Value, Value, Value, Value]:
    """The low limb is rounded up, so that no row of the sample has a risk of 0."""
    scaled_risk = risk * weight * scale
    high_limb = to_int(scaled_risk)
    low_limb = to_int((scaled_risk - to_float(high_limb)) * scale) + 1
    log_risk_fraction = clip(log_risk * (1.0 / MIN_LOG_RISK), 0.0, 1.0)
    return (
        high_limb * to_int(frequency),
        low_limb * to_int(frequency),
        quantize(weight, scale, frequency),
        quantize(log_risk_fraction * weight, scale, frequency),
    )


def compute_cox_derivatives(
    time_code: Value, expected_events: Value, frequency: Value
) -> tuple[Value, Value]:
    """Return the hessian and the gradient. `expected_events` is risk * cumulative hazard.

    They are those of the Poisson loss, including its hessian approximation. A row outside the
    sample gets zeros: it is in no risk set, so nothing bounds its `expected_events`.
    """
    event = to_float(time_code & 1)
    hessian = (event + 2.0 * expected_events) * (1.0 / 3.0)
    return where(frequency > 0, hessian, 0.0), where(frequency > 0, expected_events - event, 0.0)
