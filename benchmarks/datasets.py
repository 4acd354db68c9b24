"""The benchmarks' datasets: synthetic data of any shape, and Parquet files."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.datasets import make_classification
from sklearn.model_selection import GroupShuffleSplit, train_test_split

MAX_CLASSES = 20
ROWS_PER_QUERY = 50


class Dataset(NamedTuple):
    name: str
    n_classes: int
    """0 for regression and ranking."""
    X: np.ndarray
    X_test: np.ndarray
    y: np.ndarray
    y_test: np.ndarray
    qid: np.ndarray | None = None
    qid_test: np.ndarray | None = None
    weights: np.ndarray | None = None

    def head(self, n_rows: int) -> "Dataset":
        arrays = {name: getattr(self, name) for name in ("X", "y", "qid", "weights")}
        return self._replace(**{name: a if a is None else a[:n_rows] for name, a in arrays.items()})


def make_synthetic(shape: str, loss: str | None = None) -> Dataset:
    """Return a dataset of `shape`, "ROWSxFEATURES[xCLASSES]", with ROWS / 4 test rows."""
    n_rows, n_features, n_classes = _parse_shape(shape)
    n_total_rows = n_rows + n_rows // 4
    if loss in (None, "log_loss", "exponential"):
        options = {"n_informative": n_features // 2, "n_classes": n_classes, "random_state": 0}
        X, y = make_classification(n_total_rows, n_features, **options)
    else:
        n_classes, (X, y) = 0, _make_regression(n_total_rows, n_features, loss)
    if loss == "ndcg":
        return _split_by_query(
            shape, X.astype(np.float32), y, np.arange(n_total_rows) // ROWS_PER_QUERY
        )
    parts = train_test_split(X.astype(np.float32), y, train_size=n_rows, random_state=0)
    return Dataset(shape, n_classes, *parts)


def _make_regression(n_rows, n_features, loss):
    """Return X and y. Half of the features are informative, and `loss` selects the noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), np.float32)
    signal = compute_signal(np, X[:, : max(1, n_features // 2)])
    mean = np.exp(signal / 2)
    if loss in ("poisson", "tweedie"):
        return X, rng.poisson(mean) * (1.0 if loss == "poisson" else rng.gamma(3, 1 / 3, n_rows))
    if loss == "gamma":
        return X, mean * rng.gamma(3, 1 / 3, n_rows)
    noisy = signal + rng.standard_t(5, n_rows) / 2
    return X, np.digitize(noisy, [0, 0.8, 1.4, 2]) if loss == "ndcg" else noisy


def compute_signal(xp, X):
    signal = (xp.sin(X) + X * (xp.roll(X, 1, axis=1) > 0)) * 0.8 ** xp.arange(X.shape[1])
    row_sums = xp.sum(signal, axis=1)
    return row_sums / xp.std(row_sums)


def make_word_counts(shape: str, n_words: int = 100) -> Dataset:
    """Return sparse Zipf counts of about `n_words` per row. 10% of features are informative."""
    n_rows, n_features, n_classes = _parse_shape(shape)
    rng, n_total_rows = np.random.default_rng(0), n_rows + n_rows // 4
    rows = np.repeat(np.arange(n_total_rows), rng.poisson(n_words, n_total_rows))
    probabilities = rng.permutation(1 / np.arange(1, n_features + 1))
    words = rng.choice(n_features, len(rows), p=probabilities / probabilities.sum())
    X = csr_matrix((np.ones(len(rows), np.float32), (rows, words)), (n_total_rows, n_features))
    effects = rng.standard_normal((n_features, n_classes)) * (rng.random((n_features, 1)) < 0.1)
    return _sample_classes(shape, X, X.sign() @ effects, rng)


def make_one_hot(shape: str) -> Dataset:
    """Return dense one-hot groups of 30 categories, with frequencies proportional to 1 / rank."""
    n_rows, n_features, n_classes = _parse_shape(shape)
    rng, n_total_rows, probabilities = (
        np.random.default_rng(0),
        n_rows + n_rows // 4,
        1 / np.arange(1, 31),
    )
    categories = rng.choice(
        30, (n_total_rows, -(-n_features // 30), 1), p=probabilities / probabilities.sum()
    )
    X = (categories == np.arange(30)).reshape(n_total_rows, -1)[:, :n_features].astype(np.float32)
    return _sample_classes(shape, X, X @ rng.standard_normal((n_features, n_classes)), rng)


def _parse_shape(shape):
    return map(int, [*shape.split("x"), 2][:3])


def _sample_classes(shape, X, logits, rng):
    n_rows, _, n_classes = _parse_shape(shape)
    y = np.argmax(logits - logits.mean(axis=0) + rng.gumbel(size=logits.shape), axis=1)
    return Dataset(shape, n_classes, X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:])


def add_sample_weights(data: Dataset) -> Dataset:
    return data._replace(weights=np.random.default_rng(0).lognormal(0, 0.5, len(data.y)))


def discretize_features(data: Dataset) -> Dataset:
    """Discretize each feature into 2, 3, 5 or 9 values."""
    steps = np.resize([1, 2, 4, 8], data.X.shape[1])
    return _transform_features(
        data, lambda X: np.rint((np.tanh(X / data.X.std(axis=0)) + 1) / 2 * steps)
    )


def sparsify_features(data: Dataset, density: float, is_sparse: bool = False) -> Dataset:
    """Set all but the largest `density` fraction of each feature's values to zero."""
    thresholds = np.quantile(data.X, 1 - density, axis=0)
    data = _transform_features(data, lambda X: np.maximum(X - thresholds, 0))
    return (
        data._replace(X=csr_matrix(data.X), X_test=csr_matrix(data.X_test)) if is_sparse else data
    )


def convert_to_categorical(data: Dataset) -> Dataset:
    """Convert X to a DataFrame of columns with 4, 12, 40 or 100 unordered categories."""
    import pandas as pd

    X_all, rng, frame = np.vstack([data.X, data.X_test]), np.random.default_rng(0), {}
    for j, n_categories in enumerate(np.resize([4, 12, 40, 100], X_all.shape[1])):
        codes = rng.permutation(n_categories)[pd.qcut(X_all[:, j], n_categories, labels=False)]
        frame[f"x{j}"] = pd.Categorical.from_codes(codes, [f"l{k}" for k in range(n_categories)])
    frame = pd.DataFrame(frame)
    return data._replace(X=frame[: len(data.y)], X_test=frame[len(data.y) :])


def _transform_features(data, transform):
    return data._replace(
        **{x: transform(getattr(data, x)).astype(np.float32) for x in ("X", "X_test")}
    )


def load_parquet(path: Path, keep_frame: bool = False) -> Dataset:
    """Load a file with a `target` column, and a `qid` column if the task is ranking.

    X is the DataFrame if `keep_frame` is True, and otherwise an array of its numeric columns.
    """
    import pandas as pd

    frame = pd.read_parquet(path)
    y = frame.pop("target")
    if "qid" in frame:
        # A ranking dataset may have few numeric columns, so categories are kept as codes.
        for name in frame.select_dtypes("category") if not keep_frame else []:
            frame[name] = frame[name].cat.codes
        qid = pd.factorize(frame.pop("qid"), sort=True)[0]
        return _split_by_query(
            path.stem, frame if keep_frame else _select_numeric_columns(frame), y.to_numpy(), qid
        )
    y, n_classes = encode_target(y)
    parts = train_test_split(
        frame if keep_frame else _select_numeric_columns(frame), y, test_size=0.2, random_state=0
    )
    return Dataset(path.stem, n_classes, *parts)


def encode_target(target):
    """Return (class indices, class count) for a pandas Series, or (floats, 0) for regression."""
    if target.dtype.kind == "f" or (target.dtype.kind in "iu" and target.nunique() > MAX_CLASSES):
        return target.to_numpy(np.float64), 0
    codes, classes = target.factorize(sort=True)
    return codes, len(classes)


def _select_numeric_columns(frame):
    numeric = frame.select_dtypes(["number", "bool"])
    return np.ascontiguousarray(numeric.to_numpy(np.float32, na_value=np.nan))


def _split_by_query(name, X, y, qid):
    split_indices = next(GroupShuffleSplit(test_size=0.2, random_state=0).split(X, y, qid))
    split_indices = [rows[np.argsort(qid[rows], kind="stable")] for rows in split_indices]
    return Dataset(
        name, 0, *(part.take(rows, axis=0) for part in (X, y, qid) for rows in split_indices)
    )
