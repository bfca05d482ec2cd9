"""The Parquet files of a unit: writing one, reading one back, and giving several one schema."""

import contextlib
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.values import common_type, conform_column, storable
from pipeline.output.folder import Folder, waiting_name
from pipeline.storage.store import StoreFault

_ROW_GROUP_BYTES = 16 << 20  # a worker holds one in memory, and so does the report
_BATCH_ROWS = 2048  # a few megabytes of the usual rows
_REPETITIVE = ["source", "model", "label", "reason", "scores.list.element.label"]
_FILTERED_ON = ["id", "source", "label", "confidence", "score"]


class UnreadableOutput(OSError):
    """One of the folder's own files is damaged."""


class WaitingParquet:
    """A Parquet file that readers cannot see until a commit moves it into place."""

    def __init__(self, folder: Folder, run_id: str, schema: pa.Schema) -> None:
        self.name, self.schema, self.rows = waiting_name(run_id, "rows"), schema, 0
        self._folder, self._held, self._held_bytes = folder, list[pa.RecordBatch](), 0
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(folder.store.create(folder / self.name))
            self._writer = pq.ParquetWriter(
                self._file,
                schema,
                compression="zstd",
                use_dictionary=_REPETITIVE,
                write_statistics=_FILTERED_ON,
            )
            stack.enter_context(self._writer)
            self._open = stack.pop_all()

    def write(self, rows: pa.RecordBatch) -> None:
        """Rows of a narrower schema are widened."""
        if rows.schema != self.schema:
            absent, names = pa.nulls(len(rows)), rows.schema.names
            columns = [
                conform_column(rows[f.name] if f.name in names else absent, f.type)
                for f in self.schema
            ]
            rows = pa.record_batch(columns, schema=self.schema)
        self._held.append(rows)
        self._held_bytes += rows.get_total_buffer_size()
        self.rows += len(rows)
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> int:
        """Returns the file's size."""
        with self._open:
            self._flush()
            self._writer.close()
            return self._file.tell()

    def discard(self) -> None:
        # The error that led here is the one to report, and the next commit clears what is left.
        with contextlib.suppress(OSError, ValueError):
            self._open.__exit__(
                InterruptedError, InterruptedError(), None
            )  # so nothing is uploaded
        with contextlib.suppress(OSError):
            self._folder.store.delete(self._folder / self.name)

    def _flush(self) -> None:
        if self._held:
            self._writer.write_table(pa.Table.from_batches(self._held))
        self._held, self._held_bytes = [], 0


@contextlib.contextmanager
def naming_damage(path: str) -> Iterator[None]:
    """Arrow's errors do not say which file they are about."""
    try:
        yield
    except (StoreFault, PermissionError, FileNotFoundError):
        raise
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise UnreadableOutput(f"cannot read {path} ({cause})") from error


@contextlib.contextmanager
def opened(folder: Folder, name: str) -> Iterator[pq.ParquetFile]:
    with naming_damage(folder / name), folder.store.open(folder / name) as file:
        yield pq.ParquetFile(file, pre_buffer=False)


def batches_of(
    folder: Folder, name: str, columns: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    with opened(folder, name) as file:
        yield from file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)


def common_schema(folder: Folder, schemas: Mapping[str, pa.Schema]) -> pa.Schema:
    """The narrowest that holds every value of the files with these names and schemas."""
    kinds: dict[str, pa.DataType] = {}
    for schema in {id(schema): schema for schema in schemas.values()}.values():
        for field in schema:
            known = kinds.setdefault(field.name, field.type)
            kinds[field.name] = (
                known if known == field.type else storable(common_type(known, field.type))
            )
    for name, schema in schemas.items():
        for field in schema if schema != pa.schema(kinds) else ():
            if kinds[field.name] not in (field.type, pa.string()):
                try:
                    for batch in batches_of(folder, name, [field.name]):
                        conform_column(batch[field.name], kinds[field.name])
                except ValueError:  # floats cannot hold the longest integers
                    kinds[field.name] = pa.string()
    return pa.schema(kinds)
