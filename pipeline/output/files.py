"""The Parquet files of a unit: writing one, reading one back, and giving several one schema."""

import contextlib
from collections.abc import Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.values import common_type, conform_column, storable
from pipeline.output.folder import Folder, waiting_name
from pipeline.output.schema import SCORE, Role, known_roles, roles, schema_of
from pipeline.planning.models import prefixed
from pipeline.storage.store import StoreFault

_ROW_GROUP_BYTES = 8 << 20  # a worker holds one in memory, and so does the report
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
        models = {role.model for role in roles(schema) if role.model is not None}
        self._new = folder.store.create(folder / self.name)
        self._writer = pq.ParquetWriter(
            self._new.file,
            schema,
            compression="zstd",
            use_dictionary=[prefixed(model, name) for model in models for name in _REPETITIVE],
            write_statistics=[prefixed(model, name) for model in models for name in _FILTERED_ON],
        )

    def write(self, rows: pa.RecordBatch) -> None:
        """Rows of a narrower schema are widened."""
        if not rows.schema.equals(self.schema, check_metadata=True):
            given = dict(zip(roles(rows.schema, known_roles([self.schema])), rows, strict=True))
            columns = [
                _as_type(given[role], kind) if role in given else pa.nulls(len(rows), kind)
                for role, kind in zip(roles(self.schema), self.schema.types, strict=True)
            ]
            rows = pa.record_batch(columns, schema=self.schema)
        self._held.append(rows)
        self._held_bytes += rows.get_total_buffer_size()
        self.rows += len(rows)
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> int:
        """Returns the file's size."""
        with self._new as file, self._writer:
            self._flush()
            self._writer.close()
            return file.tell()

    def discard(self) -> None:
        # The error that led here is the one to report, and the next commit clears what is left.
        with contextlib.suppress(OSError, ValueError):
            self._writer.close()  # or else its destructor writes to a closed file
        with contextlib.suppress(OSError):
            self._new.abort()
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


def common_schema(
    folder: Folder, schemas: Mapping[str, pa.Schema], named_as: pa.Schema | None = None
) -> pa.Schema:
    """The narrowest that holds every value of the files with these names and schemas.

    A kept field has the name that it has in `named_as`, if it is there.
    """
    distinct = {id(schema): schema for schema in schemas.values()}
    known = known_roles(distinct.values())
    held = {key: dict(zip(roles(one, known), one, strict=True)) for key, one in distinct.items()}
    kinds: dict[Role, pa.DataType] = {}
    for fields in held.values():
        if fields.keys() - kinds.keys():
            kinds = {r: kinds.get(r) or fields[r].type for r in _merged(list(kinds), list(fields))}
        for role, field in fields.items():
            if kinds[role] != field.type:
                kinds[role] = storable(common_type(kinds[role], field.type))
    for name, schema in schemas.items():
        for role, field in held[id(schema)].items():
            is_input = role.model is None or role.name == SCORE
            if is_input and kinds[role] not in (field.type, pa.string()):
                try:
                    for batch in batches_of(folder, name, [field.name]):
                        conform_column(batch[field.name], kinds[role])
                except ValueError:  # floats cannot hold the longest integers
                    kinds[role] = pa.string()
    names = dict(zip(roles(named_as, known), named_as.names, strict=True)) if named_as else {}
    return schema_of(kinds, names)


def _merged(earlier: list[Role], later: list[Role]) -> list[Role]:
    """A model's new column follows the one that it follows in `later`. Kept fields come last."""
    merged, known = list(earlier), set(earlier)
    for index, role in enumerate(later):
        if role not in known:
            is_last = not index or role.model is None
            merged.insert(len(merged) if is_last else merged.index(later[index - 1]) + 1, role)
    return merged


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if column.type == kind else conform_column(column, kind)
