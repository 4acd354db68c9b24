"""A `Job` holds the library-independent parameters of a benchmark and computes its test loss."""

from typing import NamedTuple

import numpy as np
from scipy.special import huber
from sklearn import metrics

from arrayboost.objectives.scoring import compute_ndcg
from benchmarks.datasets import Dataset

ALPHA, POWER, NDCG_CUTOFF = 0.9, 1.5, 10
CLASS_LOSSES = ("log_loss", "exponential")
LOSSES = (
    *CLASS_LOSSES,
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
    "ndcg",
)


class Job(NamedTuple):
    task: str
    n_iterations: int
    depth: int | None
    threads: int
    device: str
    loss: str | None = None
    """None means log loss or squared error, depending on the target."""
    delta: float = 0.0
    """The Huber threshold, for the test loss and for peers that require a fixed one."""
    max_leaves: int | None = None
    """If not None, trees grow best first."""
    n_iter_no_change: int | None = None
    """If not None, the test rows are the validation data for early stopping."""

    @property
    def is_classification(self) -> bool:
        return self.loss in CLASS_LOSSES

    @property
    def uses_probabilities(self) -> bool:
        return self.is_classification and self.task == "boosting"

    def configure_for(self, data: Dataset) -> "Job | None":
        """Return the job with `loss` and `delta` set, or None if `loss` does not support `data`."""
        loss = self.loss or ("log_loss" if data.n_classes else "squared_error")
        is_compatible = (loss == "ndcg") == (data.qid is not None)
        is_compatible &= (loss in CLASS_LOSSES) == (data.n_classes > 0)
        is_compatible &= loss != "exponential" or data.n_classes == 2
        min_target = min(data.y.min(), data.y_test.min())
        is_compatible &= (
            min_target > 0
            if loss == "gamma"
            else min_target >= 0 or loss not in ("poisson", "tweedie")
        )
        deviations = np.abs(data.y - np.median(data.y))
        delta = float(np.quantile(deviations, ALPHA) or deviations.mean())
        return self._replace(loss=loss, delta=delta) if is_compatible else None

    def compute_test_loss(self, data: Dataset, predicted: np.ndarray) -> float:
        y = data.y_test
        if self.uses_probabilities:
            return metrics.log_loss(y, predicted, labels=range(data.n_classes))
        if self.is_classification:
            return metrics.zero_one_loss(y, predicted)
        if power := {"poisson": 1, "gamma": 2, "tweedie": POWER}.get(self.loss):
            return metrics.mean_tweedie_deviance(y, np.maximum(predicted, 1e-30), power=power)
        if self.loss == "ndcg":
            queries = np.unique(data.qid_test, return_inverse=True)[1]
            return 1 - compute_ndcg(predicted, y, queries, NDCG_CUTOFF)
        if self.loss == "huber":
            return huber(self.delta, y - predicted).mean()
        if self.loss == "quantile":
            return metrics.mean_pinball_loss(y, predicted, alpha=ALPHA)
        if self.loss == "absolute_error":
            return metrics.mean_absolute_error(y, predicted)
        return metrics.root_mean_squared_error(y, predicted)
