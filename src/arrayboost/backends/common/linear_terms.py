"""The layouts and per-row rules of linear leaves.

A linear leaf adds *terms* to its constant value. Each is a slope times a feature's distance from a
center. `feature_values` is (n_rows, n_features) float64, in which NaN marks a missing value. An
outlier, which is a value outside the term's *inlier range*, counts as missing too.

While a tree is fitted, each row has `N_SLOTS` *path values*. Slot 0 holds 1, for the intercept, and
the others hold the features on the path to the row's leaf, in the order of their first split. A
node's features are therefore a prefix of its descendants'.

A leaf's *moments* are (N_MOMENTS, N_SLOTS) sums over its rows, where z is a row's standardized path
values, h its hessian and g its gradient:

    [i, j]                   (h * z[i]) * z[j], for i <= j; undefined for j < i < N_SLOTS
    [GRADIENT_MOMENT, j]     g * z[j]
    [PRESENT_MOMENT, j]      h, if value j is not missing
"""

from arrayboost.backends.common.primitives import Value, where

N_SLOTS = 8
"""A row's path values fill one cache line."""
GRADIENT_MOMENT, PRESENT_MOMENT, N_MOMENTS = range(N_SLOTS, N_SLOTS + 3)
LOWER, CENTER, UPPER, SLOPE, MIN_INLIER, MAX_INLIER, N_COEFFICIENTS = range(7)
"""The last axis of `LinearTerms.coefficients`."""


def is_present(value: Value) -> Value:
    return value == value


def standardize_value(value: Value, center: Value, factor: Value) -> Value:
    """A missing value is imputed with `center`."""
    return where(is_present(value), (value - center) * factor, 0.0)


def replace_outlier(
    value: Value, min_inlier: Value, max_inlier: Value, replacement: Value
) -> Value:
    """NaN is replaced too."""
    return where(value >= min_inlier, where(value <= max_inlier, value, replacement), replacement)


def compute_term(
    value: Value,
    lower: Value,
    center: Value,
    upper: Value,
    slope: Value,
    min_inlier: Value,
    max_inlier: Value,
) -> Value:
    """Clip `value` to [`lower`, `upper`], or impute `center` if it is missing or an outlier."""
    imputed = replace_outlier(value, min_inlier, max_inlier, center)
    at_least_lower = where(imputed > lower, imputed, lower)
    return slope * (where(at_least_lower < upper, at_least_lower, upper) - center)
