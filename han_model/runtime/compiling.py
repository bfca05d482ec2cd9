"""How this project's Numba functions are compiled and cached."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first call, to run without the GIL, and keep the machine code on disk."""
    # Numba's cache watches only the function's own file, but code is inlined from its neighbours.
    function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    jit = functools.partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return jit(cache=True)
    except RuntimeError:  # neither the package nor the home folder is writable
        return jit()


def inlined(function: Callable[..., Any]) -> Any:
    """A helper of compiled functions. It may not allocate, which spares it reference counting."""
    # Numba has no public option for `_nrt`, so its version is capped.
    return numba.njit(
        function, error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True
    )


@functools.cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources + bytes([bool(numba.config.BOUNDSCHECK)])).hexdigest()[:8]
