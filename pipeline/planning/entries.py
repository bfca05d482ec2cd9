"""The ledger's rows, and what they say about the content of one input file.

A file is read in *scans*. The first starts at 0, and each time that the file grows another starts
where the last one settled. A scan has one or more parts, and each part is an `Entry`.
"""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from pipeline.formats import Piece
from pipeline.formats.digests import Span
from pipeline.planning.tables import CHUNK_ROWS

_OF_A_PIECE = ["source", "size", "part", "parts", "offset", "gzip_encoded", "laps", "lap_bytes"]
_PIECES_AT_ONCE = 1000


class Entry(NamedTuple):
    # The file, as it was listed.
    source: bytes  # a local file's name need not be valid UTF-8
    size: int = 0
    version: str | None = None  # None unless the content is known to be that of one version
    gzip_encoded: bool = False
    # The piece of it, as it was planned.
    offset: int = 0
    part: int = 0
    parts: int = 1
    scan: str = ""  # the run that began it
    unit: str = ""
    # What a worker found. The first six are an `Extent`; format 1 had no digests.
    start: int = 0
    stop: int = 0
    digest: int | None = None
    head: int | None = None
    settled: int = 0
    rule: str = ""
    rows: int = 0
    rejects: int = 0
    open_rows: int = 0  # those of the rows that come from `settled` or later
    open_rejects: int = 0
    damage: str | None = None
    changed: bool = False  # the file was no longer as listed, so this may be a mix of two versions
    # What has happened since.
    cut: bool = False  # a later scan has read the open records again
    labelled_as: bytes | None = None  # the `source` in the rows, if the file has moved
    # How the piece's stripe was cut, as in a `Piece`.
    laps: int = 1
    lap_bytes: int = 0

    def piece(self) -> Piece:
        return Piece(os.fsdecode(self.source), *(getattr(self, name) for name in _OF_A_PIECE[1:]))


_TYPES = {bytes: pa.binary(), str: pa.string(), int: pa.int64(), bool: pa.bool_()}
ENTRY_SCHEMA = pa.schema(
    (
        name,
        pa.uint64() if name in ("digest", "head") else _TYPES[getattr(kind, "__args__", [kind])[0]],
    )
    for name, kind in Entry.__annotations__.items()
)
FILES_SCHEMA = pa.schema(list(ENTRY_SCHEMA)[:4])


def to_table(entries: Iterable[Entry]) -> pa.Table:
    waiting, batches = iter(entries), []
    while some := list(itertools.islice(waiting, CHUNK_ROWS)):
        batches.append(pa.record_batch(list(zip(*some, strict=True)), ENTRY_SCHEMA))
    return pa.Table.from_batches(batches, ENTRY_SCHEMA)


def from_table(table: pa.Table) -> list[Entry]:
    """The table may have only the first of the columns."""
    return list(map(Entry, *(column.to_pylist() for column in table.columns)))


def pieces_of(table: pa.Table) -> Iterator[Piece]:
    """Like each entry's `piece`, without the cost of making the entries."""
    for batch in table.select(_OF_A_PIECE).to_batches(_PIECES_AT_ONCE):
        sources, *rest = (column.to_pylist() for column in batch.columns)
        yield from map(Piece, map(os.fsdecode, sources), *rest)


def with_defaults(table: pa.Table) -> pa.Table:
    """The table with every column of an `Entry`."""
    columns = [
        table[field.name]
        if field.name in table.column_names
        else pa.repeat(pa.scalar(Entry._field_defaults[field.name], field.type), len(table))
        for field in ENTRY_SCHEMA
    ]
    return pa.table(columns, ENTRY_SCHEMA)


class Scan:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries, self.offset, self.parts = entries, entries[0].offset, entries[0].parts
        self.rows = sum(entry.rows for entry in entries)
        self.damage = next((entry.damage for entry in entries if entry.damage), None)
        self.complete = sorted(entry.part for entry in entries) == list(range(self.parts))
        versions = {entry.version for entry in entries}
        self.version = versions.pop() if len(versions) == 1 else None
        self.hashed = all(entry.digest is not None for entry in entries)
        self.stop = max([self.offset, *(one.stop for one in entries if one.stop > one.start)])
        self.settled = min([self.stop, *(one.settled for one in entries if one.settled < one.stop)])

    def missing_parts(self) -> list[int]:
        return sorted(set(range(self.parts)) - {entry.part for entry in self.entries})

    def spans(self) -> dict[Span, int | None]:
        """With their digests. The stripes of a file all go through the same span."""
        return {(one.start, one.stop): one.digest for one in self.entries if one.stop > one.start}

    def is_gapless(self) -> bool:
        """Whether every record from `offset` to `stop` has been read."""
        if not (self.complete and self.hashed):
            return self.complete
        edges = [self.offset, *itertools.chain(*sorted(self.spans())), self.stop]
        ends_early = any(entry.damage and entry.stop != self.stop for entry in self.entries)
        return edges[::2] == edges[1::2] and not ends_early


class Content:
    """All that has been labelled of one file."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries, self.source = entries, entries[0].source
        by_scan = defaultdict(list)
        for entry in entries:
            by_scan[entry.offset, entry.scan].append(entry)
        self.scans = [Scan(by_scan[key]) for key in sorted(by_scan)]
        self.last = self.scans[-1]
        self.version, self.length = self.last.version, self.last.stop
        self.hashed = all(scan.hashed for scan in self.scans)

    def is_chained(self) -> bool:
        """Whether all that comes before the last scan is there."""
        return self.scans[0].offset == 0 and all(
            one.is_gapless() and one.offset < one.settled == following.offset
            for one, following in itertools.pairwise(self.scans)
        )

    def is_whole(self) -> bool:
        return self.is_chained() and self.last.is_gapless()

    def settled_records(self) -> int:
        return sum(
            one.rows + one.rejects - one.open_rows - one.open_rejects for one in self.entries
        )

    def spans(self) -> dict[Span, int | None]:
        return {span: digest for scan in self.scans for span, digest in scan.spans().items()}

    @cached_property
    def fingerprint(self) -> str | None:
        """Equal for equal content that was read alike. Without digests, the version must do."""
        if not self.hashed:
            return self.version
        return (
            xxh3_64_hexdigest(repr(sorted(spans.items())).encode())
            if (spans := self.spans())
            else None
        )


def contents_of(table: pa.Table) -> dict[bytes, Content]:
    by_source = defaultdict(list)
    for entry in from_table(table):
        by_source[entry.source].append(entry)
    return {source: Content(entries) for source, entries in by_source.items()}
