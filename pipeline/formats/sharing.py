"""One pass over a file for all of its stripes that a process is reading at the time.

It only saves work. Whatever goes wrong, each stripe goes on alone, and meets the fault by itself.
"""

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Generator, Hashable, Iterator
from typing import Any, Protocol, TypeVar

_BYTES_A_STRIPE = 4 << 20  # the window between the first stripe and the last has so much for each
# In seconds: for the others to start, if they run here at all; and for one that has stalled.
_WAIT_TO_START, _PATIENCE = 1.0, 5.0
_OPEN: weakref.WeakValueDictionary[Hashable, "_Window"] = weakref.WeakValueDictionary()
_JOINING = threading.Lock()


class _Sized(Protocol):
    @property
    def size(self) -> int: ...


_Item = TypeVar("_Item", bound=_Sized)


def shared(
    key: Hashable, stripes: int, own: Iterator[_Item | None]
) -> Generator[_Item, None, None]:
    """The items of `own`, though another stripe's may be what makes them. None ends the sharing."""
    with _JOINING:
        window, member = _OPEN.get(key), object()
        if not (window and window.join(member)):
            window = _OPEN[key] = _Window(own, stripes)
            window.join(member)
    given = 0
    try:
        while item := window.next(member):
            given += 1
            yield item
    finally:
        window.leave(member)
    is_source = window.source is own
    if is_source and window.failure:
        raise window.failure
    yield from itertools.islice(filter(None, own), 0 if is_source else given, None)


class _Window:
    """The items that some stripe has yet to take. Whichever is ahead makes the next."""

    def __init__(self, source: Iterator[Any], stripes: int) -> None:
        self.source, self._absent = source, stripes
        self.failure: BaseException | None = None
        self._items, self._first = deque[Any](), 0
        self._room = stripes * _BYTES_A_STRIPE
        self._places: dict[object, int] = {}
        self._changed = threading.Condition()
        self._busy = self._dissolved = False

    def join(self, member: object) -> bool:
        with self._changed:
            if not self._absent or self._dissolved:
                return False
            self._absent -= 1
            self._places[member] = 0
            return True

    def next(self, member: object) -> Any:
        """None once the stripes can no longer share, and this one has had all that they did."""
        with self._changed:
            while (index := self._places[member] - self._first) == len(self._items):
                if self._busy:
                    self._changed.wait()
                elif self._dissolved:
                    return None
                elif self._room > 0:
                    self._extend()
                else:
                    self._wait_for_room()
            self._places[member] += 1
            item = self._items[index]
            self._drop_taken()
            return item

    def leave(self, member: object) -> None:
        with self._changed:
            del self._places[member]
            self._dissolved = True  # the source may be reading this stripe's file
            self._changed.notify_all()

    def _extend(self) -> None:
        self._busy, item = True, None
        self._changed.release()
        try:
            item = next(self.source, None)
        except BaseException as error:  # it is for the stripe whose source this is
            self.failure = error
        self._changed.acquire()
        self._busy = False
        self._dissolved |= not item
        if item:
            self._items.append(item)
            self._room -= item.size
        self._changed.notify_all()

    def _wait_for_room(self) -> None:
        starting = self._absent > 0
        if not self._changed.wait(_WAIT_TO_START if starting else _PATIENCE):
            self._dissolved |= not starting
            self._absent = 0
            self._drop_taken()
            self._changed.notify_all()

    def _drop_taken(self) -> None:
        while not self._absent and self._first < min(self._places.values()):
            self._room += self._items.popleft().size
            self._first += 1
            self._changed.notify_all()
