"""scikit-learn's private API is used in one module, and still behaves as that module expects.

A failure here after upgrading scikit-learn means that `arrayboost/sklearn_compat.py` must change.
"""

import ast
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import cross_validate

from arrayboost import sklearn_compat
from arrayboost.sklearn_compat import HasMethods, Hidden, Interval, RealNotInt, StrOptions

PACKAGE = Path(sklearn_compat.__file__).parent


def list_sklearn_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name for name in names if name.startswith("sklearn"))


def test_only_sklearn_compat_imports_private_names():
    paths = [
        path.name
        for path in PACKAGE.rglob("*.py")
        if any("._" in name for name in list_sklearn_imports(path))
    ]
    assert paths == ["sklearn_compat.py"]


def test_model_package_does_not_import_sklearn():
    assert [
        name for path in PACKAGE.glob("model/*.py") for name in list_sklearn_imports(path)
    ] == []


@pytest.mark.parametrize(
    ("constraint", "valid", "invalid"),
    [
        (Interval(Integral, 1, None, closed="left"), 1, 0),
        (Interval(RealNotInt, 0, 1, closed="right"), 1.0, 1),
        (StrOptions({"a"}), "a", "b"),
        (Hidden(StrOptions({"a"})), "a", "b"),
        (HasMethods(["split"]), "a", 0),
        ("array-like", [0], 0),
        ("boolean", True, "a"),
        ("random_state", 0, -1),
        ("verbose", 2, -1),
    ],
)
def test_parameter_constraints_accept_and_reject(constraint, valid, invalid):
    class Estimator(BaseEstimator):
        def __init__(self, value):
            self.value = value

    sklearn_compat.set_parameter_constraints(Estimator, {"value": [constraint, None]})
    sklearn_compat.validate_params(Estimator(valid))
    with pytest.raises(ValueError, match="'value' parameter of Estimator"):
        sklearn_compat.validate_params(Estimator(invalid))


def test_select_rows_indexes_a_data_frame_by_position():
    frame = pd.DataFrame({"x": [5, 6, 7]}, index=[2, 1, 0])
    assert sklearn_compat.select_rows(frame, np.array([0, 0, 2]))["x"].tolist() == [5, 5, 7]


def score_zero(estimator, X, y=None):
    return 0.0


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [(None, True), (score_zero, False), ({"first": score_zero, "second": score_zero}, False)],
)
def test_default_scorer_of_a_cross_validation_is_detected(scoring, expected):
    class Estimator(BaseEstimator):
        score = score_zero

        def fit(self, X, y=None):
            detections.append(sklearn_compat.is_called_by_default_scorer_cv())
            return self

    detections = []
    cross_validate(Estimator(), np.zeros((4, 1)), cv=2, scoring=scoring)
    assert detections == [expected] * 2
