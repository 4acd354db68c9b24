"""The estimator parameters that limit a tree, and their conversion to `TreeParams`."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.tree.fitters import ClassificationTreeFitter, RegressionTreeFitter, TreeFitter
from arrayboost.tree.params import TreeParams


@dataclass(frozen=True)
class TreeLimits:
    """The fields have the names and values of scikit-learn's decision tree parameters."""

    max_depth: int | None
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float

    @staticmethod
    def from_estimator(estimator: Any) -> "TreeLimits":
        return TreeLimits(*(getattr(estimator, field.name) for field in fields(TreeLimits)))

    def to_tree_params(self, data: BinnedDataset) -> TreeParams:
        """Convert fractions and names to counts of the rows and features of `data`."""
        n_rows = data.shard.n_rows
        return TreeParams(
            max_depth=int(self.max_depth or n_rows),
            max_leaves=self.max_leaf_nodes and int(self.max_leaf_nodes),
            min_samples_split=max(2, _resolve_row_count(self.min_samples_split, n_rows)),
            min_samples_leaf=_resolve_row_count(self.min_samples_leaf, n_rows),
            min_weight_fraction=float(self.min_weight_fraction_leaf),
            min_decrease=float(self.min_impurity_decrease),
            max_features=_resolve_max_features(self.max_features, data),
        )


def create_tree_fitter(
    backend: Backend,
    data: BinnedDataset,
    limits: TreeLimits,
    criterion: str,
    n_classes: int,
    shuffle_features: bool = False,
) -> TreeFitter:
    """Return a fitter of classification trees or, if `n_classes` is 0, of regression trees."""
    tree_params = limits.to_tree_params(data)
    shuffle_features = (
        shuffle_features or tree_params.max_features != data.bin_mapper.n_base_features
    )
    tree_params = replace(tree_params, shuffle_features=shuffle_features)
    if n_classes:
        return ClassificationTreeFitter(backend, data, tree_params, criterion, n_classes)
    shard, y = data.shard, data.raw.y
    if criterion == "poisson" and (shard.any(y < 0) or not shard.any(y > 0)):
        raise ValueError("The poisson criterion needs y to be 0 or more, and not all 0.")
    if criterion == "absolute_error" and limits.min_impurity_decrease:
        raise ValueError("min_impurity_decrease cannot be used with criterion='absolute_error'.")
    return RegressionTreeFitter(backend, data, tree_params, criterion)


def _resolve_row_count(limit: float, n_rows: int) -> int:
    return int(limit) if isinstance(limit, Integral) else math.ceil(limit * n_rows)


def _resolve_max_features(max_features: float | str | None, data: BinnedDataset) -> int:
    n_features = data.bin_mapper.n_base_features
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        return max(1, int((math.sqrt if max_features == "sqrt" else math.log2)(n_features)))
    if not isinstance(max_features, Integral):
        return max(1, int(max_features * n_features))
    if max_features > max(n_features, data.bin_mapper.n_columns):
        raise ValueError(f"max_features is {max_features}, but X has only {n_features} features.")
    return min(int(max_features), n_features)
