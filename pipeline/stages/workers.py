"""The line between a launcher and the workers in its own process: progress out, and stop in."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

_watchers: dict[str, Callable[[float, int], None]] = {}
_open_units: dict[int, str] = {}  # the run that each busy writer is working for
_SECONDS_TO_STOP = 3
_stopped: set[str] = set()
_lock = threading.Lock()


@contextlib.contextmanager
def watching(run_id: str, advance: Callable[[float, int], None]) -> Iterator[None]:
    """Call `advance(input bytes, records)` for each batch. On an error, the workers stop too."""
    _watchers[run_id] = advance
    try:
        yield
    except BaseException:
        _stopped.add(run_id)
        # Beam's threads die with the process, so give them time to take their files away.
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while run_id in list(_open_units.values()) and time.monotonic() < deadline:
            time.sleep(0.02)
        raise
    finally:
        del _watchers[run_id]


def open_unit(writer: object, run_id: str) -> None:
    """Call before making a file. A stopping launcher waits for this writer, or it stops here."""
    _open_units[id(writer)] = run_id
    _go_on(run_id)


def close_unit(writer: object) -> None:
    _open_units.pop(id(writer), None)


def report(run_id: str, input_bytes: float, records: int) -> None:
    _go_on(run_id)
    if advance := _watchers.get(run_id):
        with _lock:
            advance(input_bytes, records)


def _go_on(run_id: str) -> None:
    if run_id in _stopped:
        raise InterruptedError("the run was stopped")
