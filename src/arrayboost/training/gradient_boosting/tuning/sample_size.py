"""Kish's effective sample size, (Σw)² / Σw², which is k if k entities have equal weights w.

It tells whether a held-out loss can be trusted, or is dominated by a few entities.
"""

import math

from arrayboost.arrays import Array
from arrayboost.backends.interface import Backend
from arrayboost.data.folds.entities import Entities
from arrayboost.data.order_statistics import sum_weights_by_key
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.weights import Weights
from arrayboost.training.gradient_boosting.algorithm import GradientBoosting

MIN_EFFECTIVE_SIZE = 20
"""Below this, held-out losses are too noisy to select parameters."""
_MIN_GRADIENT_EFFECTIVE_SIZE = 4
_MAX_WEIGHT_FRACTION = 0.11
_MIN_DOMINANT_FRACTION, _MIN_DOMINANT_MULTIPLE = 0.025, 3
"""A dominant entity has at least this fraction of the total, and this multiple of the mean."""
_MAX_TRIMMING_PASSES = 8
_MIN_DIVISOR, _FIXED_POINT_SCALE = 1e-300, 2.0**30


def get_observations(raw: RawDataset) -> Entities:
    """Duplicate rows are one observation, like a weighted row. With `groups`, each row is one."""
    return raw.entities if raw.groups is None else Entities(raw.shard)


def compute_effective_size(
    backend: Backend, entities: Entities, weights: Array, row_mask: Array | None = None
) -> float:
    return _compute_concentration(backend, entities, weights, row_mask)[0]


def find_dominant_rows(boosting: GradientBoosting) -> Array | None:
    """Return a mask of the few rows with most of the weight or squared gradient, or None."""
    backend, xp = boosting.backend, boosting.backend.device.xp
    entities, row_mask = get_observations(boosting.data.raw), None
    min_dominant_fraction = max(_MIN_DOMINANT_FRACTION, _MIN_DOMINANT_MULTIPLE / entities.count)
    for weights, min_size, max_fraction in (
        (boosting.weights.quantized_weights, MIN_EFFECTIVE_SIZE, _MAX_WEIGHT_FRACTION),
        (_compute_squared_gradients(boosting), _MIN_GRADIENT_EFFECTIVE_SIZE, math.inf),
    ):
        for _ in range(_MAX_TRIMMING_PASSES):
            size, fractions = _compute_concentration(backend, entities, weights, row_mask)
            if not size or (size >= min_size and entities.shard.max(fractions) <= max_fraction):
                break
            is_minor = fractions < min_dominant_fraction
            row_mask = is_minor if row_mask is None else row_mask & is_minor
    return None if row_mask is None else xp.logical_not(row_mask)


def _compute_squared_gradients(boosting: GradientBoosting) -> Array:
    """Return each row's weight times its squared gradients, summed over the outputs."""
    xp, raw_predictions = boosting.backend.device.xp, boosting.train_evaluator.raw_predictions
    weights = xp.astype(boosting.weights.quantized_weights, xp.float64)
    squares = xp.zeros_like(weights)
    for stats in boosting.loss.iterate_gradients(raw_predictions, boosting.gradient_buffer):
        stats[1, :] *= stats[1, :]
        squares += stats[1, :]
    squares *= weights
    return squares


def _compute_concentration(
    backend: Backend, entities: Entities, weights: Array, row_mask: Array | None
) -> tuple[float, Array]:
    """Return the effective size, and for each row its entity's fraction of the total weight."""
    device, xp, shard = backend.device, backend.device.xp, entities.shard
    weights = xp.astype(weights, xp.float64)
    if row_mask is not None:
        weights *= xp.astype(row_mask, xp.float64)
    if not (max_weight := shard.max(weights)) > _MIN_DIVISOR:
        return 0.0, weights
    weights *= 1 / max_weight
    entity_weights = weights
    if entities.local_indices is not None:
        indices = device.to_device(entities.local_indices)
        integers = xp.astype(xp.round(weights * _FIXED_POINT_SCALE), xp.int64)
        sums = sum_weights_by_key(backend, shard, indices, integers, entities.count)
        entity_weights = xp.take(device.to_device(sums / _FIXED_POINT_SCALE), indices)
    sum_rows = Weights.create_uniform(device, shard).sum_with_frequencies
    total = sum_rows(weights)
    # Rounded, so that weighted rows and duplicated rows give the same size.
    size = round(total * total / sum_rows(weights * entity_weights), 2)
    return size, entity_weights * (1 / total)
