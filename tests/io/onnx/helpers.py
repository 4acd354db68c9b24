"""Models to export, and comparisons of ONNX Runtime's outputs with their predictions."""

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.base import is_classifier

from arrayboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from tests.helpers import make_dataset

onnxruntime = pytest.importorskip("onnxruntime")
PARAMS = {"n_estimators": 6, "learning_rate": 0.3, "max_depth": 4, "n_jobs": 1, "random_state": 0}
BOOSTER, TREE = GradientBoostingRegressor(**PARAMS), DecisionTreeRegressor(n_jobs=1)
FOREST = RandomForestClassifier(5, n_jobs=1, random_state=0)
CLASSIFIER = GradientBoostingClassifier(**PARAMS)
ADABOOST_CLASSIFIER = AdaBoostClassifier(**PARAMS)
ADABOOST_REGRESSOR = AdaBoostRegressor(**PARAMS)
FOREST_REGRESSOR = RandomForestRegressor(5, n_jobs=1, random_state=0)

MODELS = [
    BOOSTER,
    TREE,
    FOREST,
    CLASSIFIER,
    GradientBoostingRanker(**PARAMS),
    ADABOOST_CLASSIFIER,
    ADABOOST_REGRESSOR,
    FOREST_REGRESSOR,
    DecisionTreeClassifier(n_jobs=1),
]

for_each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
X, SIGNAL = make_dataset(missing=0.1)


def load_graph(exported):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def create_session(model):
    return load_graph(model.to_onnx())


def get_input_types(model):
    return {
        value_info.name: value_info.type[7:-1] for value_info in create_session(model).get_inputs()
    }


def convert_column(column, input_info):
    """Convert a pandas column as its input's type and doc string specify."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(input_info.type.tensor_type.elem_type)
    if dtype.kind == "O":
        return column.astype(object).fillna("<missing>").to_numpy(object)
    if "seconds" in input_info.doc_string:
        unit = "ns" if "nanoseconds" in input_info.doc_string else "us"
        return pd.Index(column).as_unit(unit).asi8
    missing_value = {"f": np.nan, "i": -(2**63), "u": 0}[dtype.kind]
    return np.array(
        [missing_value if pd.isna(value) else value for value in column.astype(object)], dtype
    )


def make_feed(model, rows):
    if not isinstance(rows, pd.DataFrame):
        return {"X": rows}
    pairs = zip(rows.items(), model.to_onnx().graph.input, strict=True)
    return {
        value_info.name: convert_column(column, value_info) for (_, column), value_info in pairs
    }


def assert_onnx_agrees(model, rows, feed=None, rtol=1e-14):
    session = create_session(model)
    outputs = session.run(None, feed or make_feed(model, rows))
    names = [value_info.name for value_info in session.get_outputs()]
    if is_classifier(model):
        assert names == ["label", "probabilities"]
        assert outputs[0].tolist() == model.predict(rows).tolist()
        expected = model.predict_proba(rows)
    else:
        assert names == ["prediction"]
        expected = model.predict(rows)
    np.testing.assert_allclose(outputs[-1], expected, rtol=rtol, atol=1e-300, strict=True)
    return outputs


def make_boundary_rows(model, dtype, n_rows=3000):
    """Each value is a bin threshold, adjacent to one, extreme or missing."""
    rng, columns = np.random.default_rng(0), []
    for edges in model.model_.bin_mapper.bin_thresholds:
        with np.errstate(over="ignore"):
            thresholds = edges.astype(dtype)
            adjacent = [
                thresholds,
                np.nextafter(thresholds, np.inf),
                np.nextafter(thresholds, -np.inf),
            ]
        largest = np.finfo(dtype).max
        special = np.repeat(
            [np.nan, np.inf, -np.inf, largest, -largest, -0.0], 1 + len(thresholds) // 10
        )
        columns.append(rng.choice(np.concatenate([*adjacent, special]), n_rows))
    return np.stack(columns, axis=1).astype(dtype)
