"""Validation of `monotonic_cst` and `interaction_cst` against the columns of X."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.fused_growth import InteractionConstraints
from arrayboost.data.bin_mapper import BinMapper
from arrayboost.data.matrix import InputMatrix
from arrayboost.model.fit_result import FitResult

_MAX_COLUMNS_PER_BRANCH = {"no_interactions": 1, "pairwise": 2}


@dataclass(frozen=True, eq=False)
class Constraints:
    """The constraints on the columns, in the form of `FitResult`'s fields."""

    monotonic_cst: HostArray | None
    interaction_cst: HostArray | None

    def check_unchanged(self, previous: FitResult) -> None:
        for name, constraint in vars(self).items():
            original = getattr(previous, name)
            if not (
                original is None if constraint is None else np.array_equal(original, constraint)
            ):
                raise ValueError(
                    f"warm_start cannot change {name}, since the earlier trees stay as they are."
                )

    def get_feature_signs(self, bin_mapper: BinMapper) -> HostArray | None:
        signs = self.monotonic_cst
        return None if signs is None else signs[bin_mapper.feature_to_column]

    def get_feature_interactions(self, bin_mapper: BinMapper) -> InteractionConstraints | None:
        groups, columns = self.interaction_cst, bin_mapper.feature_to_column
        if groups is None:
            return None
        if groups.ndim == 1:
            return InteractionConstraints.create_single_group(columns, int(groups[0]))
        return InteractionConstraints(columns, groups.take(columns, axis=1), groups.shape[1])


def resolve_constraints(
    monotonic_cst: Any, interaction_cst: Any, bin_mapper: BinMapper, n_classes: int
) -> Constraints:
    signs = _resolve_signs(monotonic_cst, bin_mapper.names, bin_mapper.n_columns)
    if signs is not None:
        _check_columns_are_ordered(signs, bin_mapper)
        if n_classes > 2:
            raise ValueError(
                f"monotonic_cst is not supported for multiclass classification, and y has "
                f"{n_classes} classes: their probabilities cannot all move the same way."
            )
    if isinstance(interaction_cst, str):
        return Constraints(signs, np.array([_MAX_COLUMNS_PER_BRANCH[interaction_cst]]))
    return Constraints(signs, _resolve_groups(interaction_cst, bin_mapper))


def find_monotonic_columns(monotonic_cst: Any, matrix: InputMatrix) -> frozenset[int]:
    """Return the indices of the constrained columns, if `matrix` is read by column."""
    if not matrix.is_columnar:
        return frozenset()
    signs = _resolve_signs(monotonic_cst, matrix.values.names, matrix.n_features)
    return frozenset(() if signs is None else np.flatnonzero(signs).tolist())


def _resolve_signs(monotonic_cst: Any, names: list[str] | None, n_columns: int) -> HostArray | None:
    """Return each column's sign, or None if all are 0."""
    if monotonic_cst is None:
        return None
    if isinstance(monotonic_cst, dict):
        columns = _resolve_columns(monotonic_cst, names, n_columns, "monotonic_cst")
        values = list(monotonic_cst.values())
        if len(set(columns)) < len(columns):
            raise ValueError("monotonic_cst gives a column both by name and by index.")
    elif (shape := np.asarray(monotonic_cst, object).shape) == (n_columns,):
        columns, values = list(range(n_columns)), np.asarray(monotonic_cst, object).tolist()
    else:
        raise ValueError(f"monotonic_cst has shape {shape}, but X has {n_columns} columns.")
    if invalid := [v for v in values if not (isinstance(v, Real) and v in (-1, 0, 1))]:
        raise ValueError(f"monotonic_cst must hold only -1, 0 or 1, but it holds {invalid[:10]}.")
    signs = np.zeros(n_columns, np.int64)
    signs[columns] = values
    return signs if signs.any() else None


def _check_columns_are_ordered(signs: HostArray, bin_mapper: BinMapper) -> None:
    pairs = zip(bin_mapper.encoder_to_column, bin_mapper.encoders, strict=True)
    unordered = {
        column for column, encoder in pairs if signs[column] and encoder.categories is not None
    }
    if unordered:
        names = bin_mapper.names
        labels = [names[column] if names else column for column in sorted(unordered)]
        raise ValueError(
            f"monotonic_cst constrains the categorical columns {labels}, whose categories have no "
            "order. Give them 0, or pass them as numbers or ordered categoricals."
        )


def _resolve_groups(groups: Any, bin_mapper: BinMapper) -> HostArray | None:
    """Return a (group, column) mask, or None if one group has every column."""
    if groups is None:
        return None
    names, n_columns = bin_mapper.names, bin_mapper.n_columns
    masks = np.zeros((len(groups) + 1, n_columns), bool)
    for mask, group in zip(masks, groups, strict=False):
        if isinstance(group, str) or not isinstance(group, Collection):
            raise ValueError(
                f"interaction_cst must hold groups of columns, such as [[0, 1], [2]], but it "
                f"holds {group!r}."
            )
        mask[_resolve_columns(group, names, n_columns, "interaction_cst")] = True
    masks[-1] = ~masks.any(axis=0)
    return None if masks.all(axis=1).any() else masks


def _resolve_columns(
    labels: Iterable[Any], names: list[str] | None, n_columns: int, parameter_name: str
) -> list[int]:
    indices = []
    for label in labels:
        is_integer = isinstance(label, Integral)
        if names and not is_integer and str(label) in names:
            indices.append(names.index(str(label)))
        elif is_integer and type(label) is not bool and 0 <= int(label) < n_columns:
            indices.append(int(label))
        else:
            raise ValueError(
                f"{parameter_name} holds {label!r}, but X has no column of that name or index "
                f"(0 to {n_columns - 1})."
            )
    return indices
