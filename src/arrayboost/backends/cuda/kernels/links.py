"""Class probabilities from raw predictions, with the operations of `ArrayApiBackend` in order."""

from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.cuda.kernels.dialect import Float64Ptr
from arrayboost.backends.cuda.kernels.threads import get_global_thread_index


def apply_sigmoid(n_rows: int, raw_predictions: Float64Ptr, probabilities: Float64Ptr) -> None:
    """`probabilities` is (2, row)."""
    row = get_global_thread_index()
    if row < n_rows:
        probabilities[row] = 1.0 / (1.0 + exp(raw_predictions[row]))
        probabilities[n_rows + row] = 1.0 / (1.0 + exp(-raw_predictions[row]))


def apply_positive_sigmoid(
    size: int, raw_predictions: Float64Ptr, probabilities: Float64Ptr, scale: float
) -> None:
    """Write only the second class's probability, for each raw prediction times `scale`."""
    index = get_global_thread_index()
    if index < size:
        probabilities[index] = 1.0 / (1.0 + exp(-raw_predictions[index] * scale))


def apply_softmax(
    n_classes: int, n_rows: int, raw_predictions: Float64Ptr, probabilities: Float64Ptr
) -> None:
    """Both arrays are (class, row)."""
    row = get_global_thread_index()
    if row >= n_rows:
        return
    maximum = raw_predictions[row]
    for index in range(row + n_rows, n_classes * n_rows, n_rows):
        maximum = raw_predictions[index] if raw_predictions[index] > maximum else maximum
    total = 0.0
    for index in range(row, n_classes * n_rows, n_rows):
        exponential = exp(raw_predictions[index] - maximum)
        probabilities[index] = exponential
        total += exponential
    for index in range(row, n_classes * n_rows, n_rows):
        probabilities[index] = probabilities[index] / total
