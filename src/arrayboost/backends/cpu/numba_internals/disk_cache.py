"""The on-disk cache of compiled kernels: one self-checking file for each variant.

A variant is a kernel compiled for one signature and CPU. Its file is named by a hash of its key,
so there is no index for concurrent processes to corrupt. The file holds a SHA-256 of the key and
the payload, and then the payload. A file that is unreadable or fails that check is a cache miss.
"""

import hashlib
import pickle
import sys
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache, _cache_log
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

from arrayboost.atomic_write import write_atomically

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_TOOLCHAIN = (
    sys.implementation.cache_tag,
    getattr(sys, "abiflags", ""),
    numba.__version__,
    llvmlite.__version__,
)


def hash_sources(package_directory: Path, excluded_packages: Container[str] = ()) -> str:
    """Hash the path and content of every module, except in the subpackages `excluded_packages`."""
    digest = hashlib.sha256()
    for path in sorted(package_directory.rglob("*.py")):
        relative_path = path.relative_to(package_directory)
        if relative_path.parts[0] not in excluded_packages:
            digest.update(relative_path.as_posix().encode())
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def get_cache_directories() -> list[Path]:
    """Return the directories in search order. New files go to the first that is writable."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "arrayboost")]
    user_directory = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [Path(__file__).parents[1] / "__pycache__", Path(user_directory, "arrayboost")]


class KernelCache(NullCache):
    """Numba's cache interface for one kernel. `kernel_id` identifies all the code that it runs."""

    def __init__(self, kernel_name: str, kernel_id: str) -> None:
        self.kernel_name, self.kernel_id = kernel_name, kernel_id

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the `CompileResult` for `signature`, or None on a cache miss."""
        # Machine code needs only the runtime's symbols. `refresh` would load the whole compiler.
        rtsys.initialize(target_context)
        key = self._compute_key(signature, target_context.codegen())
        for path in self._get_paths(key):
            if payload := _read_payload(path, key):
                stored_signature, state = pickle.loads(payload)
                # The key has only the names of the types, which two named tuples can share.
                if stored_signature == signature:
                    _cache_log("[cache] data loaded from %r", str(path))
                    return CompileResult._rebuild(target_context, *state)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store `result`, unless no directory is writable."""
        if result.library.has_dynamic_globals:
            # The machine code contains addresses that are valid only in this process.
            return
        key = self._compute_key(signature, result.codegen)
        payload = dumps((signature, result._reduce()))
        for path in self._get_paths(key):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with write_atomically(path) as file:
                    file.write(_compute_checksum(key, payload) + payload)
                _cache_log("[cache] data saved to %r", str(path))
                return

    def _compute_key(self, signature: Any, codegen: Any) -> str:
        parts = self.kernel_id, str(signature), codegen.magic_tuple(), _TOOLCHAIN
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _get_paths(self, key: str) -> list[Path]:
        file_name = f"{self.kernel_name}-{key[:32]}.nbc"
        return [directory / file_name for directory in get_cache_directories()]


def _compute_checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _read_payload(path: Path, key: str) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _compute_checksum(key, payload) else None
