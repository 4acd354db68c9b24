import pytest

from arrayboost.backends.cpu.histogram.feature_groups import FeatureGroupLayout
from arrayboost.backends.cpu.tree import histogram_driver
from tests.helpers import assert_same_model, fit_clone


@pytest.fixture
def assert_matches_reference(to_reference, disable_thread_limits):
    """Asserts that the CPU backend, on one thread and on three, fits the reference's model."""

    def assert_same_fit(model, X, y, weights=None):
        inputs = [None if array is None else to_reference(array) for array in (X, y, weights)]
        expected = fit_clone(model, *inputs)
        for n_jobs in (1, 3):
            assert_same_model(fit_clone(model, X, y, weights, n_jobs=n_jobs), expected)

    return assert_same_fit


@pytest.fixture
def group_layouts(monkeypatch):
    """Every `FeatureGroupLayout` that the test creates."""
    layouts = []

    def record_layout(*arguments):
        layouts.append(FeatureGroupLayout(*arguments))
        return layouts[-1]

    monkeypatch.setattr(histogram_driver, "FeatureGroupLayout", record_layout)
    return layouts
