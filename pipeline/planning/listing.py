"""From the input paths to a table of files."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from han_model.errors import UsageError
from pipeline.formats import Piece, ReadOptions, Records, check_input, layout, read_pieces
from pipeline.formats.options import unknown_format
from pipeline.formats.records import printable
from pipeline.planning.tables import CHUNK_ROWS, first_index, where
from pipeline.storage import open_file, store_for
from pipeline.storage.store import File, Present

FILES_SCHEMA = pa.schema(
    {
        "source": pa.binary(),  # a local file's name need not be valid UTF-8
        "size": pa.int64(),
        "version": pa.string(),  # null where the state is unknown
        "gzip_encoded": pa.bool_(),
    }
)
_FILES_CHECKED = 5  # a wrong call shows in any file, and each check is a request

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Listing:
    files: pa.Table  # FILES_SCHEMA, each file once
    passed_over: list[str]  # files of no known format

    def check(self, options: ReadOptions, kept_by: str = "keep") -> pa.Schema:
        """Try the call on the heads of a few files. Returns the schema of the kept fields."""
        filled = np.flatnonzero(self.files["size"].to_numpy())
        spread = np.linspace(0, len(filled) - 1, min(_FILES_CHECKED, len(filled))).astype(int)
        heads = [piece for row in filled[spread] for piece in _whole(self.files.slice(row, 1))]
        return check_input(heads, open_file, options, kept_by)

    def read(self, options: ReadOptions) -> Iterator[Records]:
        """Every record, in this process."""
        return read_pieces(_whole(self.files), open_file, options, self.check(options))


def list_inputs(inputs: Paths, options: ReadOptions, output: str | None = None) -> Listing:
    """List the inputs, leaving out whatever lies in the `output` folder."""
    passed_over: dict[str, None] = {}

    def readable(wanted: str) -> Iterator[File]:
        unknown, found = None, False
        for file in store_for(wanted).find(wanted):
            if output and file.path.startswith(output + "/"):
                continue
            if layout(file.path, options):
                found = True
                yield file
            else:
                unknown = printable(file.path)
                passed_over[unknown] = None
        if unknown and not found:
            raise unknown_format(unknown)
        if not found:
            raise UsageError(
                f"no file matches {wanted}: give a file, a folder, or a quoted pattern such as "
                "'data/*.jsonl.gz'"
            )

    files = itertools.chain.from_iterable(map(readable, as_paths(inputs)))
    batches = []
    try:
        while chunk := list(itertools.islice(files, CHUNK_ROWS)):
            states = [one if isinstance(one, Present) else (0, None, False) for _, one in chunk]
            columns = [[os.fsencode(file.path) for file in chunk], *zip(*states, strict=True)]
            batches.append(pa.record_batch(columns, FILES_SCHEMA))
    except OSError as error:
        raise UsageError(f"cannot list the input: {error}") from error
    table = pa.Table.from_batches(batches, FILES_SCHEMA)
    first_seen = first_index(table["source"], table["source"])
    return Listing(where(table, first_seen == np.arange(len(table))), list(passed_over))


def as_paths(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed or not all(map(os.fspath, listed)):
        raise UsageError("an input path is empty: give a file, a folder or a pattern")
    return [os.fspath(path) for path in listed]


def _whole(files: pa.Table) -> Iterator[Piece]:
    for batch in files.to_batches(10_000):
        yield from map(
            Piece, map(os.fsdecode, batch["source"].to_pylist()), batch["size"].to_pylist()
        )
