"""Models of stored runs: numbers and enums out, with no sentences and no files.

The public functions of `mpiperf.analysis` return the report's tables, so they are in `api.py`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def __getattr__(name: str) -> Any:
    # Importing a submodule asks for its name here first, and must not load the report.
    if name != "__all__" and (name.startswith("__") or find_spec(f".{name}", __name__)):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("..api", __name__), name)
