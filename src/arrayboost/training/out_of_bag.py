"""Out-of-bag evaluation: each training row is predicted by the trees that did not sample it."""

from collections.abc import Callable

import numpy as np

from arrayboost.arrays import Array, HostArray, to_host
from arrayboost.backends.common.hashing import hash_random
from arrayboost.backends.interface import Backend
from arrayboost.data.dataset import BinnedDataset
from arrayboost.data.matrix import InputMatrix
from arrayboost.model.ensemble import TreeEnsemble, initialize_raw_predictions
from arrayboost.model.fit_result import OutOfBagResult
from arrayboost.objectives.scoring import compute_accuracy, compute_r2
from arrayboost.training.bagging import Bagging
from arrayboost.training.run import Fit
from arrayboost.tree.sampling import Bootstrap
from arrayboost.user_warnings import warn_user

type ScoreFunction = Callable[[HostArray, HostArray], float]
"""Takes the targets and the predictions."""


def evaluate_out_of_bag(
    bagging: Bagging, fit: Fit, matrix: InputMatrix, score_function: ScoreFunction | None
) -> OutOfBagResult:
    """`matrix` includes the rows of weight 0. The default score is accuracy or R²."""
    backend, data, model = bagging.fitter.backend, bagging.fitter.dataset, fit.model
    assert bagging.bootstrap is not None
    local = _predict_out_of_bag(backend, model.ensemble, data, bagging.bootstrap, fit.result.seed)
    local = to_host(local).T
    predictions = data.shard.allgather_rows(local)
    is_predicted = ~np.isnan(predictions[:, 0])
    if not is_predicted.all():
        warn_user("Some inputs do not have OOB scores, since every tree drew them. Use more trees.")
    y = data.shard.allgather_rows(to_host(data.raw.y).T)[is_predicted]
    score = np.nan
    if len(y):
        score = _compute_score(y, predictions[is_predicted], model.classes, score_function)
    if (row_indices := data.raw.matrix.row_indices) is not None:
        # No tree sampled the rows of weight 0, so the whole forest predicts them.
        blocks = [
            to_host(model.link.apply(backend, raw_predictions)).T
            for _, partition in matrix.iter_partitions()
            for raw_predictions in model.ensemble.iter_raw_predictions(backend, partition)
        ]
        predictions = np.vstack([local[:0], *blocks])
        predictions[to_host(row_indices)] = local
        predictions = matrix.shard.allgather_rows(predictions)
    is_vector = model.classes is None and model.n_outputs == 1
    return OutOfBagResult(score, predictions[:, 0] if is_vector else predictions)


def _predict_out_of_bag(
    backend: Backend,
    forest: TreeEnsemble,
    data: BinnedDataset,
    bootstrap: Bootstrap,
    seed: int,
) -> Array:
    """Return the (output, row) means over the trees that did not draw each row; NaN if all did."""
    device, xp = backend.device, backend.device.xp
    totals = initialize_raw_predictions(device, forest.baseline, data.n_rows)
    tree_counts = device.full(data.n_rows, 0.0, xp.float64)
    for index in range(forest.n_iterations):
        # The seed that `train` and then `Bagging` derived for this tree's sample.
        sample_seed = hash_random(hash_random(seed, index), 0)
        is_out_of_bag = xp.astype(
            bootstrap.draw_sample(sample_seed).frequency_weights == 0, xp.float64
        )
        predictions = initialize_raw_predictions(device, forest.baseline, data.n_rows)
        forest.get_tree(index).add_predictions(backend, data, predictions)
        totals += predictions * is_out_of_bag
        tree_counts += is_out_of_bag
    return totals / xp.where(tree_counts > 0, tree_counts, xp.nan)


def _compute_score(
    y: HostArray,
    predictions: HostArray,
    classes: HostArray | None,
    score_function: ScoreFunction | None,
) -> float:
    """As in scikit-learn, rows count equally whatever their weights."""
    if classes is None:
        predictions = predictions.reshape(y.shape)
    else:
        y, predictions = classes[[y, predictions.argmax(axis=1)]]
    if score_function is not None:
        return score_function(y, predictions)
    return (compute_r2 if classes is None else compute_accuracy)(predictions, y, None)
