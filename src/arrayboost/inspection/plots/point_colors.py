"""The colors of a beeswarm's points, which show each row's value in one input column."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba_array

from arrayboost.arrays import HOST, HostArray, to_host
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.matrix import MISSING_INTEGER
from arrayboost.inspection.columns import collect_categories
from arrayboost.inspection.plots.common import PALETTE, VALUE_COLORMAP
from arrayboost.inspection.plots.fonts import sanitize_label
from arrayboost.inspection.values import format_value

OTHER_CATEGORIES_COLOR, MISSING_COLOR = "#c4c4c4", "#6b6b6b"
_CATEGORY_COLORS = PALETTE[:4]


class PointColors(NamedTuple):
    colors: HostArray
    """(row, RGBA)"""
    is_missing: HostArray
    legend_entries: list[tuple[str, str]]
    """The name and color of each highlighted category."""
    has_other_categories: bool = False


def compute_point_colors(
    bin_mapper: BinMapper, matrix: Any, column: int, shap_values: HostArray
) -> PointColors:
    if (categories := collect_categories(bin_mapper, column)) is None:
        feature = bin_mapper.get_features(column).start
        values = bin_mapper.encode_matrix(matrix).read_block(
            HOST, None, range(feature, feature + 1)
        )[:, 0]
        is_missing = (values != values) | (matrix.is_columnar & (values == MISSING_INTEGER))
        return _color_by_rank(values, is_missing)
    encoder = replace(bin_mapper.encoders[column], categories=categories, encodings=None)
    with matrix.input_device.activate():
        codes = to_host(encoder.compute_codes(encoder.convert_column(matrix.read_column(column))))
    return _color_by_category(codes, categories, encoder.kind, shap_values)


def _color_by_rank(values: HostArray, is_missing: HostArray) -> PointColors:
    """Ranks spread the colors evenly, even if there are outliers."""
    sorted_values = np.sort(values[~is_missing])
    ranks = np.searchsorted(sorted_values, values) + np.searchsorted(sorted_values, values, "right")
    valid_ranks, normalized = ranks[~is_missing], np.full(len(values), 0.5)
    if len(valid_ranks) and np.ptp(valid_ranks):
        normalized = (ranks - valid_ranks.min()) / np.ptp(valid_ranks)
    return PointColors(VALUE_COLORMAP(normalized), is_missing, [])


def _color_by_category(
    codes: HostArray, categories: HostArray, kind: str, shap_values: HostArray
) -> PointColors:
    """Highlight the categories with the largest total absolute SHAP value, in sorted order."""
    present = np.unique(codes[codes > 0])
    totals = np.bincount(codes, np.abs(shap_values))[present]
    highlighted = np.sort(present[np.argsort(-totals, kind="stable")[: len(_CATEGORY_COLORS)]])
    color_indices = np.zeros(len(categories) + 1, int)
    color_indices[highlighted] = 1 + np.arange(len(highlighted))
    colors = to_rgba_array([OTHER_CATEGORIES_COLOR, *_CATEGORY_COLORS])[color_indices[codes]]
    names = (format_value(category, kind) for category in categories[highlighted - 1].tolist())
    entries = list(
        zip((sanitize_label(name, 16) for name in names), _CATEGORY_COLORS, strict=False)
    )
    return PointColors(colors, codes == 0, entries, len(present) > len(highlighted))
