"""The line between a launcher and the worker threads that it owns: progress out, and stop in."""

import threading
from collections.abc import Callable

_thread = threading.local()


class Watcher:
    """`on_progress` gets the share of the work and the number of records that each batch adds."""

    def __init__(self, on_progress: Callable[[float, int], None]) -> None:
        self.on_progress, self.lock, self.stopping = on_progress, threading.Lock(), False

    def watch_this_thread(self) -> None:
        _thread.watcher = self


def report(share: float, records: int) -> None:
    """Raises if the launcher is stopping. On a cluster nothing watches, and this does nothing."""
    if watcher := getattr(_thread, "watcher", None):
        if watcher.stopping:
            raise InterruptedError("the run was stopped")
        with watcher.lock:
            watcher.on_progress(share, records)
