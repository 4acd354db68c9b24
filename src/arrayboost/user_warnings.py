"""Warnings that point at the user's code, however deep in the package they are issued."""

import os
import warnings
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parent}{os.sep}"


def warn_user(warning: str | Warning, category: type[Warning] = UserWarning) -> None:
    warnings.warn(warning, category, stacklevel=2, skip_file_prefixes=(_PACKAGE_PREFIX,))
