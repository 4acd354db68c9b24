"""`to_onnx` handles labels and saved models, and raises for what ONNX cannot express."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import arrayboost
from arrayboost import (
    AdaBoostRegressor,
    DecisionTreeClassifier,
)
from arrayboost.io.onnx import graph
from arrayboost.io.onnx.export import export_to_onnx
from arrayboost.model.links import CustomLink
from tests.helpers import fit_clone, make_labels, make_target
from tests.io.onnx.helpers import (
    ADABOOST_CLASSIFIER,
    ADABOOST_REGRESSOR,
    BOOSTER,
    FOREST,
    SIGNAL,
    TREE,
    X,
    assert_onnx_agrees,
)

ROOT = Path(__file__).parents[3]
WIDE = np.array([[0], [1], [2**53], [2**53 + 1]])
SURROGATES = np.array([["a"], ["a"], ["\ud800"], ["\ud800"]], object)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-1, 1]),
        np.array([0, 1, 3], np.uint8),
        np.array([False, True]),
        np.array([2.0, 5.0], np.float32),
        np.array([2**62, 2**62 + 1], object),
        np.array(["", "down", "<日本>\n"]),
        np.array(["a", "a\0"], object),
        np.array(["only"]),
    ],
)
def test_labels_keep_their_values_and_dtype(labels):
    y = labels[make_labels(SIGNAL, len(labels))]
    actual = assert_onnx_agrees(fit_clone(DecisionTreeClassifier(n_jobs=1), X, y), X)[0]
    assert actual.tolist() == y.tolist()
    assert actual.dtype == y.dtype or y.dtype.kind in "OU"


@pytest.mark.parametrize("model", [BOOSTER, ADABOOST_CLASSIFIER, ADABOOST_REGRESSOR])
def test_early_stopped_model_exports_the_same_after_saving(model, tmp_path):
    y = make_target(model, SIGNAL, 3)
    model = fit_clone(model, X, y, n_estimators=200, n_iter_no_change=3)
    assert model.n_estimators_ < len(model.curves_["validation"])
    assert_onnx_agrees(model, X)
    model.save(tmp_path / "model.abm")
    assert arrayboost.load(tmp_path / "model.abm").to_onnx() == model.to_onnx()


@pytest.mark.parametrize("name", ["v1-adaboost", "v1-boosting", "v1-forest"])
def test_version_1_model_file_can_be_exported(name):
    frame = pd.read_json(ROOT / "tests/models/rows.json", orient="table")
    assert_onnx_agrees(
        arrayboost.load(ROOT / f"tests/models/{name}.abm").set_params(n_jobs=1), frame
    )


@pytest.mark.parametrize(
    ("model", "parameters", "rows", "y", "reason"),
    [
        (BOOSTER, {"init": LinearRegression()}, WIDE % 9, range(4), "starts from a LinearRegr"),
        (AdaBoostRegressor(LinearRegression()), {}, WIDE % 9, range(4), "boosts a LinearRegr"),
        (TREE, {}, WIDE, [0, 0, 0, 1], r"Column 0 .* beyond 2\*\*53"),
        (TREE, {"categorical_features": [0]}, WIDE, [0, 0, 0, 1], r"beyond 2\*\*53"),
        (TREE, {"categorical_features": [0]}, SURROGATES, [0, 0, 1, 1], "as UTF-8"),
        (FOREST, {}, WIDE % 9, np.arange(4).astype("M8[D]"), "ONNX labels are"),
        (FOREST, {}, WIDE % 9, np.array([-1, 0, 1, 2**63 + 1], object), "ONNX labels are"),
    ],
)
def test_unsupported_model_raises(model, parameters, rows, y, reason):
    model = fit_clone(model, rows, np.asarray(y), **parameters)
    with pytest.raises(ValueError, match=reason):
        model.to_onnx()


def test_wide_integers_far_from_every_threshold_are_exported():
    assert_onnx_agrees(fit_clone(TREE, WIDE, [0, 1, 1, 1]), WIDE, {"X": WIDE.astype(float)})


def test_custom_link_raises():
    link = CustomLink(None, lambda loss, backend, raw_predictions: -raw_predictions)
    model = replace(fit_clone(BOOSTER, X, SIGNAL).model_, link=link)
    with pytest.raises(ValueError, match="cannot express the link"):
        export_to_onnx(model)


def test_model_beyond_the_protobuf_limit_raises(monkeypatch):
    model = fit_clone(FOREST, X, make_labels(SIGNAL))
    monkeypatch.setattr(graph, "MAX_BYTES", model.to_onnx().ByteSize() * 0.9)
    with pytest.raises(ValueError, match="at most 2 GiB"):
        model.to_onnx()


def test_export_raises_without_a_fit_or_without_onnx(monkeypatch):
    with pytest.raises(NotFittedError):
        TREE.to_onnx()
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install 'arrayboost\[onnx\]'"):
        fit_clone(TREE, X, SIGNAL).to_onnx()


def test_documented_example_matches_predict_proba():
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.S)[1]
    exec(source, namespace := {})
    expected = namespace["model"].predict_proba(namespace["X"])
    np.testing.assert_allclose(namespace["probabilities"], expected)


def test_deployment_benchmark_prints_a_row_per_model(capsys):
    onnx_export = pytest.importorskip("benchmarks.onnx_export")
    onnx_export.main(
        ["--shapes", "300x10x3", "--iterations", "2", "--repeats", "1", "--threads", "1"]
    )
    assert capsys.readouterr().out.count("| 300x10x3 |") == 3
