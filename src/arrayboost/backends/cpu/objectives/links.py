"""Inverse link functions, which convert raw predictions to means and probabilities.

They use `portable_math.exp`, which vectorizes and gives the same bits on every backend. A work
item is a chunk of rows.
"""

from arrayboost.arrays import HostArray
from arrayboost.backends.common.loss_functions import other_class_probability
from arrayboost.backends.common.portable_math import exp
from arrayboost.backends.common.primitives import where
from arrayboost.backends.cpu.decorators import jit_inline
from arrayboost.backends.cpu.numba_internals import interleave_loop
from arrayboost.backends.cpu.threading.chunks import get_chunk_slice


@jit_inline
def compute_exp(chunk_index: int, thread_index: int, x: HostArray, out: HostArray) -> None:
    rows = get_chunk_slice(chunk_index)
    chunk_x, chunk_out = x[rows], out[rows]
    for i in range(len(chunk_x)):
        chunk_out[i] = exp(chunk_x[i])
        interleave_loop()


@jit_inline
def compute_sigmoid(
    chunk_index: int, thread_index: int, raw_predictions: HostArray, out: HostArray
) -> None:
    """Write the probabilities of classes 0 and 1 to `out`, of shape (2, row)."""
    rows = get_chunk_slice(chunk_index)
    logits = raw_predictions[rows]
    for k in range(2):
        probabilities = out[k, rows]
        for i in range(len(logits)):
            probabilities[i] = other_class_probability(1.0 - k, logits[i])


@jit_inline
def compute_softmax(
    chunk_index: int,
    thread_index: int,
    raw_predictions: HostArray,
    scratch: HostArray,
    out: HostArray,
) -> None:
    """Apply softmax over the class axis. `raw_predictions` and `out` have shape (class, row).

    `scratch` has shape (thread, CHUNK_ROWS), and holds each row's maximum and then its sum. Each
    of the four passes has the rows innermost, so it vectorizes for any number of classes.
    """
    rows, n_classes = get_chunk_slice(chunk_index), len(raw_predictions)
    maxima = sums = scratch[thread_index]
    for k in range(n_classes):
        logits = raw_predictions[k, rows]
        for i in range(len(logits)):
            maxima[i] = where((k == 0) | (logits[i] > maxima[i]), logits[i], maxima[i])
    for k in range(n_classes):
        logits, chunk_out = raw_predictions[k, rows], out[k, rows]
        for i in range(len(logits)):
            chunk_out[i] = exp(logits[i] - maxima[i])
            interleave_loop()
    for k in range(n_classes):
        chunk_out = out[k, rows]
        for i in range(len(chunk_out)):
            sums[i] = where(k == 0, 0.0, sums[i]) + chunk_out[i]
    for k in range(n_classes):
        chunk_out = out[k, rows]
        for i in range(len(chunk_out)):
            chunk_out[i] /= sums[i]
