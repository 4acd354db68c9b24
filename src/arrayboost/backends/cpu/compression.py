"""Delta encoding of int64 arrays, which shrinks the histograms that distributed workers exchange.

The histograms hold prefix sums, so adjacent values differ little. The format is an int64 count,
then blocks of 16 differences. A block has one byte for its width, and then each difference as a
little-endian signed integer of that many bytes, from 0 to 8.
"""

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.backends.common.primitives import to_int
from arrayboost.backends.cpu.decorators import jit_kernel

_BLOCK_LENGTH, _WORD_BYTES = 16, 8


def compress_integers(integers: HostArray) -> HostArray:
    compressed = np.empty(
        _WORD_BYTES * (len(integers) + 2) + len(integers) // _BLOCK_LENGTH + 1, np.uint8
    )
    n_bytes = _encode_blocks(integers, compressed, _view_unaligned_words(compressed))
    # The decoder loads whole words, so one word of padding follows the last difference.
    return compressed[: n_bytes + _WORD_BYTES]


def add_compressed(compressed: HostArray, totals: HostArray) -> None:
    """totals += the decompressed integers."""
    _decode_and_add(compressed, _view_unaligned_words(compressed), totals)


def sum_compressed(first: HostArray, second: HostArray) -> HostArray:
    totals = np.zeros(_view_unaligned_words(first)[0], np.int64)
    add_compressed(first, totals)
    add_compressed(second, totals)
    return compress_integers(totals)


def _view_unaligned_words(compressed: HostArray) -> HostArray:
    """Return an overlapping view whose element k is the int64 that starts at byte k."""
    return np.ndarray(len(compressed) - _WORD_BYTES + 1, "<i8", compressed, strides=(1,))


@jit_kernel
def _encode_blocks(integers: HostArray, compressed: HostArray, words: HostArray) -> int:
    """Return the encoded size. A store writes a whole word, and the next overwrites the excess."""
    words[0], position, previous = len(integers), _WORD_BYTES, 0
    for first in range(0, len(integers), _BLOCK_LENGTH):
        block, zigzag_bits, predecessor = integers[first : first + _BLOCK_LENGTH], 0, previous
        for i in range(len(block)):
            difference, predecessor = block[i] - predecessor, block[i]
            zigzag_bits |= (difference << 1) ^ (difference >> 63)
        width = 0
        while width < _WORD_BYTES and zigzag_bits >> (8 * width):
            width += 1
        compressed[position] = width
        position += 1
        for i in range(len(block)):
            words[np.uint64(position)], previous = block[i] - previous, block[i]
            position += width
    return position


@jit_kernel
def _decode_and_add(compressed: HostArray, words: HostArray, totals: HostArray) -> None:
    position, value = _WORD_BYTES, 0
    for first in range(0, len(totals), _BLOCK_LENGTH):
        block, width = totals[first : first + _BLOCK_LENGTH], to_int(compressed[position])
        unused_bits, mask = (64 - 8 * width) & 63, -to_int(width > 0)
        position += 1
        for i in range(len(block)):
            value += (words[np.uint64(position)] << unused_bits >> unused_bits) & mask
            block[i] += value
            position += width
