"""How this project's Numba functions are compiled and cached."""

import contextlib
import functools
import hashlib
import inspect
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.types.misc import unliteral

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _CacheFiles(IndexDataCacheFile):
    """A crash or a full disk can leave a file empty or damaged. It then counts as missing."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # a damaged pickle can raise anything
            return {}

    def _save_data(self, name: str, data: Any) -> None:
        # For zlib's checksum: damaged machine code would load, and then crash or be wrong.
        super()._save_data(name, zlib.compress(self._dump(data), level=0))

    def _load_data(self, name: str) -> Any:
        try:
            return pickle.loads(zlib.decompress(super()._load_data(name)))
        except Exception:
            return None


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CacheFiles

    def save_overload(self, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # the code is compiled, and can run without being kept
            super().save_overload(*arguments)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first call, to run without the GIL, and keep the machine code on disk."""
    # Numba's cache watches only the function's own file, but code is inlined from its neighbours.
    function.__qualname__ += "_" + _digest(Path(inspect.getfile(function)).parent)
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS, **options)
    with contextlib.suppress(RuntimeError):  # neither the package nor the home folder is writable
        dispatcher._cache = _Cache(function)
    return dispatcher


def in_place(function: Callable[..., Any]) -> Any:
    """As `compiled`, for a function that allocates nothing and so need count no references."""
    return compiled(function, _nrt=False)


def helper(function: Callable[..., Any], **options: Any) -> Any:
    """For compiled functions only. It may not allocate, which spares it reference counting."""
    # Numba has no public option for `_nrt`, so its version is capped.
    dispatcher = numba.njit(function, _nrt=False, no_cpython_wrapper=True, **_OPTIONS, **options)
    # Left alone, Numba would compile it again for each constant that it is called with.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(unliteral, kinds)), named)
    return dispatcher


def inlined(function: Callable[..., Any], **options: Any) -> Any:
    return helper(function, forceinline=True, **options)


@functools.cache
def _digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources + bytes([bool(numba.config.BOUNDSCHECK)])).hexdigest()[:8]
