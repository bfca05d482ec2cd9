"""Hashing stretches of a file's content without parsing it, to see if it is as it was."""

import bisect
import contextlib
import sys
from collections.abc import Collection, Generator
from typing import BinaryIO, NamedTuple

from han_model.errors import UsageError
from pipeline.formats import parquet, streams, workbook
from pipeline.formats.extents import HEAD_LENGTH, Extent, Trace
from pipeline.formats.options import Opener, Piece, ReadOptions, known_layout
from pipeline.formats.reader import UNREADABLE
from pipeline.storage.store import StoreFault

Span = tuple[int, int]
EVERYTHING: Span = (0, sys.maxsize)


class Digests(NamedTuple):
    of: dict[Span, int]  # of the spans that the file reaches the end of
    whole: Extent | None  # if the file ended, undamaged, within or at the end of a span from 0
    length: int | None  # if it ended, undamaged, no later than the last span


def head_of(piece: Piece, opener: Opener, options: ReadOptions) -> int | None:
    """As a reader's `Extent.head`."""
    lengths = {"parquet": 1, "text": options.max_record_bytes, "xlsx": EVERYTHING[1]}
    span = (0, lengths.get(known_layout(piece.source, options).format, HEAD_LENGTH))
    found = digest_spans(piece, opener, options, [span])
    return found.of.get(span, found.whole and found.whole.digest)


def digest_spans(
    piece: Piece, opener: Opener, options: ReadOptions, spans: Collection[Span]
) -> Digests:
    """One pass, which stops after the last span. A damaged file gives what came before that."""
    cuts, wanted = sorted({0, *(edge for span in spans for edge in span)}), set(spans)
    last_stops = dict(sorted(spans))  # for each start
    found: dict[Span, int] = {}
    traces: dict[int, Trace] = {}
    position, last_byte = 0, b""
    try:
        with (
            opener(piece.source) as file,
            contextlib.closing(_chunks(file, piece, options, cuts)) as chunks,
        ):
            for stop, content in chunks:
                if stop > cuts[-1]:
                    return Digests(found, None, None)
                traces = {
                    start: one for start, one in traces.items() if position < last_stops[start]
                }
                if position in last_stops:
                    traces[position] = Trace(position)
                for start, trace in traces.items():
                    trace.add(content, stop)
                    if (start, stop) in wanted:
                        found[start, stop] = trace.extent().digest
                position, last_byte = stop, bytes(content[-1:])
    except StoreFault:
        raise
    except (UsageError, streams.Damage, *UNREADABLE):
        return Digests(found, None, None)
    whole = traces.get(0, None if position else Trace(0))
    format = known_layout(piece.source, options).format
    if whole and format != "parquet" and (format in ("text", "xlsx") or last_byte != b"\n"):
        whole.unsettle(0)  # without parsing, there is no telling which rows the last line made
    return Digests(found, whole.extent() if whole else None, position)


def _chunks(
    file: BinaryIO, piece: Piece, options: ReadOptions, cuts: list[int]
) -> Generator[tuple[int, bytes | memoryview], None, None]:
    """The content, each chunk with the position of its end. No chunk straddles a cut."""

    def next_cut(position: int) -> int:
        return cuts[n] if (n := bisect.bisect_right(cuts, position)) < len(cuts) else sys.maxsize

    if (how := known_layout(piece.source, options)).format == "parquet":
        table = parquet.Table(file, options)
        for position, batch in table.batches(0, table.rows):
            while len(batch):
                size = min(len(batch), next_cut(position) - position)
                yield (position := position + size), table.content(batch[:size])
                batch = batch[size:]
        return
    position = 0
    for content in (
        workbook.content(file)
        if how.format == "xlsx"
        else streams.Stream(file, piece, how, options, Trace(0)).content()
    ):
        while content:
            size = min(len(content), next_cut(position) - position)
            yield (position := position + size), content[:size]
            content = content[size:]
