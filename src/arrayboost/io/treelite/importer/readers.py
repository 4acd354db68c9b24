"""Selects the reader for a model of any supported library, without importing those libraries."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from arrayboost.data.frames.adapters import DataFrameAdapter, create_frame_adapter
from arrayboost.data.frames.dtypes import is_instance
from arrayboost.io.treelite.importer import lightgbm_models, sklearn_models, xgboost_models
from arrayboost.io.treelite.importer.source import (
    Source,
    import_treelite,
    list_dtype_labels,
    read_treelite_model,
)

_SIGNATURE_BYTES = 64


def read_source(other: Any, X: Any) -> Source:
    """Raise TypeError for an unsupported type, and ValueError for an unsupported model."""
    treelite, frame = import_treelite(), None if X is None else create_frame_adapter(X)
    if X is not None and frame is None:
        raise TypeError(f"X must be a data frame or None; got {type(X).__name__}.")
    try:
        source = _read_any_model(other, frame)
    except (treelite.TreeliteError, NotImplementedError) as error:
        raise ValueError(f"Treelite cannot import it: {str(error).splitlines()[0]}") from error
    if frame is None:
        return source
    if (n_columns := source.treelite_model.num_feature) != frame.shape[1]:
        raise ValueError(f"it has {n_columns} columns, but X has {frame.shape[1]}")
    names = [str(label) for label in frame.labels]
    if source.names not in (None, names, [name.replace(" ", "_") for name in names]):
        raise ValueError("its column names differ from those of X")
    return replace(source, names=names)


def _read_any_model(other: Any, frame: DataFrameAdapter | None) -> Source:
    if isinstance(other, str | PathLike):
        return _read_file(Path(other), frame)
    if is_instance(other, "xgboost", "XGBModel"):
        return xgboost_models.read_xgboost_estimator(other, frame)
    if is_instance(other, "xgboost", "Booster"):
        return xgboost_models.read_xgboost_booster(other, frame)
    if is_instance(other, "lightgbm", "LGBMModel"):
        return lightgbm_models.read_lightgbm_estimator(other, frame)
    if is_instance(other, "lightgbm", "Booster"):
        return lightgbm_models.read_lightgbm_booster(other, frame)
    if isinstance(other, sklearn_models.SKLEARN_TYPES):
        return sklearn_models.read_sklearn_estimator(other)
    if is_instance(other, "treelite", "Model"):
        labels = list_dtype_labels(frame) if frame else {}
        return replace(read_treelite_model(other), category_labels=labels)
    raise TypeError(
        f"Cannot convert this {type(other).__name__}. convert takes a model of XGBoost or LightGBM "
        "or the path of its file, a treelite.Model, or scikit-learn's RandomForest, ExtraTrees, "
        "GradientBoosting or HistGradientBoosting. Of a Pipeline or a search, pass the final model."
    )


def _read_file(path: Path, frame: DataFrameAdapter | None) -> Source:
    with path.open("rb") as file:
        signature = file.read(_SIGNATURE_BYTES).lstrip()
    if signature.startswith(b"tree"):
        return lightgbm_models.read_lightgbm_text(path.read_text("utf-8"), frame)
    if signature.startswith(b"{"):
        return xgboost_models.read_xgboost_file(path, frame)
    raise ValueError("it is neither XGBoost's JSON or UBJSON, nor LightGBM's text format")
