"""Seeded datasets, generated on the GPU: each worker makes the same arrays in milliseconds."""

import itertools

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from arrayboost.arrays import to_host
from benchmarks.cuda.cases import Case
from benchmarks.datasets import ROWS_PER_QUERY, Dataset, compute_signal

MAX_INFORMATIVE_FEATURES = 32
"""The weight of feature j is 0.8 ** j, so later ones would add only time and memory."""
RELEVANCE_THRESHOLDS = (0, 0.8, 1.4, 2)
CATEGORY_COUNTS = (4, 12, 40, 100)
NONZEROS_PER_ROW = 50


def make_features(n_rows, n_features, seed=0):
    import cupy

    rng = cupy.random.default_rng(seed)
    return rng.standard_normal((n_rows, n_features), dtype=np.float32)


def make_dataset(case: Case) -> Dataset:
    """Return the case's data, with X in its `input_format` and everything else on the host."""
    import cupy

    n_rows, n_total_rows = case.n_rows, case.n_rows + case.n_test_rows
    if case.input_format == "sparse":
        X, signal = _make_sparse_features(n_total_rows, case.n_features)
    else:
        X = make_features(n_total_rows, case.n_features)
        signal = compute_signal(cupy, X[:, : min(case.n_features // 2, MAX_INFORMATIVE_FEATURES)])
    y = _make_target(case, signal + make_features(n_total_rows, 1, seed=1)[:, 0] / 2)
    if case.input_format in _CONVERTERS:
        X = _CONVERTERS[case.input_format](X)
    n_classes = case.n_classes * case.job.is_classification
    data = Dataset(case.name, n_classes, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])
    if case.job.loss == "ndcg":
        qid = np.arange(n_total_rows, dtype=np.int32) // ROWS_PER_QUERY
        return data._replace(qid=qid[:n_rows], qid_test=qid[n_rows:])
    return data


def make_host_dataset(case: Case) -> Dataset:
    """Return two classes without a call to CuPy, which would fill its kernel cache."""
    rng, n_rows = np.random.default_rng(0), case.n_rows
    X = rng.standard_normal((n_rows + case.n_test_rows, case.n_features), np.float32)
    signal = compute_signal(np, X[:, : case.n_features // 2])
    y = (signal + rng.standard_normal(len(X)) / 2 > np.median(signal)).astype(np.int32)
    return Dataset(case.name, 2, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def _make_target(case, noisy_signal):
    """Return it as float32, or its interval's index. Classes are balanced."""
    if case.job.loss == "ndcg":
        thresholds = RELEVANCE_THRESHOLDS
    elif case.job.is_classification:
        quantiles = np.arange(1, case.n_classes) / case.n_classes
        thresholds = np.quantile(noisy_signal[case.n_rows :].get(), quantiles).tolist()
    else:
        return noisy_signal.astype(np.float32).get()
    return sum((noisy_signal > threshold).astype(np.int32) for threshold in thresholds).get()


def _make_sparse_features(n_rows, n_features):
    """Return a host CSR matrix and a device signal.

    The features form groups of equal size. A row has one nonzero in each group, at an index whose
    frequency falls as a power law.
    """
    import cupy

    n_groups = min(NONZEROS_PER_ROW, n_features // 2)
    group_size = n_features // n_groups
    offsets = cupy.exp(2 * cupy.abs(make_features(n_rows, n_groups))).astype(np.int32) % group_size
    columns = offsets + cupy.arange(n_groups, dtype=np.int32) * group_size
    values = cupy.abs(make_features(n_rows, n_groups, seed=2))
    signal = cupy.sum(make_features(n_features, 1, seed=3)[:, 0][columns] * values, axis=1)
    row_offsets = np.arange(n_rows + 1, dtype=np.int32) * n_groups
    X = csr_matrix((values.get().ravel(), columns.get().ravel(), row_offsets), (n_rows, n_features))
    return X, signal / cupy.std(signal)


def _convert_to_frame(X):
    """Return a frame whose columns are contiguous, as they are after reading a file."""
    return pd.DataFrame({f"x{j}": X[:, j].copy().get() for j in range(X.shape[1])})


def _convert_to_categorical_frame(X):
    """Return a frame in which every second column is discretized into unordered categories."""
    import cupy

    frame, rng = _convert_to_frame(X), np.random.default_rng(0)
    for j, n_categories in zip(
        range(0, X.shape[1], 2), itertools.cycle(CATEGORY_COUNTS), strict=False
    ):
        intervals = ((cupy.tanh(X[:, j]) + 1) * (0.4999 * n_categories)).astype(np.int32)
        codes = cupy.asarray(rng.permutation(n_categories).astype(np.int8))[intervals].get()
        names = [f"category_{code}" for code in range(n_categories)]
        frame[f"x{j}"] = pd.Categorical.from_codes(codes, names)
    return frame


_CONVERTERS = {
    "host": to_host,
    "frame": _convert_to_frame,
    "categorical": _convert_to_categorical_frame,
}
