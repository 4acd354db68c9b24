"""Replacing a file atomically, so that a reader sees all of the old content or all of the new."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that is renamed to `path` unless the body raises.

    If `path` exists, the temporary file is created private and takes its permissions before any
    content is written. Otherwise the umask applies.
    """
    temporary_path, path_exists = path.with_name(f".{uuid.uuid4().hex}.part"), path.exists()
    opener = partial(os.open, mode=0o600 if path_exists else 0o666)
    try:
        with open(temporary_path, "xb", opener=opener) as file:
            if path_exists:
                _copy_permissions(path, temporary_path)
            yield file
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and ACL, and the owner and group where the process is allowed to set them."""
    expected, actual = source.stat(), destination.stat()
    if (actual.st_uid, actual.st_gid) != (expected.st_uid, expected.st_gid):
        with suppress(OSError):
            os.chown(destination, -1, expected.st_gid)
            os.chown(destination, expected.st_uid, -1)
    if destination.stat().st_gid == expected.st_gid:
        shutil.copystat(source, destination)
    else:
        # The group bits of `source` would grant access to a different group.
        destination.chmod(stat.S_IMODE(expected.st_mode) & ~stat.S_IRWXG)
