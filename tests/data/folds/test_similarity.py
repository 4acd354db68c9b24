"""Rows of one entity that are similar, but not equal, stay within one fold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from arrayboost import GradientBoostingClassifier
from arrayboost.data.folds import fingerprints
from arrayboost.data.folds.entities import infer_entities
from arrayboost.data.validation import check_matrix

IDENTIFIERS = {"text": lambda indices: [f"p{index}x" for index in indices], "integer": np.asarray}


def make_measurements(rng, patient_count, visit_count):
    """Noisy measurements of each patient in consecutive rows, and one label for each patient."""
    attributes = rng.normal(size=(patient_count, 3))
    labels = rng.logistic(size=patient_count) < 1.5 * attributes[:, 0]
    patients = np.repeat(
        np.arange(patient_count), rng.integers(2, 2 * visit_count - 1, patient_count)
    )
    X = attributes[patients] + 0.3 * rng.normal(size=(len(patients), 3))
    return pd.DataFrame(X, columns=list("abc")), labels[patients], patients


def infer_entity_indices(X):
    return infer_entities(check_matrix(X), frozenset()).indices


@pytest.mark.parametrize(
    ("identifier", "is_shuffled"),
    [("text", True), ("text", False), ("integer", True), ("integer", False), (None, False)],
)
def test_defaults_do_not_overfit_noisy_visits(rng, identifier, is_shuffled):
    X, y, patients = make_measurements(rng, 2500, 5)
    if identifier:
        X["patient"] = IDENTIFIERS[identifier](patients)
    train, is_test = np.flatnonzero(patients < 500), patients >= 500
    train = rng.permutation(train) if is_shuffled else train

    def compute_loss(**options):
        model = GradientBoostingClassifier().fit(X.iloc[train], y[train], **options)
        return log_loss(y[is_test], model.predict_proba(X[is_test]))

    assert compute_loss() < 1.05 * compute_loss(groups=patients[train])


@pytest.mark.parametrize("min_sample_rows", [0, 10**6])
def test_consecutive_similar_rows_are_rarely_divided(rng, monkeypatch, min_sample_rows):
    monkeypatch.setattr(fingerprints, "_MIN_SAMPLE_ROWS", min_sample_rows)
    X, _, patients = make_measurements(rng, 4000, 4)
    entities = pd.Series(infer_entity_indices(X))
    assert (entities.groupby(patients).nunique() > 1).mean() < 0.04
    assert entities.nunique() > 100


def test_sorted_and_correlated_columns_form_no_entities(rng):
    size = np.sort(rng.normal(size=5000))
    X = pd.DataFrame({"size": size, "weight": size + 0.1 * rng.normal(size=5000)})
    X["price"] = np.round(300 * size)
    X["shop"] = IDENTIFIERS["text"](rng.integers(0, 1000, 5000))
    np.testing.assert_array_equal(infer_entity_indices(X), np.arange(5000))
