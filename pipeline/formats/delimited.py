"""CSV and TSV: the dialect from the head, then records from the splitter."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import headers
from pipeline.formats.dialect import Dialect, find_dialect, has_bare_quotes
from pipeline.formats.fields import Sample
from pipeline.formats.records import Collector
from pipeline.formats.rejects import Reason
from pipeline.formats.streams import BLOCK_BYTES, HEAD_BYTES, Stream
from pipeline.formats.stripes import Progress, read_share

_NO_SEPARATOR = 256
_TELLING_ROWS = 20  # so many quoted texts show a habit
_MISSING = pa.array([b"NA", b"NULL", b"\\N"])  # from R, and from databases


class _Cut(NamedTuple):
    position: int
    data: bytes
    records: np.ndarray  # these two are the splitter's
    fields: np.ndarray
    escapes: int
    overlong: bool  # then `data` is only the start of one record


def sample(stream: Stream, names: list[str]) -> Sample | None:
    if (dialect := find_dialect(stream)) is None:
        return None
    found = [name for name in names if headers.locate(name, dialect.names)]
    if not set(found) & set(stream.options.text_fields):
        raise headers.no_text_column(dialect.names, stream.options)
    columns = dict.fromkeys(headers.distinct(dialect.names), pa.string())
    return Sample(list(columns), dict.fromkeys(found, pa.string()), columns)


def read(stream: Stream, laps: Sequence[int], out: Collector) -> Progress:
    dialect = find_dialect(stream)
    if dialect is None or (stream.failure and dialect.end == len(stream.head)):
        stream.finish()
        return
    table = _Table(dialect, stream.head, out)
    stream.skip(dialect.end)
    yield from read_share(stream, laps, _cuts(stream, table), table.add, table.wanted.tobytes())


def _cuts(stream: Stream, table: "_Table") -> Iterator[_Cut]:
    newline, limit, reach = table.newline, stream.options.max_record_bytes, HEAD_BYTES
    stream.skip_to_offset()
    while stream.peek(1):
        position = stream.position
        stop = BLOCK_BYTES - position % BLOCK_BYTES
        data = stream.peek(size := min(stop + reach, limit))
        ended = len(data) < size
        records, fields, used = table.split(data, stop, ended and not stream.failure)
        if not used and ended and not stream.failure:
            stream.trace.unsettle(position)
            records, fields, used = table.split_as_is(data, stop, True)
        if not used and ended:
            break
        if not used and size < limit:
            reach *= 4
            continue
        if not used and newline in data:  # a quote that is still open at the limit is a stray one
            records, fields, used = table.split_as_is(data[: data.index(newline) + 1], 1, True)
        if used:
            stream.skip(used)
        else:
            stream.skip_line(newline)
        reach = HEAD_BYTES
        yield _Cut(position, data, records, fields, table.escapes, not used)
    stream.finish()


class _Table:
    """Splits one file's blocks, and gives their fields to the collector."""

    def __init__(self, dialect: Dialect, head: bytes, out: Collector) -> None:
        from pipeline.formats import splitter  # Numba takes a while to import

        self._splitter, self._dialect, self._out = splitter, dialect, out
        self._columns = headers.select(dialect.names, pa.string(), out)
        self._first_kept = 1 + len(out.options.text_fields)
        texts = [slot for slot in range(1, self._first_kept) if self._columns[slot] is not None]
        if not texts:
            raise headers.no_text_column(dialect.names, out.options)
        self._text_slot, self._width = texts[0], len(dialect.names)
        self.wanted = np.array([column or 0 for column in self._columns])
        is_mac = head[: dialect.end].endswith(b"\r") if dialect.end else b"\n" not in head
        self.newline = b"\r" if is_mac and b"\r" in head else b"\n"
        self._quoting, self.escapes = splitter.STRICT, splitter.NO_ESCAPES
        if dialect.separator == "\t":
            self._quoting = splitter.LITERAL if has_bare_quotes(head) else splitter.LENIENT
        self._separator = _NO_SEPARATOR if dialect.undivided else ord(dialect.separator)
        named = max(place for place, name in enumerate(dialect.names) if name) + 1
        self._widths = named, self._width, self._width + dialect.trailing

    def split(self, data: bytes, stop: int, ended: bool) -> tuple[np.ndarray, np.ndarray, int]:
        """As `split_as_is`, but backslashes get another meaning if this one spoils records.

        Nothing declares that a file has escapes, and the first may come at any point.
        """
        records, _, used = found = self.split_as_is(data, stop, False)
        is_sound = used and self._sound(records).all()
        # The harm that a backslash in the last record does may show only in the next.
        start = records[-1, 0] if is_sound and len(records) else 0
        if data.find(b"\\", start, used if is_sound else None) < 0:
            return found
        before = best = self.escapes
        faults, covered = self._trial(data, ended, before)
        for escapes in self._splitter.ESCAPES if faults else ():
            trial = self._trial(data, ended, escapes)
            if trial[0] < faults and trial[1] > covered:
                best, (faults, covered) = escapes, trial
        self.escapes = best
        return found if best == before else self.split_as_is(data, stop, False)

    def split_as_is(
        self, data: bytes, stop: int, final: bool, escapes: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, int]:
        escapes = self.escapes if escapes is None else escapes
        syntax = self._separator, ord(self.newline), self._quoting, escapes
        view = np.frombuffer(data, np.uint8)
        return self._splitter.split(view, stop, final, syntax, self._widths, self.wanted)  # type: ignore[no-any-return]

    def add(self, cut: _Cut) -> None:
        position, data, records, fields, escapes, overlong = cut
        if overlong:
            self._out.reject_overlong(position, data)
            return
        good, rows = records[:, 2] == self._width, ~self._repeated_headers(data, records, fields)
        if not good[rows].all():
            good &= ~self._fragments(records, fields)
        for start, end, count, _ in records[rows & ~good].tolist():
            detail = f"{count} fields, where the header has {self._width}"
            if count == self._width:
                detail = "the rest of a text whose quotes are broken"
            if count == self._splitter.BAD_QUOTE:
                detail = "a stray or unclosed quote, or far too many fields"
            self._out.reject(position + start, Reason.BAD_ROW, detail, data[start:end])
        if not (good := good & rows).all():
            records, fields = records[good], fields[good]
        view, arrays = np.frombuffer(data, np.uint8), []
        for slot, column in enumerate(self._columns):
            if column is None:
                arrays.append(pa.nulls(len(records)))
                continue
            spans = fields[:, slot].copy()
            buffers = self._splitter.gather(
                view, spans, self._dialect.padded, self._separator, escapes
            )
            array = pa.Array.from_buffers(
                pa.binary(), len(spans), [None, *map(pa.py_buffer, buffers)]
            )
            if slot >= self._first_kept and self._out.options.as_labels:
                array = self._without_missing(array, spans[:, 2] > 0)
            arrays.append(array)
        self._out.add_columns(
            position + records[:, 0], lambda row: data[records[row, 0] : records[row, 1]], arrays
        )

    def _sound(self, records: np.ndarray) -> np.ndarray:
        return np.logical_and(records[:, 2] == self._width, records[:, 3] == 0)

    def _trial(self, data: bytes, ended: bool, escapes: int) -> tuple[int, int]:
        """How many records no careful writer would have made, and the bytes of the others."""
        records = self.split_as_is(data, len(data), ended, escapes)[0]
        sound = records[self._sound(records)]
        return len(records) - len(sound), int((sound[:, 1] + 1 - sound[:, 0]).sum())

    def _fragments(self, records: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """Where the writer quotes every text, unquoted lines around a bad one are part of it."""
        sound = self._sound(records)
        quoted = sound & (fields[:, self._text_slot, 2] > 0)
        stretch = np.cumsum(quoted)  # each begins with a quoted text
        doubtful = ~quoted & np.isin(stretch, stretch[~sound])
        disproving = np.sum(~quoted & ~doubtful)
        return np.logical_and(doubtful, quoted.sum() >= max(_TELLING_ROWS, 100 * disproving))

    def _repeated_headers(self, data: bytes, records: np.ndarray, fields: np.ndarray) -> np.ndarray:
        names, texts = self._dialect.names, fields[:, self._text_slot]
        name = names[self.wanted[self._text_slot]].encode()
        # Only a text as short as its heading, with a byte-order mark and quotes, needs a look.
        short = texts[:, 1] - texts[:, 0] <= len(name) + 5
        repeated = np.zeros(len(records), bool)
        for row in np.flatnonzero(short | (records[:, 2] != self._width)).tolist():
            line = data[records[row, 0] : records[row, 1]]
            if len(line) < HEAD_BYTES and name.lower() in line.lower():
                lines = line.decode("utf-8-sig", "replace").splitlines()
                reader = csv.reader(lines, delimiter=self._dialect.separator, skipinitialspace=True)
                repeated[row] = len(lines) == 1 and headers.repeats(next(reader), names)
        return repeated

    def _without_missing(self, labels: pa.Array, quoted: np.ndarray) -> pa.Array:
        """Where real strings are quoted, a bare NA is none."""
        missing = pc.is_in(labels, _MISSING).to_numpy(zero_copy_only=False) & ~quoted
        others = quoted[~missing & (pc.binary_length(labels).to_numpy() > 0)]
        if self._dialect.quotes_strings or (len(others) and others.all()):
            return pc.if_else(missing, None, labels)
        return labels
