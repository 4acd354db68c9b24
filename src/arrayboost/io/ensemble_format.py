"""A `TreeEnsemble` and its `BinMapper` in a model file. The keys and names must never change."""

import re
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from arrayboost.backends.common.linear_terms import CENTER, LOWER, N_COEFFICIENTS, UPPER
from arrayboost.backends.common.node_format import (
    CATEGORICAL_SPLIT,
    MAX_FEATURES,
    MAX_NODES,
    get_bin_threshold,
    get_feature,
    get_left_child,
)
from arrayboost.backends.records import MAX_THRESHOLDS, FlatTrees, LinearTerms
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.columns import TEXT
from arrayboost.data.encoding.column_encoder import ColumnEncoder
from arrayboost.data.text.number_formats import IntervalFormat, NumberFormat
from arrayboost.data.text.parsing import IGNORE_ALL, IGNORE_PLACEHOLDERS, IGNORE_WORDS, TextFormat
from arrayboost.data.text.time_formats import (
    DATE_ORDERS,
    DATETIME,
    DURATION,
    ZONED_DATETIME,
    TimeFormat,
)
from arrayboost.io.checks import is_array, is_sorted, require_valid
from arrayboost.model.ensemble import TreeEnsemble

_TREE_KEYS = "nodes", "values", "offsets", "sets"
"""The keys of the fields of `FlatTrees`, in order."""
_FORMAT_NAMES = {NumberFormat: "number", IntervalFormat: "interval", TimeFormat: "time"}
_KIND_PATTERN = re.compile(r"number|text|empty|(duration|datetime|zoned datetime)\[[nu]s\]")


def serialize_ensemble(ensemble: TreeEnsemble) -> dict[str, Any]:
    bin_mapper = ensemble.bin_mapper
    return {
        "names": bin_mapper.names,
        "columns": list(map(_serialize_encoder, bin_mapper.encoders)),
        "secondary_columns": list(bin_mapper.secondary_columns),
        "edges": bin_mapper.bin_thresholds,
        "baseline": ensemble.baseline,
        "gains": ensemble.gains,
        "covers": ensemble.covers,
        "n_initial_trees": ensemble.n_initial_trees,
        **dict(zip(_TREE_KEYS, ensemble.trees, strict=True)),
        **({"linear_terms": _serialize_terms(ensemble.terms)} if ensemble.terms else {}),
    }


def _serialize_terms(terms: LinearTerms) -> list[Any]:
    """A stored array has at most two axes, so each output's coefficients are one array."""
    return [terms.starts, terms.features, *terms.coefficients]


def _serialize_encoder(encoder: ColumnEncoder) -> list[Any]:
    text_format = encoder.text_format
    arguments = text_format and [_FORMAT_NAMES[type(text_format)], *astuple(text_format)]
    return [
        encoder.kind,
        encoder.categories,
        encoder.encodings,
        arguments,
        encoder.ignored,
        encoder.ordered_categories,
        encoder.missing_range,
        encoder.reads_codes,
    ]


def deserialize_ensemble(document: dict[str, Any]) -> TreeEnsemble:
    """Validate everything that a kernel relies on, since the document may be corrupt."""
    bin_mapper = _deserialize_bin_mapper(document)
    trees = FlatTrees(*(document[key] for key in _TREE_KEYS))
    _check_trees(trees, bin_mapper)
    baseline, gains, n_nodes = document["baseline"], document["gains"], len(trees.nodes)
    require_valid(is_array(baseline, "f8", None) and is_array(gains, "f8", n_nodes), "sizes")
    trees_per_iteration, remainder = divmod(len(baseline), len(trees.values))
    require_valid(trees_per_iteration and not remainder, "outputs")
    require_valid((len(trees.offsets) - 1) % trees_per_iteration == 0, "iterations")
    require_valid(np.isfinite(baseline).all() and np.isfinite(trees.values).all(), "values")
    covers = document.get("covers", np.zeros(n_nodes))  # Version 1 has none.
    is_valid = is_array(covers, "f8", n_nodes) and np.all((covers >= 0) & (covers <= 1))
    require_valid(is_valid, "covers")
    n_initial: Any = document.get("n_initial_trees", 0)  # Versions 1 and 2 have none.
    valid_counts = range(0, len(trees.offsets) - 1, trees_per_iteration)
    require_valid(isinstance(n_initial, int) and n_initial in valid_counts, "iterations")
    terms = None
    if "linear_terms" in document:
        terms = _deserialize_terms(document["linear_terms"], trees, bin_mapper)
    return TreeEnsemble(bin_mapper, baseline, trees, gains, covers, n_initial, terms)


def _deserialize_bin_mapper(document: dict[str, Any]) -> BinMapper:
    names, bin_thresholds = document["names"], document["edges"]
    encoders = [_deserialize_encoder(*column) for column in document["columns"]]
    secondary_columns = tuple(document.get("secondary_columns", ()))  # Versions 1 and 2 have none.
    bin_mapper = BinMapper(encoders, bin_thresholds, names, secondary_columns)
    n_columns, n_features = bin_mapper.n_columns, sum(encoder.n_features for encoder in encoders)
    require_valid(all(type(c) is int and 0 <= c < n_columns for c in secondary_columns), "columns")
    require_valid(0 < len(bin_thresholds) == n_features <= MAX_FEATURES, "features")
    require_valid(names is None or list(map(type, names)) == [str] * n_columns, "names")
    for thresholds, (encoder_index, output_index), is_categorical in zip(
        bin_thresholds, bin_mapper.feature_sources, bin_mapper.is_categorical, strict=True
    ):
        require_valid(is_array(thresholds, "f8 i8 u8", None), "bin thresholds")
        require_valid(len(thresholds) <= MAX_THRESHOLDS and is_sorted(thresholds), "bin thresholds")
        if is_categorical:
            expected = encoders[encoder_index].compute_native_thresholds(output_index)
            require_valid(np.array_equal(thresholds, expected), "categories")
    return bin_mapper


def _deserialize_encoder(
    kind: str,
    categories: Any,
    encodings: Any,
    format_arguments: Any = None,
    ignored: str = IGNORE_PLACEHOLDERS,
    ordered_categories: Any = None,
    missing_range: Any = None,
    reads_codes: bool = False,
) -> ColumnEncoder:
    """Versions 1 and 2 have only the first three fields."""
    require_valid(_KIND_PATTERN.fullmatch(kind), "columns")
    require_valid(ignored in (IGNORE_PLACEHOLDERS, IGNORE_WORDS, IGNORE_ALL), "columns")
    text_format = None if format_arguments is None else _deserialize_text_format(*format_arguments)
    if text_format is not None:
        require_valid(kind == (text_format.kind if categories is None else TEXT), "columns")
    if ordered_categories is not None:
        dtypes = "O" if kind == TEXT else "f8 i8 u8"
        is_valid = is_array(ordered_categories, dtypes, None) and len(ordered_categories) > 0
        is_valid = is_valid and (kind != TEXT or set(map(type, ordered_categories)) == {str})
        require_valid(is_valid and categories is None and text_format is None, "categories")
    elif kind == TEXT:
        is_valid = is_array(categories, "O", None) and set(map(type, categories)) <= {str}
        require_valid(is_valid, "categories")
    elif categories is not None:
        is_valid = is_array(categories, "f8 i8 u8", None) and is_sorted(categories)
        require_valid(is_valid, "categories")
    if encodings is not None:
        require_valid(is_array(encodings, "f8 u1", None, len(categories) + 1), "categories")
    if missing_range is not None:
        missing_range = tuple(missing_range)
        require_valid(list(map(type, missing_range)) == [float, float], "columns")
    encoder = ColumnEncoder(kind, categories, encodings, text_format, ignored, ordered_categories)
    return replace(encoder, missing_range=missing_range, reads_codes=bool(reads_codes))


def _deserialize_text_format(name: str, *arguments: Any) -> TextFormat:
    if name == _FORMAT_NAMES[NumberFormat]:
        decimal_mark, prefixes, suffixes, has_period_separators = arguments
        is_valid = decimal_mark in (".", ",") and type(has_period_separators) is bool
        is_valid = is_valid and all(type(affix) is str and affix for affix in prefixes + suffixes)
        require_valid(is_valid, "text formats")
        return NumberFormat(decimal_mark, tuple(prefixes), tuple(suffixes), has_period_separators)
    if name == _FORMAT_NAMES[TimeFormat]:
        kind, date_order = arguments
        is_valid = kind in (DATETIME, ZONED_DATETIME, DURATION) and date_order in DATE_ORDERS
        require_valid(is_valid, "text formats")
        return TimeFormat(kind, date_order)
    require_valid(name == _FORMAT_NAMES[IntervalFormat], "text formats")
    return IntervalFormat()


def _check_trees(trees: FlatTrees, bin_mapper: BinMapper) -> None:
    nodes, values, offsets, bitsets = trees
    require_valid(is_array(nodes, "i8", None) and is_array(offsets, "i8", None), "trees")
    require_valid(is_array(values, "f8", None, len(nodes)) and len(values), "trees")
    require_valid(
        is_array(bitsets, "i8", 4 * len(nodes) if bin_mapper.has_categorical_splits else 4), "trees"
    )
    require_valid(len(offsets) > 1 and offsets[0] == 0 and offsets[-1] == len(nodes), "trees")
    require_valid(is_sorted(offsets), "trees")
    sizes = np.diff(offsets)
    require_valid(sizes.min() > 0 and sizes.max() <= MAX_NODES, "trees")

    # A tree's kth split has the nodes 2k + 1 and 2k + 2 as children, and comes before them.
    splits = np.flatnonzero(nodes)
    first_splits: Any = np.searchsorted(splits, offsets)
    n_splits = np.diff(first_splits)
    require_valid(np.array_equal(sizes, 1 + 2 * n_splits), "trees")
    left_children = 1 + 2 * (np.arange(len(splits)) - np.repeat(first_splits[:-1], n_splits))
    require_valid(np.array_equal(get_left_child(nodes[splits]), left_children), "trees")
    require_valid(np.all(splits - np.repeat(offsets[:-1], n_splits) < left_children), "trees")

    features, split_bins = get_feature(nodes[splits]), get_bin_threshold(nodes[splits])
    require_valid(np.all(features < len(bin_mapper.bin_thresholds)), "splits")
    n_thresholds = np.array(list(map(len, bin_mapper.bin_thresholds)))[features]
    is_categorical = bin_mapper.is_categorical[features]
    is_valid = np.where(is_categorical, split_bins == CATEGORICAL_SPLIT, split_bins <= n_thresholds)
    require_valid(is_valid.all(), "splits")


def _deserialize_terms(arrays: list[Any], trees: FlatTrees, bin_mapper: BinMapper) -> LinearTerms:
    (starts, features, *tables), nodes, name = arrays, trees.nodes, "linear leaves"
    require_valid(is_array(starts, "i8", len(nodes) + 1) and is_array(features, "i8", None), name)
    require_valid(all(is_array(t, "f8", len(features), N_COEFFICIENTS) for t in tables), name)
    coefficients = np.array(tables)
    require_valid(len(tables) == len(trees.values) and np.isfinite(coefficients).all(), name)
    require_valid(starts[0] == 0 < len(features) == starts[-1], name)
    require_valid(np.all(starts[:-1] <= starts[1:]), name)
    lower, center, upper = (coefficients[:, :, index] for index in (LOWER, CENTER, UPPER))
    require_valid(np.all((lower <= center) & (center <= upper)), name)
    require_valid(np.isin(features, get_feature(nodes[nodes != 0])).all(), name)
    encoder_indices = np.unique(bin_mapper.feature_to_encoder[features])
    require_valid(all(bin_mapper.encoders[i].categories is None for i in encoder_indices), name)
    return LinearTerms(starts, features, coefficients)
