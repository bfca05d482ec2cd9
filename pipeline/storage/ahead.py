"""Opening remote files before their turn, since a small one is mostly waiting."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

from pipeline.storage import is_local, open_file

_AHEAD = 8  # enough to hide a request's latency, at up to a megabyte held for each


@contextlib.contextmanager
def opening_ahead(paths: Iterable[str]) -> Iterator[Callable[[str], BinaryIO]]:
    """An `open_file` that expects these paths, in this order."""
    coming = itertools.filterfalse(is_local, paths)
    started: dict[str, Future[BinaryIO]] = {}

    def opener(path: str) -> BinaryIO:
        for later in itertools.islice(coming, _AHEAD - len(started)):
            started[later] = pool.submit(open_file, later)
        return started.pop(path).result() if path in started else open_file(path)

    with ThreadPoolExecutor(_AHEAD) as pool:
        yield opener
