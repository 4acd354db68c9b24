"""Copies, entities and groups stay within one fold, and ordinary ties do not form entities."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

from arrayboost import AdaBoostClassifier, GradientBoostingClassifier, GradientBoostingRegressor
from arrayboost.arrays import ArrayDevice, to_host
from arrayboost.backends.cpu.backend import CpuBackend
from arrayboost.data.folds import fingerprints
from arrayboost.data.folds.assignment import N_FOLDS
from arrayboost.data.raw_dataset import RawDataset
from arrayboost.data.validation import check_matrix
from arrayboost.estimators.fitting import context
from arrayboost.training.gradient_boosting.tuning import cross_validation
from arrayboost.training.holdout import split_holdout
from tests.distributed.helpers import assert_distributed_fit_matches
from tests.helpers import assert_same_model, make_dataset


def make_raw_dataset(X, **fields):
    matrix = check_matrix(X)
    return RawDataset(
        matrix,
        matrix.input_device.full(matrix.n_rows, 0.0, matrix.input_device.xp.float64),
        **fields,
    )


def make_visits(rng, attributes, visit_count=5):
    """Shuffled rows that share their entity's `attributes` and differ in two other columns."""
    entity_indices = rng.permutation(np.repeat(np.arange(len(attributes)), visit_count))
    varying = rng.normal(size=(len(entity_indices), 2))
    return np.column_stack([attributes[entity_indices], varying]), entity_indices


def assert_entities_not_split(parts, entity_indices):
    assert pd.Series(parts).groupby(entity_indices).nunique().max() == 1


def assert_balanced(folds):
    assert np.bincount(folds, minlength=N_FOLDS).min() > 0.5 * len(folds) / N_FOLDS


ATTRIBUTES = {
    "one float": lambda rng: rng.normal(size=(400, 1)),
    "many floats": lambda rng: rng.normal(size=(400, 8)),
    "floats with NaN": lambda rng: np.where(
        rng.random((400, 8)) < 0.3, np.nan, rng.normal(size=(400, 8))
    ),
    "rounded": lambda rng: rng.normal([50, 170, 75], [15, 10, 15], (400, 3)).round(),
    "integer id and age": lambda rng: np.column_stack([np.arange(400), rng.integers(20, 80, 400)]),
}


@pytest.mark.parametrize("kind", ATTRIBUTES)
def test_rows_of_one_entity_share_a_fold(rng, kind):
    X, entity_indices = make_visits(rng, ATTRIBUTES[kind](rng))
    folds = make_raw_dataset(X).folds
    assert_entities_not_split(folds, entity_indices)
    assert_balanced(folds)


def test_entities_are_found_from_a_sample(rng, monkeypatch):
    monkeypatch.setattr(fingerprints, "_MIN_SAMPLE_ROWS", 0)
    X, entity_indices = make_visits(rng, rng.normal(size=(10_000, 3)), 3)
    assert_entities_not_split(make_raw_dataset(X).folds, entity_indices)


@pytest.mark.parametrize("kind", ["floats", "flags", "text id"])
def test_copies_have_the_fold_of_their_original(rng, kind):
    X = {
        "floats": pd.DataFrame(rng.normal(size=(300, 4))),
        "flags": pd.DataFrame(rng.integers(0, 2, (300, 30))),
        "text id": pd.DataFrame({"id": [f"r{n}" for n in range(300)], "x": rng.random(300)}),
    }[kind]
    indices = np.concatenate([np.arange(300), rng.integers(0, 30, 270)])
    np.testing.assert_array_equal(
        make_raw_dataset(X.iloc[indices]).folds, make_raw_dataset(X).folds[indices]
    )


@pytest.mark.parametrize(
    "kind", ["grid", "codes", "category", "lookup", "hierarchy", "calendar", "rounded", "zeros"]
)
def test_ordinary_ties_are_not_entities(rng, kind):
    codes, x = rng.integers(0, 300, 4000), rng.normal(size=4000)
    names = [f"product {code}" for code in codes]
    X = {
        "grid": rng.integers(0, 12, (4000, 2)),
        "codes": np.column_stack([codes, x]),
        "category": pd.DataFrame({"product": names}),
        "lookup": pd.DataFrame({"product": names, "price": rng.random(300)[codes], "x": x}),
        "hierarchy": pd.DataFrame({"product": names, "family": (codes // 10).astype(str)}),
        "calendar": np.column_stack([codes, codes % 7, codes // 30, np.sin(codes / 50), x]),
        "rounded": rng.normal(size=(4000, 6)).round(2),
        "zeros": rng.normal(size=(4000, 8)) * (rng.random((4000, 8)) < 0.1),
    }[kind]
    assert make_raw_dataset(X).entities.count == 4000


def test_folds_do_not_depend_on_storage_or_units(rng, to_backend):
    X, _ = make_visits(rng, rng.normal(size=(100, 70)) * (rng.random((100, 70)) < 0.5))
    X = np.vstack([X, X[:50]]).astype(np.float32)
    expected = make_raw_dataset(X).folds
    for other in (to_backend(X), sparse.csr_array(X), pl.DataFrame(X), X.astype(np.float64) * 1e-9):
        rows = make_raw_dataset(other)
        assert ArrayDevice.from_array(rows.folds) == ArrayDevice.from_array(rows.y)
        np.testing.assert_array_equal(to_host(rows.folds), expected)


def test_folds_do_not_depend_on_targets_weights_or_offsets(rng):
    X, _ = make_visits(rng, rng.normal(size=(100, 3)))
    rows = RawDataset(check_matrix(X), rng.random(500), rng.random(500), None, rng.random((1, 500)))
    np.testing.assert_array_equal(rows.folds, make_raw_dataset(X).folds)


@pytest.mark.parametrize("group_count", [5, 12, 200])
def test_groups_are_not_split_and_fill_every_fold(rng, group_count):
    groups = rng.integers(0, group_count, 2000)
    folds = make_raw_dataset(rng.random((2000, 2)), groups=groups).folds
    assert_entities_not_split(folds, groups)
    assert_balanced(folds)


def test_repeated_rows_match_integer_weights(rng):
    X, y = make_dataset(150, 3)
    weights = rng.integers(1, 5, 150)
    weighted = GradientBoostingRegressor().fit(X, y, weights)
    repeated = GradientBoostingRegressor().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert repeated.chosen_ == weighted.chosen_
    assert_same_model(repeated, weighted)


def test_oversampling_has_about_the_loss_of_integer_weights(rng):
    """The folds differ, which moves one table's loss by a few percent in either direction."""
    ratios = []
    for _ in range(4):
        X = rng.normal(size=(3400, 4))
        y = rng.random(3400) < 1 / (1 + np.exp(2 - X[:, 0]))
        weights = np.where(y, 5, 1)
        indices = rng.permutation(np.repeat(np.arange(400), weights[:400]))
        oversampled = GradientBoostingClassifier().fit(X[indices], y[indices])
        weighted = GradientBoostingClassifier().fit(X[:400], y[:400], weights[:400])
        actual, expected = (
            log_loss(y[400:], model.predict_proba(X[400:]), sample_weight=weights[400:])
            for model in (oversampled, weighted)
        )
        ratios.append(actual / expected)
    assert np.mean(ratios) < 1.03


@pytest.mark.parametrize("n_iter_no_change", [None, 10])
@pytest.mark.parametrize("has_groups", [False, True])
def test_defaults_do_not_overfit_entities(rng, n_iter_no_change, has_groups):
    attributes = rng.normal(size=(1300, 4))
    outcomes = rng.random(1300) < 1 / (1 + np.exp(-attributes[:, 0]))
    X, patients = make_visits(rng, attributes)
    # With this noise, only `groups` can identify a patient.
    X += has_groups * rng.normal(0, 0.01, X.shape)
    y, is_train = outcomes[patients], patients < 300
    model = GradientBoostingClassifier(n_iter_no_change=n_iter_no_change, random_state=0)
    model.fit(X[is_train], y[is_train], groups=patients[is_train] if has_groups else None)
    assert log_loss(y[~is_train], model.predict_proba(X[~is_train])) < np.log(2)


@pytest.mark.parametrize("has_groups", [False, True])
@pytest.mark.parametrize(
    "model", [GradientBoostingClassifier(), AdaBoostClassifier(), AdaBoostClassifier(GaussianNB())]
)
def test_early_stopping_holds_out_whole_entities(rng, monkeypatch, model, has_groups):
    def record_holdout(*arguments):
        training, validation = split_holdout(*arguments)
        is_validation[validation.matrix.row_indices] = True
        return training, validation

    monkeypatch.setattr(context, "split_holdout", record_holdout)
    X, patients = make_visits(rng, rng.normal(size=(100, 3)))
    groups, is_validation = patients // 2 if has_groups else None, np.zeros(500, bool)
    model.set_params(n_estimators=3, n_iter_no_change=2).fit(X, X[:, 0] > 0, groups=groups)
    assert_entities_not_split(is_validation, patients if groups is None else groups)
    assert is_validation.mean() == pytest.approx(0.1, abs=0.021)


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_groups_leaves_every_class_to_train_on(seed):
    y, groups = np.array([0, 1, 0, 2, 1, 3, 2, 4, 0, 4, 3, 0]), np.arange(12) // 2
    rows = RawDataset(check_matrix(y[:, None]), y, groups=groups)
    training, validation = split_holdout(CpuBackend(1), rows, 0.9, rows.y, seed)
    assert set(training.y) == set(y)
    assert not set(training.groups) & set(validation.groups)


@pytest.mark.parametrize("parameters", [{}, {"n_iter_no_change": 2, "random_state": 0}])
@pytest.mark.parametrize("has_groups", [False, True])
def test_workers_find_the_same_entities(rng, monkeypatch, parameters, has_groups):
    monkeypatch.setattr(cross_validation, "MAX_ITERATIONS", 4)
    monkeypatch.setattr(fingerprints, "_MIN_SAMPLE_ROWS", 300)
    monkeypatch.setattr(fingerprints, "_SAMPLE_ROWS_PER_SQRT", 0)
    X, patients = make_visits(rng, rng.normal(size=(80, 3)))
    X, patients = np.vstack([X, X[:100]]), np.concatenate([patients, patients[:100]])
    frame = pd.DataFrame(X, columns=list("abcde")).assign(site=(patients % 20).astype(str))
    model = GradientBoostingClassifier(learning_rate=0.5, max_depth=2, **parameters)
    y, groups = X[:, 0] + rng.normal(size=500) > 0, (patients // 2).astype(str)
    single_process, distributed = assert_distributed_fit_matches(
        model, frame, y, groups=groups if has_groups else None
    )
    assert single_process.describe() == distributed.describe()
