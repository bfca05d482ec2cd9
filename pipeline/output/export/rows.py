"""The rows of an output folder that match a condition, in one schema and a batch at a time."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from han_model.errors import UsageError
from pipeline.formats.values import conform_column
from pipeline.output.export.condition import Condition
from pipeline.output.files import common_schema, opened
from pipeline.output.folder import JOURNALS, LABELS, Folder
from pipeline.output.schema import known_roles, roles
from pipeline.storage import in_parallel, store_for

_BATCH_ROWS = 8192  # and never more than a row group, which the job keeps to 16 MB


class Rows:
    """`progress` is told the share of the folder that each pass has been through."""

    def __init__(
        self, path: str, where: str | None, progress: Callable[[float], None] = lambda done: None
    ) -> None:
        self.folder, self._progress = Folder(store_for(path).canonical(path)), progress
        self._files = self._list()
        if not self._files:
            raise UsageError(f"there are no labels in {path}: give a labelling job's output folder")
        self.check_unchanged()
        distinct: dict[bytes, pa.Schema] = {}  # thousands of files share a few

        def describe(name: str) -> tuple[pa.Schema, int]:
            with opened(self.folder, name) as file:
                schema = file.schema_arrow
                return distinct.setdefault(
                    bytes(schema.serialize()), schema
                ), file.metadata.num_rows

        schemas, counts = zip(*in_parallel(describe, self._files), strict=True)
        self.schema = common_schema(self.folder, dict(zip(self._files, schemas, strict=True)))
        self.total, self._known = sum(counts), known_roles(distinct.values())
        self._condition = None if where is None else Condition(where, self.schema)

    def count(self) -> int:
        return sum(len(numbers) for numbers, _ in self.read([])) if self._condition else self.total

    def read(
        self, columns: Sequence[str], only: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, pa.RecordBatch]]:
        """Rows, with their numbers in the folder. `only` has some of those, in rising order."""
        condition = self._condition if only is None else None
        needed = dict.fromkeys(["id", *columns, *(condition.columns if condition else ())])
        for first, batch in self._batches(list(needed), only):
            rows = np.arange(len(batch))
            if only is not None:
                rows = _between(only, first, first + len(batch)) - first
            elif condition:
                rows = condition.matches(batch)
            if len(rows):
                batch = batch.select(list(columns))
                yield first + rows, batch if len(rows) == len(batch) else batch.take(rows)

    def check_unchanged(self) -> None:
        """Rows are missing while a run commits, so an export must not overlap one."""
        if self.folder.names(JOURNALS) or self._list() != self._files:
            raise UsageError(
                f"a run is changing {self.folder.path}, or was stopped as it did: export once "
                "that run has finished"
            )

    def _list(self) -> list[str]:
        try:
            return sorted(f"{LABELS}/{unit}.parquet" for unit in self.folder.units(LABELS))
        except NotADirectoryError:
            return []

    def _batches(
        self, columns: list[str], only: np.ndarray | None
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        first, schema = 0, pa.schema(map(self.schema.field, columns))
        for name in self._files:
            with opened(self.folder, name) as file:
                # One field may have two names, in files of different ages.
                theirs = file.schema_arrow
                names = dict(zip(roles(theirs, self._known), theirs.names, strict=True))
                own = [names.get(role) for role in roles(schema)]
                present = list(filter(None, own))
                for group in range(file.num_row_groups):
                    stop = first + file.metadata.row_group(group).num_rows
                    if only is None or len(_between(only, first, stop)):
                        for batch in file.iter_batches(_BATCH_ROWS, [group], present, False):
                            yield first, _conformed(batch, own, schema)
                            first += len(batch)
                    first = stop
                    self._progress(first / max(self.total, 1))


def _between(numbers: np.ndarray, first: int, stop: int) -> np.ndarray:
    return numbers[slice(*numbers.searchsorted([first, stop]))]


def _conformed(batch: pa.RecordBatch, names: list[str | None], schema: pa.Schema) -> pa.RecordBatch:
    """A file may be older than a column, or than its widening."""
    columns = [batch[name] if name else pa.nulls(len(batch)) for name in names]
    pairs = zip(columns, schema.types, strict=True)
    columns = [one if one.type == kind else conform_column(one, kind) for one, kind in pairs]
    return pa.record_batch(columns, schema=schema)
