"""A stored file as UTF-8 bytes, and a part's share of them as blocks of whole lines."""

import codecs
import itertools
import sys
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_64_intdigest

from han_model.errors import Setting, UsageError
from pipeline.formats import compression, json_arrays
from pipeline.formats.extents import HEAD_LENGTH, Trace
from pipeline.formats.options import Layout, Piece, ReadOptions
from pipeline.storage import store_for
from pipeline.storage.store import StoreFault

# The unit of reading, parsing and striping: it makes Python's share small and fits the cache.
BLOCK_BYTES = 2**20
# What every part of a file looks at to agree on its header, names and line ends.
HEAD_BYTES = 2**16
# A file that turns out not to have ranges is scanned whole by no more of its parts than this.
_UNPLANNED_STRIPES = 4

_STREAM_ERRORS: Any = (OSError, EOFError, *compression.ERRORS)
_NOT_TEXT = {b"PAR1\x15": "Parquet", b"PK\x03\x04": "a ZIP archive or an .xlsx workbook"}

# Bytes that do not decode become invalid UTF-8, so they cost one record as they do in UTF-8.
codecs.register_error("han_invalid", lambda error: ("\udcff", error.end))  # type: ignore[attr-defined]


class Damage(Exception):
    """Reading cannot go on. Of the parts that meet it, the one that owns it writes the reject."""

    def __init__(self, cause: Exception, position: int, owned: bool) -> None:
        super().__init__(" ".join(str(cause).split()) or type(cause).__name__)
        self.position = position
        self.owned = owned


class Block(NamedTuple):
    position: int
    data: bytes
    overlong: bool = False  # then `data` is only the start of one line


class Stream:
    """A window that moves forward over a file's text.

    A failure ends the data early and waits for `finish`, so what came before it can be read.
    All that is skipped goes into `trace`.
    """

    def __init__(
        self, file: BinaryIO, piece: Piece, layout: Layout, options: ReadOptions, trace: Trace
    ) -> None:
        self.trace = trace
        self.piece = piece
        self.layout = layout
        self.planned_as_stripes = layout.splitting == "stripe"
        self.options = options
        self._file = file
        self._stripes = piece.stripes
        self._window: bytearray
        self._chunks: Iterator[bytes]
        self._start_at(0)
        if trace.start:  # the head is read first, wherever the piece starts
            trace.restart(0)
        if layout.format == "jsonl":
            head = self.peek(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)
            if json_arrays.is_not_lines(head):
                chunks = itertools.chain([bytes(self._window)], self._chunks)
                self._chunks = json_arrays.as_lines(chunks, head.lstrip().startswith(b"["))
                self._window = bytearray()
                self._give_up_ranges()
        trace.head = xxh3_64_intdigest(self.peek(HEAD_LENGTH))
        if self.peek(3) == codecs.BOM_UTF8:
            self.skip(3)
        self.head = self.peek(HEAD_BYTES)
        self._check_head()

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer where the data ends."""
        self._fill(size)
        return bytes(memoryview(self._window)[:size])

    def skip(self, size: int) -> None:
        self.position += size
        self.trace.add(memoryview(self._window)[:size], self.position)
        del self._window[:size]

    def skip_line(self, newline: bytes, stop: int = sys.maxsize) -> None:
        """Move past the next line end without holding the line, giving up once beyond `stop`."""
        start = self.position
        while self.position < stop and self._fill(1):
            end = self._window.find(newline) + 1
            self.skip(end or len(self._window))
            if end:
                return
        self.trace.unsettle(start)

    def skip_to_offset(self) -> None:
        """Pass the content that an earlier run has read."""
        if offset := self.piece.offset:
            while self.position < offset and self._fill(1):
                self.skip(min(len(self._window), offset - self.position))
            self.trace.restart(offset)

    def owns(self, position: int) -> bool:
        striped = self.layout.splitting == "stripe"
        return not striped or position // BLOCK_BYTES % self._stripes == self.piece.stripe

    def version(self) -> str | None:
        return store_for(self.piece.source).version(self._file)

    def done(self) -> float:
        """How much of the piece has been read, from 0 to about 1."""
        _, size, part, parts, offset, *_ = self.piece
        if self.layout.splitting == "range":
            return (self.position - offset) * parts / max(size - offset, 1) - part
        unread = len(self._window) / self.layout.expansion
        return (self._stored - unread) / max(size, 1)

    def finish(self) -> None:
        if self.failure:
            raise Damage(self.failure, self.position, self.owns(self.position))

    def content(self) -> Iterator[memoryview]:
        """All of the text, from its byte-order mark on, for a caller that parses none of it."""
        yield memoryview(codecs.BOM_UTF8[: self.position])
        while self._fill(1):
            window, self._window = self._window, bytearray()
            yield memoryview(window)
        self.finish()

    def blocks(self) -> Iterator[Block]:
        """The lines that start in this piece's range, or those of every stripe."""
        newline = b"\r" if b"\r" in self.head[:-1] and b"\n" not in self.head else b"\n"
        stop = self._seek_share(newline)
        # Where no rule deals blocks out, larger ones take less of Python's time.
        is_dealt = self.layout.splitting == "stripe" and self.piece.parts > 1
        span = BLOCK_BYTES if is_dealt else 2 * BLOCK_BYTES
        while self.position < stop and self._fill(1):
            position = self.position
            share = min(span - position % span, stop - position)
            size = self._whole_lines(share, newline)
            if size:
                data = self.peek(size)
                if not data.endswith(newline):
                    self.trace.unsettle(position + data.rfind(newline) + 1)
                self.skip(size)
                yield Block(position, data if newline == b"\n" else data.replace(b"\r", b"\n"))
            elif len(self._window) > self.options.max_record_bytes:
                data = self.peek(HEAD_BYTES)
                self.skip_line(newline)
                yield Block(position, data, overlong=True)
            else:
                break
        if self.position < stop:
            self.finish()

    def _seek_share(self, newline: bytes) -> int:
        """Go to the share's first line, and return the position where the next share starts."""
        _, size, part, parts, offset, gzip_encoded, *_ = self.piece
        if self.piece.stripe >= self._stripes:
            self.trace.restart(offset)
            return 0
        if self.layout.splitting != "range" or gzip_encoded:
            self.skip_to_offset()
            return sys.maxsize
        start, stop = (offset + (size - offset) * share // parts for share in (part, part + 1))
        if start > self.position:
            self.finish()  # a head that was cut short could give this part other names
            self._file.seek(start - 1)
            self._start_at(start - 1)
            self.skip_line(newline, stop)
        if part or offset:
            self.trace.restart(self.position)
        return stop if part + 1 < parts else sys.maxsize

    def _whole_lines(self, share: int, newline: bytes) -> int:
        """The size of the lines that start within `share` bytes, less an overlong or cut one."""
        self._fill(share)
        last = self._window.rfind(newline, 0, share) + 1
        if last == share:
            return last
        searched, limit = last, last + self.options.max_record_bytes
        while searched <= limit and self._fill(searched + 1):
            if end := self._window.find(newline, searched, limit + 1) + 1:
                return end
            searched = len(self._window)
        return last if searched > limit or self.failure else searched

    def _start_at(self, position: int) -> None:
        self.position = position
        self.failure: Exception | None = None
        self._stored = position
        self._window = bytearray()
        self._chunks = self._read() if position else self._decode()

    def _decode(self) -> Iterator[bytes]:
        first, chunks = _first(self._read())
        if found := compression.compression_of(first):  # whatever the name says
            self.layout = self.layout._replace(compression=found)
            self._give_up_ranges()
        if self.layout.compression:
            chunks = compression.decompress(
                chunks, self.layout.compression, BLOCK_BYTES, self._stripes
            )
        if self.options.transcoded:
            first, chunks = _first(chunks)
            if not first.startswith(codecs.BOM_UTF8):
                chunks = _transcode(chunks, self.options.encoding)
        yield from chunks

    def _give_up_ranges(self) -> None:
        """The plan went by the file's name, and every part finds out here that it was wrong."""
        if self.layout.splitting == "range":
            self.layout = self.layout._replace(splitting="stripe")
            self._stripes = min(self._stripes, _UNPLANNED_STRIPES)

    def _read(self) -> Iterator[bytes]:
        size = sys.maxsize if self.piece.gzip_encoded else self.piece.size
        while chunk := self._file.read(max(0, min(BLOCK_BYTES, size - self._stored))):
            self._stored += len(chunk)
            yield chunk

    def _fill(self, size: int) -> bool:
        try:
            while len(self._window) < size and (chunk := next(self._chunks, None)) is not None:
                self._window += chunk
        except StoreFault:
            raise
        except _STREAM_ERRORS as error:
            self.failure = self.failure or error
        return len(self._window) >= size

    def _check_head(self) -> None:
        """Refuse a file that would otherwise be read as a run of nonsense records."""
        start = self.head[:256]
        if start.count(0) * 4 > len(start) and bytes(8) not in start:
            name = "utf-16" if start[0] >= 0xFE else "utf-16-le" if start[0] else "utf-16-be"
            raise UsageError(
                "the text has many zero bytes, as UTF-16 has: pass ", Setting("encoding", name)
            )
        if compression.compression_of(start):
            raise UsageError("the file is compressed twice: decompress it once")
        for magic, kind in _NOT_TEXT.items():
            if start.startswith(magic):
                raise UsageError(
                    f"the file is {kind}, not text: see its name and ", Setting("format")
                )


def split_rule(layout: Layout) -> str:
    """Names all that decides which part a record is in. Parts fit together only under one rule."""
    if layout.splitting != "stripe":
        return layout.splitting
    # The edition goes up when a release finds the ends of some file's records in other places.
    edition = "/2" if layout.format in ("csv", "tsv") or layout.transcoded else ""
    return f"stripe/{BLOCK_BYTES}{edition}"


def _first(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first chunk with anything in it, and all of them still."""
    first = next(filter(None, chunks), b"")
    return first, itertools.chain([first], chunks)


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding, "han_invalid"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise UsageError(
            "the text does not fit ", Setting("encoding", encoding), f": {error}"
        ) from None
