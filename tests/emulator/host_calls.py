"""Counts of the host's calls to the device, for one boosting iteration and for binning.

An iteration's counts are the difference between two whole fits, divided by the difference in
iterations. That cancels the set-up and needs no callback, which could itself synchronize.
"""

from collections import Counter
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

from arrayboost import GradientBoostingClassifier
from arrayboost.arrays import ArrayDevice
from arrayboost.backends.cuda import launch_config
from arrayboost.backends.cuda.backend import CudaBackend
from arrayboost.data.dataset import BinnedDataset, BinningConfig
from arrayboost.data.matrix import InputMatrix
from arrayboost.data.raw_dataset import RawDataset
from tests.emulator.runtime import log

SHORT_FIT_ITERATIONS, LONG_FIT_ITERATIONS = 20, 60
FIELD_TITLES = (
    "Graph launches",
    "Kernels in those graphs",
    "Other kernel launches",
    "CuPy array operations",
    "Synchronizations (all are downloads)",
    "Bytes downloaded",
    "Uploads",
    "Bytes uploaded",
)


class CallCounts(NamedTuple):
    graphs: float
    graph_kernels: float
    launches: float
    array_operations: float
    synchronizations: float
    bytes_downloaded: float
    uploads: float
    bytes_uploaded: float

    @property
    def host_calls(self):
        """All that the host issues. A graph counts once, whatever its number of kernels."""
        return self.graphs + self.launches + self.array_operations + self.uploads

    @staticmethod
    def from_events(events):
        counts, sizes = Counter(), Counter()
        for event in events:
            counts[event.kind] += 1
            sizes[event.kind] += event.n_bytes
        launches = (counts[kind] for kind in ("graph", "replayed", "launch", "array"))
        transfers = (total[kind] for kind in ("download", "upload") for total in (counts, sizes))
        return CallCounts(*launches, *transfers)


# Fewer thread blocks change no count, and make the emulation several times faster.
@patch.object(launch_config, "SEARCH_PARTS", 1)
def count_calls_per_iteration(fit):
    """Return the mean `CallCounts` of an iteration of `fit(n_iterations)`, and the longer fit."""
    fit(1)  # Calls that only a process's first fit makes would lower the difference.
    totals = []
    for n_iterations in (SHORT_FIT_ITERATIONS, LONG_FIT_ITERATIONS):
        start = len(log)
        model = fit(n_iterations)
        totals.append(CallCounts.from_events(log[start:]))
    n_extra_iterations = LONG_FIT_ITERATIONS - SHORT_FIT_ITERATIONS
    means = ((long - short) / n_extra_iterations for short, long in zip(*totals, strict=True))
    return CallCounts(*means), model


def count_case_calls(case):
    """Return `count_calls_per_iteration` of a `FitCase` on the CUDA backend."""
    return count_calls_per_iteration(partial(case.fit, device="cuda"))


def fit_classifier(X, y, n_iterations, **parameters):
    model = GradientBoostingClassifier(n_estimators=n_iterations, learning_rate=0.1, max_depth=6)
    return model.set_params(**parameters).fit(X, y)


def count_iteration_calls(X, y, **parameters):
    """Return the mean `CallCounts` of an iteration of a classifier of depth 6."""
    return count_calls_per_iteration(partial(fit_classifier, X, y, **parameters))[0]


def count_binning_calls(X):
    """Count the search for bin thresholds and the conversion of `X` to bin indices."""
    rows, start = RawDataset(InputMatrix(X), X[:, 0]), len(log)
    BinnedDataset.build(
        CudaBackend(ArrayDevice.from_array(X)), rows, BinningConfig(max_bins=255, seed=0)
    )
    return CallCounts.from_events(log[start:])
