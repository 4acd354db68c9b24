"""Operations on the `LinearTerms` of an ensemble with linear leaves."""

from collections.abc import Sequence

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.linear_terms import N_COEFFICIENTS, SLOPE
from arrayboost.backends.records import LinearTerms
from arrayboost.data.bin_mapper import BinMapper


def concatenate_terms(
    parts: Sequence[LinearTerms | None], leaf_values: Sequence[HostArray]
) -> LinearTerms | None:
    """Each part has (outputs_per_tree, n_nodes) `leaf_values`, and is None if those are all."""
    if all(part is None for part in parts):
        return None
    no_terms = np.empty(0, np.int64), np.empty((len(leaf_values[0]), 0, N_COEFFICIENTS))
    complete_parts = (
        part or LinearTerms(np.zeros(values.shape[1] + 1, np.int64), *no_terms)
        for part, values in zip(parts, leaf_values, strict=True)
    )
    starts, features, coefficients = zip(*complete_parts, strict=True)
    counts = np.concatenate([np.diff(part) for part in starts])
    return LinearTerms(
        np.cumulative_sum(counts, include_initial=True),
        np.concatenate(features),
        np.concatenate(coefficients, axis=1),
    )


def stack_output_terms(parts: Sequence[LinearTerms]) -> LinearTerms | None:
    """Combine one tree's terms for each output. They are all None, or have the same features."""
    return parts[0] and parts[0]._replace(
        coefficients=np.concatenate([part.coefficients for part in parts])
    )


def slice_terms(terms: LinearTerms | None, first_node: int, stop_node: int) -> LinearTerms | None:
    """Return a copy of the terms of a range of nodes, or None if they have none."""
    if terms is None or terms.starts[first_node] == terms.starts[stop_node]:
        return None
    starts = terms.starts[first_node : stop_node + 1]
    span = slice(starts[0], starts[-1])
    return LinearTerms(
        starts - starts[0], terms.features[span].copy(), terms.coefficients[:, span].copy()
    )


def select_output_terms(
    terms: LinearTerms | None, output: int, divisor: float
) -> LinearTerms | None:
    """Return the terms of one of a tree's outputs, with slopes divided by `divisor`."""
    if terms is None:
        return None
    coefficients = terms.coefficients[[output]]
    coefficients[:, :, SLOPE] /= divisor
    return terms._replace(coefficients=coefficients)


def convert_to_base_features(terms: LinearTerms, bin_mapper: BinMapper) -> LinearTerms:
    """Replace range features, so that the values of each column are read once."""
    return terms._replace(features=bin_mapper.feature_to_base[terms.features])


def index_term_features(terms: LinearTerms, features: HostArray) -> LinearTerms:
    """Replace each term's feature by its position in the sorted `features`."""
    return terms._replace(features=np.searchsorted(features, terms.features))
