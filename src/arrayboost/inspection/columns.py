"""What a model knows about each input column, across all of the column's encoders.

The encoder at a column's index is its primary one. A column has more if it is both target-encoded
and split natively, if its text is both parsed and categorical, or after a warm start.
"""

from itertools import compress

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.model.model import Model


def get_column_names(model: Model) -> list[str]:
    inputs = model.inputs
    if inputs.column_names:
        return inputs.column_names
    if inputs.feature_names is not None:
        return list(inputs.feature_names)
    return [f"x{index}" for index in range(inputs.n_features or 0)]


def collect_categories(bin_mapper: BinMapper, column: int) -> HostArray | None:
    """Return the sorted categories of all encoders, or None if the primary one is numeric."""
    primary = bin_mapper.encoders[column]
    if primary.categories is None:
        return None
    is_same_column = np.equal(bin_mapper.secondary_columns, column)
    others = [
        encoder.categories
        for encoder in compress(bin_mapper.encoders[bin_mapper.n_columns :], is_same_column)
        if encoder.categories is not None and encoder.kind == primary.kind
    ]
    return (
        np.unique(np.concatenate([primary.categories, *others])) if others else primary.categories
    )


def compute_importances(model: Model) -> HostArray | None:
    """Return None if the model boosts an external estimator without an importance per column."""
    if model.bin_mapper is None:
        importances = getattr(model.ensemble.estimators[0].estimator, "feature_importances_", ())
        if not 0 < len(importances) == len(get_column_names(model)):
            return None
    return model.compute_importances()
