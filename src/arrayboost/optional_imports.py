"""Imports of the packages that only some methods need."""

from importlib import import_module
from typing import Any


def import_optional(package: str, caller: str, extra: str | None = None) -> Any:
    """Import `package`, or raise an ImportError that says how to install it for `caller`."""
    try:
        return import_module(package)
    except ImportError as error:
        requirement = f"'arrayboost[{extra}]'" if extra else package
        message = f"{caller} needs the {package} package: pip install {requirement}."
        raise ImportError(message) from error
