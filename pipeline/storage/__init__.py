"""Files by path, wherever they are kept."""

import functools
import itertools
import pkgutil
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

from han_model.errors import UsageError
from pipeline.storage.local import LocalStore
from pipeline.storage.store import Gone, Present, Store, StoreFault, Unknown

_LOCAL = LocalStore()
# By scheme: the extra that installs its client, and its class.
_REMOTE = {"gs": ("gcp", "gcs:GcsStore"), "s3": ("aws", "s3:S3Store")}
_CONNECTING = threading.Lock()
_REQUESTS_AT_ONCE = 10  # enough to hide most of a request's latency

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def is_local(path: str) -> bool:
    return "://" not in path


def extra_for(path: str) -> str:
    """The extra of this package that a remote path needs."""
    scheme = path.partition("://")[0]
    if scheme not in _REMOTE:
        raise UsageError(f"there is no store for {scheme}://; give a local path, gs:// or s3://")
    return _REMOTE[scheme][0]


def store_for(path: str) -> Store:
    if is_local(path):
        return _LOCAL
    from apache_beam.io.filesystems import FileSystems

    # Beam keeps the job's options here, in the launcher and in every worker. It has no getter.
    with _CONNECTING:
        return _connect(path.partition("://")[0], FileSystems._pipeline_options)


@functools.lru_cache(maxsize=len(_REMOTE))
def _connect(scheme: str, options: Any) -> Store:
    from apache_beam.options.pipeline_options import PipelineOptions

    extra = extra_for(f"{scheme}://")
    try:
        kind = pkgutil.resolve_name(f"{__name__}.{_REMOTE[scheme][1]}")
    except ImportError as error:
        raise UsageError(
            f"{scheme}:// paths need the extra [{extra}] ({error}): pip install '.[{extra}]'"
        ) from None
    store: Store = kind(PipelineOptions([]) if options is None else options)
    return store


def state_of(path: str) -> Present | Gone | Unknown:
    try:
        return store_for(path).stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return Gone()
    except StoreFault:
        raise
    except OSError as error:
        return Unknown(str(error.strerror))


def in_parallel(request: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """`map`, for work that is mostly waiting for a store. The first failure stops it."""
    waiting, answers = iter(items), list[_Out]()
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        while some := list(itertools.islice(waiting, 100 * _REQUESTS_AT_ONCE)):
            answers += pool.map(request, some)
    return answers


def open_file(path: str) -> BinaryIO:
    return store_for(path).open(path)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    store = store_for(path)
    with store.create(store.canonical(path)) as file:
        file.write(content)
