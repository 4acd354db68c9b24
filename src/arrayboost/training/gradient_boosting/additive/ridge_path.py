"""Ridge regression of any loss on a design matrix, for a decreasing sequence of penalties.

Each penalty takes one Newton step from the previous solution, which is near its own. Every matrix
product is of integers, as `basis` explains.
"""

import math
from collections.abc import Iterator

import numpy as np

from arrayboost.arrays import Array, ArrayDevice, HostArray, to_host
from arrayboost.backends.host import solve_positive_definite
from arrayboost.data.weights import Weights
from arrayboost.objectives.base import Loss
from arrayboost.training.gradient_boosting.additive.basis import BASIS_BITS, BASIS_UNIT
from arrayboost.training.gradient_boosting.additive.products import multiply_matrices

PENALTIES = [1000 / 3**step for step in range(10)]
"""In units of the initial hessian of one row of weight 1."""
_EXACT_BITS = 52
_COEFFICIENT_BITS = 32
_INTERCEPT_PENALTY = 1e-3
_MAX_HALVINGS = 4


def iterate_ridge_path(
    loss: Loss, initial_predictions: Array, design: Array, sample: Weights
) -> Iterator[HostArray]:
    """For each of `PENALTIES`, yield the (output, function) coefficients fitted on `sample`.

    The raw predictions are `initial_predictions + apply_coefficients(coefficients, design)`.
    """
    coefficients = np.zeros((initial_predictions.shape[0], design.shape[0]))
    predictions, hessian_units = initial_predictions, dict[int, float]()
    current_loss = loss.compute_mean_losses(loss.prepare_input(predictions), sample).in_bag
    factors = np.full(design.shape[0], float(BASIS_UNIT**2))
    factors[0] *= _INTERCEPT_PENALTY
    total_weight = sample.sum_with_frequencies(sample.get_real_weights_or_ones())
    for penalty in PENALTIES:
        step = np.zeros_like(coefficients)
        for output, (gram, gradient) in enumerate(
            _sum_derivatives(loss, predictions, design, sample)
        ):
            unit = hessian_units.setdefault(output, gram[0, 0] / BASIS_UNIT**2 / total_weight)
            ridge = penalty * unit * factors
            right_side = -gradient - ridge * coefficients[output]
            step[output] = solve_positive_definite(gram + np.diag(ridge), right_side)
        for halving in range(_MAX_HALVINGS if np.isfinite(step).all() else 0):
            candidate = round_coefficients(coefficients + step * 0.5**halving)
            candidate_predictions = initial_predictions + apply_coefficients(candidate, design)
            loss_input = loss.prepare_input(candidate_predictions)
            if (new_loss := loss.compute_mean_losses(loss_input, sample).in_bag) < current_loss:
                coefficients, predictions, current_loss = candidate, candidate_predictions, new_loss
                break
        yield coefficients


def round_coefficients(coefficients: HostArray) -> HostArray:
    """Keep so few bits of each output's coefficients that their products with a basis are exact."""
    exponents = np.frexp(np.abs(coefficients).max(axis=1, keepdims=True))[1] - _COEFFICIENT_BITS
    return np.ldexp(np.rint(np.ldexp(coefficients, -exponents)), exponents)


def apply_coefficients(coefficients: HostArray, design: Array) -> Array:
    """Return (output, row) sums. `coefficients` must be a result of `round_coefficients`."""
    return multiply_matrices(ArrayDevice.from_array(design).to_device(coefficients), design)


def _sum_derivatives(
    loss: Loss, predictions: Array, design: Array, sample: Weights
) -> Iterator[tuple[HostArray, HostArray]]:
    """For each output, yield the hessian and the gradient with respect to its coefficients."""
    device, xp = loss.backend.device, loss.backend.device.xp
    buffer = device.empty((2, design.shape[1]), xp.float64)
    loss_input = loss.precompute_gradients(loss.prepare_input(predictions))
    frequencies = xp.astype(sample.frequency_weights, xp.float64)
    free_bits = _EXACT_BITS - sample.total_frequency.bit_length() - BASIS_BITS

    def sum_products(values: Array, bits: int, factors: Array | None) -> HostArray:
        values = xp.where(frequencies > 0, values, xp.zeros_like(values))
        scale = 2.0 ** min(bits - math.frexp(sample.shard.max(xp.abs(values)))[1], 1000)
        integers = xp.round(values * scale) * frequencies
        operands = (design, integers) if factors is None else (design * integers, factors.T)
        sums = multiply_matrices(*operands)
        return sample.shard.communicator.allreduce_sum(to_host(sums).astype(np.int64)) / scale

    for output in range(predictions.shape[0]):
        stats = loss.compute_gradients(loss_input, output, sample, buffer).stats
        if sample.real_weights is not None:
            stats = stats * sample.real_weights
        gram = sum_products(stats[0, :], free_bits - BASIS_BITS, design)
        yield gram, sum_products(stats[1, :], free_bits, None)
