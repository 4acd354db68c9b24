"""Plots are drawn off screen. Warnings are errors, so a missing glyph fails a test."""

import matplotlib as mpl
import pytest
from matplotlib import pyplot

mpl.use("agg")


@pytest.fixture(autouse=True)
def close_figures(monkeypatch):
    monkeypatch.setattr(pyplot, "show", pytest.fail)
    yield
    pyplot.close("all")
