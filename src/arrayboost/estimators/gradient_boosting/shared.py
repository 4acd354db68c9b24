"""The steps that gradient boosting has in common for every task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.encoding.target_encoding import EncodingTarget
from arrayboost.data.fitting.categorical import MIN_MEAN_ROWS_FOR_BOOSTING
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.estimators.base import BaseTreeEstimator
from arrayboost.estimators.fitting.context import FitContext
from arrayboost.estimators.gradient_boosting.constraints import (
    find_monotonic_columns,
    resolve_constraints,
)
from arrayboost.estimators.tree import create_tree_view
from arrayboost.model.linear_terms import select_output_terms
from arrayboost.model.model import Algorithm, Model, Task
from arrayboost.objectives.survival import SurvivalLoss
from arrayboost.training.gradient_boosting.config import GradientBoostingConfig
from arrayboost.training.gradient_boosting.training import train_gradient_boosting
from arrayboost.training.run import Fit


def bin_and_train(
    context: FitContext,
    config: GradientBoostingConfig,
    training: RawDataset,
    evaluation_data: Sequence[RawDataset],
    *,
    user_validation: RawDataset | None = None,
    requires_offset: bool = False,
    init_estimator: Any = None,
    **result_fields: Any,
) -> Fit:
    """Bin the rows, add the constraints to `config`, and train. `result_fields` are recorded."""
    estimator, backend, targets = context.estimator, context.backend, context.targets
    binning_config = context.create_binning_config(training)._replace(
        use_auto_preprocessing=config.is_automatic,
        min_mean_category_rows=MIN_MEAN_ROWS_FOR_BOOSTING,
        remove_offsets=lambda unbinned: config.create_loss(backend, unbinned).remove_offsets(),
        monotonic_indices=find_monotonic_columns(estimator.monotonic_cst, training.matrix),
    )
    if targets.task is Task.SURVIVAL:
        list_targets = partial(_list_fold_targets, config, backend)
        binning_config = binning_config._replace(list_fold_targets=list_targets)
    data, previous = context.bin_dataset(training, binning_config)

    constraints = resolve_constraints(
        estimator.monotonic_cst, estimator.interaction_cst, data.bin_mapper, targets.n_classes
    )
    if previous is not None:
        constraints.check_unchanged(context.start.result)
    constrained_config = replace(
        config,
        monotonic_cst=constraints.get_feature_signs(data.bin_mapper),
        interactions=constraints.get_feature_interactions(data.bin_mapper),
    )

    template = Model(
        Algorithm.GRADIENT_BOOSTING,
        targets.task,
        context.inputs,
        None,
        config.link,
        targets.classes,
        targets.label_values,
        requires_offset=requires_offset,
        init_estimator=init_estimator,
    )
    run = context.create_boosting_run(
        previous,
        lambda ensemble, history: replace(template, ensemble=ensemble),
        balanced_class_weights=targets.balanced_class_weights,
        **vars(constraints),
        **result_fields,
    )
    return train_gradient_boosting(
        backend, constrained_config, data, evaluation_data, user_validation, run
    )


def _list_fold_targets(
    config: GradientBoostingConfig, backend: Backend, data: BinnedDataset
) -> Iterator[EncodingTarget]:
    loss = config.create_loss(backend, data)
    assert isinstance(loss, SurvivalLoss)
    return loss.list_fold_targets(data, data.raw.folds)


def create_tree_views(estimator: BaseTreeEstimator) -> HostArray:
    """Return (iteration, output) trees that predict their leaf values before the learning rate."""
    model = estimator._get_model()
    ensemble = model.ensemble.without_initial_trees
    learning_rates = estimator.fit_result_.history.learning_rate
    views = np.empty((model.n_iterations, model.n_raw_outputs), object)
    for flat_index, (iteration, output) in enumerate(np.ndindex(views.shape)):
        tree_index, tree_output = divmod(flat_index, len(ensemble.trees.values))
        tree = ensemble.get_tree(tree_index)
        terms = select_output_terms(tree.terms, tree_output, learning_rates[iteration])
        tree = tree.with_values(tree.trees.values[[tree_output]] / learning_rates[iteration], terms)
        views[iteration, output] = create_tree_view(estimator, Task.REGRESSION, tree, tree_index)
    return views
