"""Cutting Parquet's oversized texts short before Arrow sees them.

Arrow holds a page whole, several times over, so a cell of a gigabyte would take several to reject.
Here such a page is streamed, and Arrow gets one in which the cell is just over the limit.
"""

import contextlib
import functools
import io
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.streams import BLOCK_BYTES

LARGE_BYTES = 2**25  # a smaller page, or row group, does no harm
_SHOWN_BYTES = 4000  # of the cell's start, for its reject
_HEADER_BYTES = 2**15
_PLAIN_ENCODINGS = (0, 2)
_UNUSUAL = (ValueError, LookupError, TypeError, RecursionError, pa.ArrowException)


class _Bytes(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, bytearray()

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        while len(self._held) < size and (chunk := next(self._chunks, None)) is not None:
            self._held += chunk
        return bytes(memoryview(self._held)[:size])

    def read(self, size: int = -1) -> bytes:
        data = self.peek(size)
        del self._held[:size]
        return data

    def blocks(self, size: int) -> Iterator[bytes]:
        while size > 0 and (data := self.read(min(size, BLOCK_BYTES))):
            size -= len(data)
            yield data


class Trimmed(io.RawIOBase):
    """A file in which these columns of a row group have no value much over `limit` bytes.

    Arrow reads each column from its start, in order, and stops when it has all the values.
    """

    def __init__(
        self, file: BinaryIO, metadata: pq.FileMetaData, group: int, columns: list[int], limit: int
    ) -> None:
        self._file, self._limit, self._position = file, limit, 0
        self._columns: dict[int, tuple[_Bytes, int]] = {}  # with its end, by where it goes on
        for column in columns:
            chunk = metadata.row_group(group).column(column)
            start = min(filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]))
            stop, leaf = start + chunk.total_compressed_size, metadata.schema.column(column)
            levels = (leaf.max_repetition_level > 0) + (leaf.max_definition_level > 0)
            pages = self._pages(start, stop, chunk.compression.lower(), levels)
            self._columns[start] = _Bytes(pages), stop

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = self._file.seek(offset, whence) if whence else offset
        return self._position

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        if self._position in self._columns:
            pages, stop = self._columns.pop(self._position)
            data = pages.read(size).ljust(size, b"\0")
            if self._position + size < stop:
                self._columns[self._position + size] = pages, stop
        else:
            self._file.seek(self._position)
            data = self._file.read(size)
        self._position += len(data)
        return data

    def _stored(self, start: int, stop: int) -> Iterator[bytes]:
        for position in range(start, stop, BLOCK_BYTES):
            self._file.seek(position)
            yield self._file.read(min(BLOCK_BYTES, stop - position))

    def _pages(self, at: int, stop: int, codec: str, levels: int) -> Iterator[bytes]:
        """Whatever is not understood passes as it is, for Arrow to judge."""
        stored = _Bytes(self._stored(at, stop))
        while at < stop:
            try:
                header = _read_struct(cursor := io.BytesIO(stored.peek(_HEADER_BYTES)))
                size, is_large = cursor.tell() + max(header[3], 0), header[2] > LARGE_BYTES
            except _UNUSUAL:
                size, is_large = stop - at, False
            page = None
            if is_large and header[2] > self._limit:
                with contextlib.suppress(*_UNUSUAL):
                    original = _Bytes(self._stored(at, at + size))
                    page = self._trim(original.read(cursor.tell()), header, original, codec, levels)
            if page and len(page) <= size:
                stored = _Bytes(self._stored(at + size, stop))
                yield page
            else:
                yield from stored.blocks(size)
            at += size

    def _trim(
        self, raw: bytes, header: dict[int, Any], body: _Bytes, codec: str, levels: int
    ) -> bytes | None:
        """The numbers are those of the fields in Parquet's `PageHeader`."""
        version_1, dictionary, version_2 = (header.get(field) for field in (5, 7, 8))
        if (
            version_2[4] if version_2 else (version_1 or dictionary or {})[2]
        ) not in _PLAIN_ENCODINGS:
            return None
        bare = body.read(version_2[5] + version_2[6]) if version_2 else b""  # its levels
        codec = "uncompressed" if version_2 and version_2.get(7) is False else codec
        values, content, is_cut = _Bytes(_decompress(body, codec)), bytearray(), False
        for index in itertools.count():  # each value, and each run of levels, follows its length
            if not (prefix := values.read(4)):
                break
            length = int.from_bytes(prefix, "little")
            if length <= self._limit + _SHOWN_BYTES or (version_1 and index < levels):
                content += prefix + values.read(length)
                continue
            start = values.read(_SHOWN_BYTES).decode(errors="ignore").encode()
            value, is_cut = start.ljust(self._limit + 1, b"."), True
            content += len(value).to_bytes(4, "little") + value
            for _ in values.blocks(length - _SHOWN_BYTES):
                pass
        if not is_cut:
            return None
        packed = bare + (content if codec == "uncompressed" else pa.compress(content, codec, True))
        numbers = [header[1], len(bare) + len(content), len(packed)]
        numbers += [(zlib.crc32(packed) ^ 2**31) - 2**31] if 4 in header else []
        old = b"".join(_int_field(header[field + 1]) for field in range(len(numbers)))
        if not raw.startswith(old):
            return None
        return b"".join(map(_int_field, numbers)) + raw[len(old) :] + packed


def _decompress(body: _Bytes, codec: str) -> Iterator[bytes]:
    read: Callable[[int], bytes] = body.read
    if codec == "snappy":
        from pipeline.formats import snappy  # Numba takes a while to import

        return snappy.decompress(read)
    if codec not in ("uncompressed", "zstd", "gzip", "brotli"):
        raise ValueError(f"{codec} cannot be streamed")
    if codec != "uncompressed":
        read = pa.CompressedInputStream(pa.PythonFile(body, "r"), codec).read
    return iter(functools.partial(read, BLOCK_BYTES), b"")


def _read_struct(data: io.BytesIO) -> dict[int, Any]:
    """Thrift's compact protocol, as far as a page's header uses it."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := data.read(1)[0]:
        number, kind = number + (tag >> 4), tag & 15
        if tag < 16 or kind not in (1, 2, 5, 6, 8, 12):
            raise ValueError("not a page's header")
        if kind in (1, 2):
            fields[number] = kind == 1
        elif kind == 12:
            fields[number] = _read_struct(data)
        elif kind == 8:
            fields[number] = data.read(min(_read_varint(data), _HEADER_BYTES))
        else:
            fields[number] = (zigzag := _read_varint(data)) >> 1 ^ -(zigzag & 1)
    return fields


def _read_varint(data: io.BytesIO) -> int:
    byte = data.read(1)[0]
    return byte if byte < 128 else byte & 127 | _read_varint(data) << 7


def _int_field(value: int) -> bytes:
    """A 32-bit field whose number follows that of the one before."""
    zigzag, digits = value << 1 ^ value >> 31, [0x15]
    while zigzag > 127:
        digits.append(zigzag & 127 | 128)
        zigzag >>= 7
    return bytes([*digits, zigzag])
