"""The byte layout of a model file, which holds a document of JSON values and NumPy arrays.

A file is a fixed prefix, a JSON header, the bytes of each array padded to a multiple of 8, and the
SHA-256 digest of all that precedes it.
"""

import hashlib
import json
import math
import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from arrayboost.arrays import HostArray
from arrayboost.atomic_write import write_atomically

FORMAT_VERSION = 3
MAX_HEADER_BYTES = 1 << 30
MAX_FILE_BYTES = 1 << 36
_MAGIC = b"\x89ABOOST\n"
_PREFIX = struct.Struct("<8sQQQ")
"""The magic bytes, the version, and the sizes of the header and of all the arrays."""
_DIGEST_BYTES = 32
_DTYPES = re.compile(
    r"\|b1|\|[iu]1|<[iu][248]|<f[248]|<U[1-9]\d{0,5}|\|S[1-9]\d{0,5}|<[Mm]8\[\w{1,2}\]"
)
_SCALARS = (str, int, float, bool, type(None))


def write_document(path: str | os.PathLike[str], document: dict[str, Any]) -> None:
    chunks: list[Any] = []
    header = json.dumps(_encode_value(document, chunks), separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    n_bytes = sum(map(len, chunks))
    _check_sizes(len(header), n_bytes)
    prefix = _PREFIX.pack(_MAGIC, FORMAT_VERSION, len(header), n_bytes)
    digest = hashlib.sha256()
    with write_atomically(Path(path).resolve()) as file:
        for chunk in (prefix, header, *chunks):
            digest.update(chunk)
            file.write(chunk)
        file.write(digest.digest())
        file.flush()
        os.fsync(file.fileno())


def read_document(path: str | os.PathLike[str]) -> Any:
    with Path(path).open("rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
            raise ValueError("it does not start with the signature of a model file")
        _, version, header_size, n_bytes = _PREFIX.unpack(prefix)
        if not 1 <= version <= FORMAT_VERSION:
            raise ValueError(
                f"its format is version {version}, and this arrayboost reads up to "
                f"{FORMAT_VERSION}; a newer one may open it"
            )
        _check_sizes(header_size, n_bytes)
        actual_size = os.fstat(file.fileno()).st_size
        if actual_size != (expected_size := len(prefix) + header_size + n_bytes + _DIGEST_BYTES):
            raise ValueError(
                f"its size is {actual_size} bytes, but its header specifies {expected_size}"
            )
        header, data = file.read(header_size), np.fromfile(file, np.uint8, n_bytes)
        digest = hashlib.sha256(prefix + header)
        digest.update(data.data)
        if digest.digest() != file.read():
            raise ValueError("its checksum does not match")
    return _decode_value(json.loads(header), [data])


def _check_sizes(header_size: int, n_bytes: int) -> None:
    if header_size > MAX_HEADER_BYTES or header_size + n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"a model file holds at most {MAX_FILE_BYTES >> 30} GiB, and {MAX_HEADER_BYTES >> 30} "
            "GiB of names and categories"
        )


def _encode_value(value: Any, chunks: list[Any]) -> Any:
    """Every JSON object has one key, which names the type of its value."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, dict):
        return {"dict": [_encode_value(pair, chunks) for pair in value.items()]}
    if isinstance(value, list | tuple | range):
        return [_encode_value(item, chunks) for item in value]
    if not isinstance(value, np.ndarray):
        raise ValueError(f"A model file cannot hold {value!r}. Use pickle for this model.")
    if value.dtype == object:
        return {
            "objects": [
                item if type(item) is str else _encode_value(item, chunks) for item in value
            ]
        }
    array = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
    if not _DTYPES.fullmatch(array.dtype.str):
        raise ValueError(
            f"A model file cannot hold {array.dtype} values. Use pickle for this model."
        )
    chunks += array.reshape(-1).view(np.uint8), bytes(-array.nbytes % 8)
    return {"array": [array.dtype.str, *array.shape]}


def _decode_value(value: Any, remaining: list[HostArray]) -> Any:
    """Arrays are stored in header order. `remaining[0]` holds the bytes not yet consumed."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, list):
        return [_decode_value(item, remaining) for item in value]
    ((tag, content),) = value.items()
    if tag == "dict":
        return dict(_decode_value(content, remaining))
    if tag == "objects" and all(isinstance(item, _SCALARS) for item in content):
        return np.fromiter(content, object)
    dtype, *shape = content
    has_valid_shape = len(shape) in (1, 2) and all(
        type(n) is int and 0 <= n < MAX_FILE_BYTES for n in shape
    )
    if tag != "array" or not _DTYPES.fullmatch(dtype) or not has_valid_shape:
        raise ValueError("an array has an invalid dtype or shape")
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    data, remaining[0] = remaining[0][:n_bytes], remaining[0][n_bytes + -n_bytes % 8 :]
    return data.view(dtype).reshape(shape)
