"""A part's share of a file that can only be read from its start.

Blocks are dealt out in turn, and those of one worker are its stripe. A long file is also cut into
laps. A stripe's share of each lap is a part, which is kept if the run is killed after it.
"""

import contextlib
import copy
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from pipeline.formats import sharing
from pipeline.formats.extents import Extent
from pipeline.formats.streams import Stream

# The share of the file that has been read, or None between one lap and the next.
Progress = Iterator[float | None]


class Cut(Protocol):
    """Some whole records."""

    @property
    def position(self) -> int: ...

    @property
    def data(self) -> bytes: ...


_Cut = TypeVar("_Cut", bound=Cut)


class _Step(NamedTuple):
    cut: Cut | None  # None at the file's end
    extent: Extent  # of the lap, by the end of this step
    done: float
    lap: int
    next_lap: int

    @property
    def size(self) -> int:
        return len(self.cut.data) if self.cut else 0


def read_share(
    stream: Stream,
    laps: Sequence[int],
    cuts: Iterator[_Cut],
    add: Callable[[_Cut], None],
    cut_by: Hashable = (),
) -> Progress:
    """`add` those of the stream's `cuts` that are in its piece's stripe, and in these laps.

    Stripes that run at once in a process use the cuts of only one, if they are `cut_by` the same.
    """
    piece = stream.piece
    if piece.parts == 1 or not stream.planned_as_stripes:
        for cut in cuts:
            if stream.owns(cut.position):
                add(cut)
            yield stream.done()
        return
    # The stream may run ahead for other stripes, so its trace is no longer this reader's.
    trace, stream.trace = stream.trace, copy.copy(stream.trace)
    trace.restart(piece.offset)
    key = piece._replace(part=0), stream.version(), stream.options, cut_by
    waiting, lap = list(laps), 0
    with contextlib.closing(sharing.shared(key, piece.stripes, _steps(stream, cuts))) as steps:
        try:
            for step in steps:
                if step.lap == waiting[0]:
                    trace.follow(step.extent)
                    if step.cut and stream.owns(step.cut.position):
                        add(step.cut)  # type: ignore[arg-type]
                yield step.done
                lap = step.next_lap
                if not step.cut or waiting[-1] < lap:
                    return
                while waiting[0] < lap:
                    del waiting[0]
                    yield None
        except Exception:
            if lap == waiting[0]:
                trace.follow(stream.trace.extent())
            raise


def _steps(stream: Stream, cuts: Iterator[Cut]) -> Iterator[_Step | None]:
    """None comes before those that a fault has cut short, since other readers may not meet it."""
    piece, lap = stream.piece, 0
    for cut in itertools.chain(cuts, [None]):
        extent, next_lap = stream.trace.extent(), lap
        # Records that a later run may read again stay in one lap, which counts them.
        if piece.laps > 1 and extent.settled == extent.stop:
            next_lap = min(max(extent.stop - piece.offset, 0) // piece.lap_bytes, piece.laps - 1)
        if next_lap > lap:
            stream.trace.restart(extent.stop)
        if stream.failure:
            yield None
        yield _Step(cut, extent, stream.done(), lap, lap := next_lap)
