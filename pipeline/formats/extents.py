"""Knowing content again: which stretch of a file a reader went through, and a hash of it.

Content is counted in bytes of text, after decompression, or in Parquet's rows.
"""

from typing import NamedTuple

from xxhash import xxh3_64

# Enough text that files seldom begin alike, so that its hash finds a file under another name.
HEAD_LENGTH = 1024


class Extent(NamedTuple):
    start: int
    stop: int
    digest: int
    head: int | None  # the hash of the file's first bytes or first row, if the reader saw them
    settled: int  # records from here on may be half-written, and are read again if the file grows
    rule: str  # by which the file was split


class Trace:
    """A reader's running `Extent`."""

    def __init__(self, position: int) -> None:
        self.rule = ""
        self.head: int | None = None
        self.restart(position)

    def restart(self, position: int) -> None:
        self.start = self.stop = position
        self._hash = xxh3_64()
        self._settled: int | None = None
        self._digest: int | None = None

    def follow(self, extent: Extent) -> None:
        """Stand where another reader's trace stood."""
        self.start, self.stop, self._digest = extent.start, extent.stop, extent.digest
        self._settled = extent.settled if extent.settled < extent.stop else None

    def add(self, content: bytes | memoryview, stop: int) -> None:
        self._hash.update(content)
        self.stop = stop

    def unsettle(self, position: int) -> None:
        """Call before giving out the records that only the end of the file has ended."""
        if self._settled is None:
            self._settled = position

    def extent(self) -> Extent:
        settled = self.stop if self._settled is None else self._settled
        digest = self._hash.intdigest() if self._digest is None else self._digest
        return Extent(self.start, self.stop, digest, self.head, settled, self.rule)
