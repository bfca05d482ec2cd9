"""Public names that are imported on first use, since PyTorch and Beam take seconds to load."""

import importlib
from collections.abc import Callable
from typing import Any


def lazy_names(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the module that defines each name."""

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return get
