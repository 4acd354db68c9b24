"""The forms of a prediction, and the conversion of raw predictions to each of them."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from arrayboost.arrays import Array
from arrayboost.backends.interface import Backend
from arrayboost.model.links import Link, NormalLink


class Output(Enum):
    """The form of a prediction."""

    RAW = auto()
    """The sum of the trees, before the link."""
    LINKED = auto()
    """Predicted values, or probabilities."""
    MEAN_AND_STD = auto()
    """Two columns, for a model with a `NormalLink`."""
    LOG_PROBABILITY = auto()
    CLASS_INDEX = auto()
    """Indices into `classes` or, for multilabel classification, into `label_values`."""

    __hash__ = object.__hash__  # That of `Enum` runs in Python, and outputs are dictionary keys.


class OutputConverter(NamedTuple):
    link: Link
    is_classifier: bool
    is_multilabel: bool

    def convert(self, backend: Backend, raw_predictions: Array, output: Output) -> Array:
        """Convert (output, row) raw predictions to an array whose first axis is the row."""
        if output is Output.RAW:
            is_vector = self.is_vector(output, raw_predictions.shape[0])
            return raw_predictions[0, :] if is_vector else raw_predictions.T
        linked, xp = self.link.apply(backend, raw_predictions), backend.device.xp
        if output is Output.LINKED:
            return linked[0, :] if self.is_vector(output, linked.shape[0]) else linked.T
        if output is Output.MEAN_AND_STD:
            assert isinstance(self.link, NormalLink)
            return xp.stack([linked[0, :], self.link.compute_stds(backend, raw_predictions)]).T
        if output is Output.LOG_PROBABILITY:
            with np.errstate(divide="ignore"):
                return xp.log(linked.T)
        # Classes follow from the probabilities, so the two agree even where rounding makes a tie.
        if self.is_multilabel:
            return xp.astype(linked.T > 0.5, xp.int64)
        if linked.shape[0] == 2:
            return xp.astype(linked[1, :] > linked[0, :], xp.int64)
        return xp.argmax(linked, axis=0)

    def is_vector(self, output: Output, n_columns: int) -> bool:
        """Whether `RAW` or `LINKED` predictions with `n_columns` are returned as a 1-D array."""
        return n_columns == 1 and (output is Output.RAW or not self.is_classifier)
