"""An output folder's Parquet files, one row group at a time, so that memory stays flat."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.output.files import naming_damage, opened
from pipeline.output.folder import Folder, run_of, unit_file

_BATCH_ROWS = 1024  # whole rows are wide, and only a few of each group are wanted


class Group(NamedTuple):
    """A row group of `labels/` or of `rejects/`."""

    name: str  # of its file, in the folder
    number: int
    rows: int

    @property
    def run_id(self) -> str:
        return run_of(self.name.rpartition("/")[2])


def every_group(folder: Folder, subfolder: str) -> Iterator[tuple[Group, pq.ParquetFile]]:
    for unit in sorted(folder.units(subfolder)):
        with opened(folder, name := unit_file(subfolder, unit)) as file:
            for number in range(file.num_row_groups):
                if rows := file.metadata.row_group(number).num_rows:
                    yield Group(name, number, rows), file


def these_groups(folder: Folder, groups: Iterable[Group]) -> Iterator[tuple[Group, pq.ParquetFile]]:
    for name, own in itertools.groupby(sorted(groups), lambda group: group.name):
        with opened(folder, name) as file:
            yield from ((group, file) for group in own)


def read(file: pq.ParquetFile, group: Group, columns: Mapping[str, str]) -> pa.Table:
    """`columns` gives the file's name for each that is wanted. Those that it lacks are left out."""
    with naming_damage(group.name):
        rows = file.read_row_group(group.number, _distinct(columns), use_threads=False)
    return _renamed(rows, columns)


def read_rows(
    file: pq.ParquetFile, group: Group, columns: Mapping[str, str], rows: Iterable[int]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """A few rows by number. It stops reading after the last of them."""
    waiting, first = sorted(rows, reverse=True), 0
    with naming_damage(group.name):
        for batch in file.iter_batches(_BATCH_ROWS, [group.number], _distinct(columns), False):
            while waiting and waiting[-1] < first + len(batch):
                row = waiting.pop()
                yield row, _renamed(batch.slice(row - first, 1), columns).to_pylist()[0]
            if not waiting:
                return
            first += len(batch)


def _distinct(columns: Mapping[str, str]) -> list[str]:
    return list(dict.fromkeys(columns.values()))


def _renamed(rows: pa.Table | pa.RecordBatch, columns: Mapping[str, str]) -> pa.Table:
    present = rows.schema.names
    return pa.table({name: rows[column] for name, column in columns.items() if column in present})
