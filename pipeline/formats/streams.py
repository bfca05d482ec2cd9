"""A stored file as UTF-8 bytes, and a part's share of them as blocks of whole lines."""

import bz2
import codecs
import itertools
import lzma
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from isal import igzip_lib
from xxhash import xxh3_64_intdigest

from han_model.errors import Setting, UsageError
from pipeline.formats.extents import HEAD_LENGTH, Trace
from pipeline.formats.options import Layout, Piece, ReadOptions
from pipeline.storage.store import StoreFault

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# The unit of reading, parsing and striping: it makes Python's share small and fits the cache.
BLOCK_BYTES = 2**20
# What every part of a file looks at to agree on its header, names and line ends.
HEAD_BYTES = 2**16
# A decompressor copies the input left over after each member, so it is fed less than a block.
_FEED_BYTES = 2**17
# ISA-L misreads a gzip header with several optional parts unless it comes in one piece.
_MEMBER_HEADER_BYTES = 1024

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    "zstd": zstd.ZstdDecompressor,
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=2**28),
}
_STREAM_ERRORS: Any = (OSError, EOFError, igzip_lib.IsalError, zstd.ZstdError, lzma.LZMAError)
_MAGIC = {b"\x1f\x8b\x08": ".gz", b"\x28\xb5\x2f\xfd": ".zst", b"\xfd7zXZ\0": ".xz"}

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
        self.options = options
        self._file = file
        self._window: bytearray
        self._start_at(0)
        if trace.start:  # the head is read first, wherever the piece starts
            trace.restart(0)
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
        return not striped or position // BLOCK_BYTES % self.piece.parts == self.piece.part

    def done(self) -> float:
        """How much of the piece has been read, from 0 to about 1."""
        _, size, part, parts, offset, _ = self.piece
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
        """The lines that start in this piece's share."""
        newline = b"\r" if b"\r" in self.head[:-1] and b"\n" not in self.head else b"\n"
        stop = self._seek_share(newline)
        while self.position < stop and self._fill(1):
            position = self.position
            share = min(BLOCK_BYTES - position % BLOCK_BYTES, stop - position)
            size = self._whole_lines(share, newline)
            if size:
                data = self.peek(size) if self.owns(position) else b""
                if data and not data.endswith(newline):
                    self.trace.unsettle(position + data.rfind(newline) + 1)
                self.skip(size)
                if data:
                    yield Block(position, data if newline == b"\n" else data.replace(b"\r", b"\n"))
            elif len(self._window) > self.options.max_record_bytes:
                if self.owns(position):
                    yield Block(position, self.peek(HEAD_BYTES), overlong=True)
                self.skip_line(newline)
            else:
                break
        if self.position < stop:
            self.finish()

    def _seek_share(self, newline: bytes) -> int:
        """Go to the share's first line, and return the position where the next share starts."""
        _, size, part, parts, offset, gzip_encoded = self.piece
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
        self._chunks = self._read()
        if self.layout.compression:
            self._chunks = _decompress(self._chunks, self.layout.compression)
        if self.options.transcoded:
            self._chunks = _transcode(self._chunks, self.options.encoding)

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
            self.failure = error
        return len(self._window) >= size

    def _check_head(self) -> None:
        """Refuse a file that would otherwise be read as a run of nonsense records."""
        start = self.head[:256]
        if start.count(0) * 4 > len(start) and bytes(8) not in start:
            name = "utf-16" if start[0] >= 0xFE else "utf-16-le" if start[0] else "utf-16-be"
            raise UsageError(
                "the text has many zero bytes, as UTF-16 has: pass ", Setting("encoding", name)
            )
        for magic, extension in _MAGIC.items():
            if start.startswith(magic):
                raise UsageError(f"the file is compressed; add {extension} to its name")


def split_rule(layout: Layout) -> str:
    """Names all that decides which part a record is in. Parts fit together only under one rule."""
    return f"stripe/{BLOCK_BYTES}" if layout.splitting == "stripe" else layout.splitting


def _decompress(chunks: Iterator[bytes], compression: str) -> Iterator[bytes]:
    # The libraries' file objects drop the good data in the read that meets a cut.
    feeds = (
        chunk[start : start + _FEED_BYTES]
        for chunk in chunks
        for start in range(0, len(chunk), _FEED_BYTES)
    )
    member, data = None, b""
    for feed in itertools.chain(feeds, [b""]):
        data += feed
        while data:
            if member is None or member.eof:
                data = data.lstrip(b"\0")  # tapes and xz pad between members
                if not data or (feed and len(data) < _MEMBER_HEADER_BYTES):
                    break
                member = _DECOMPRESSORS[compression]()
            yield (text := member.decompress(data, BLOCK_BYTES))
            while not member.eof and (len(text) == BLOCK_BYTES or not member.needs_input):
                yield (text := member.decompress(b"", BLOCK_BYTES))
            data = member.unused_data if member.eof else b""
    if member is None or not member.eof:
        raise EOFError(f"the {compression} data is truncated")


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding, "han_invalid"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise UsageError(
            "the text does not fit ", Setting("encoding", encoding), f": {error}"
        ) from None
