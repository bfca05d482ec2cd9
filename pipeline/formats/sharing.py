"""One decompression for all the stripes of a file that a process is reading at the time.

It only saves work. Whatever goes wrong, each stripe goes on alone, and meets the fault by itself.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator

Chunk = tuple[bytes, int]  # some content, and the stored bytes that have been read by then

_BYTES_A_STRIPE = 4 << 20  # the window between the first stripe and the last has so much for each
# In seconds: for the others to start, if they run here at all; and for one that has stalled.
_WAIT_TO_START, _PATIENCE = 1.0, 5.0
_OPEN: weakref.WeakValueDictionary[Hashable, "_Window"] = weakref.WeakValueDictionary()
_JOINING = threading.Lock()


class _Dissolved(Exception):
    """The stripes can no longer share."""


def shared(key: Hashable, stripes: int, unpack: Callable[[], Iterator[Chunk]]) -> Iterator[Chunk]:
    """What `unpack` gives, from the file's start, though it may be another stripe's that runs."""
    with _JOINING:
        window = _OPEN.get(key)
        if not window or (member := window.join()) is None:
            window = _OPEN[key] = _Window(unpack(), stripes)
            member = window.join()
    given = 0
    try:
        while chunk := window.next(member):
            given += len(chunk[0])
            yield chunk
        return
    except _Dissolved:
        pass
    finally:
        window.leave(member)
    for content, stored in unpack():
        yield content[given:], stored
        given = max(given - len(content), 0)


class _Window:
    """The chunks that some stripe has yet to take. Whichever is ahead makes the next."""

    def __init__(self, source: Iterator[Chunk], stripes: int) -> None:
        self._source, self._absent = source, stripes
        self._chunks, self._first = deque[Chunk](), 0
        self._room = stripes * _BYTES_A_STRIPE
        self._places: dict[object, int] = {}
        self._changed = threading.Condition()
        self._busy = self._ended = self._dissolved = False

    def join(self) -> object | None:
        with self._changed:
            if not self._absent or self._ended or self._dissolved:
                return None
            self._absent -= 1
            self._places[member := object()] = 0
            return member

    def next(self, member: object) -> Chunk | None:
        with self._changed:
            while (index := self._places[member] - self._first) == len(self._chunks):
                if self._busy:
                    self._changed.wait()
                elif self._dissolved:
                    raise _Dissolved
                elif self._ended:
                    return None
                elif self._room > 0:
                    self._extend()
                else:
                    self._wait_for_room()
            self._places[member] += 1
            chunk = self._chunks[index]
            self._drop_taken()
            return chunk

    def leave(self, member: object) -> None:
        with self._changed:
            del self._places[member]
            self._dissolved |= not self._ended  # the source may be reading this stripe's file
            self._changed.notify_all()

    def _extend(self) -> None:
        self._busy, chunk, failed = True, None, True
        self._changed.release()
        try:
            chunk, failed = next(self._source, None), False
        except Exception:  # each stripe meets it again
            pass
        finally:
            self._changed.acquire()
            self._busy, self._ended = False, not (chunk or failed)
            self._dissolved |= failed
            self._changed.notify_all()
        if chunk:
            self._chunks.append(chunk)
            self._room -= len(chunk[0])

    def _wait_for_room(self) -> None:
        starting = self._absent > 0
        if not self._changed.wait(_WAIT_TO_START if starting else _PATIENCE):
            self._dissolved |= not starting
            self._absent = 0
            self._drop_taken()
            self._changed.notify_all()

    def _drop_taken(self) -> None:
        while not self._absent and self._first < min(self._places.values()):
            self._room += len(self._chunks.popleft()[0])
            self._first += 1
            self._changed.notify_all()
