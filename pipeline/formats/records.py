"""What all formats share once fields are found: ids, joining, limits, rejects and batches."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.text.columns import BATCH_CHARACTERS
from pipeline.formats.cells import Faults, fitted, ids_of, join_texts, text_column, without_nans
from pipeline.formats.extents import Extent
from pipeline.formats.fields import Path, assign, match
from pipeline.formats.options import ReadOptions, known_layout
from pipeline.formats.rejects import BAD_BYTES, RAW_CHARACTERS, REJECT_SCHEMA, Reason
from pipeline.formats.values import (
    Column,
    common_columns,
    printable,
    storable,
    type_of,
    widen_column,
)

DOCUMENT_SCHEMA = pa.schema(
    [pa.field(name, pa.string(), nullable=False) for name in ["id", "source", "text"]]
)
# Under the size of two blocks, so that two of mostly text go out without a third.
BATCH_BYTES = 3 * BATCH_CHARACTERS // 4
# What a row costs beyond its text, so that empty files and tiny records also fill a batch.
_ROW_BYTES = 100

TELLING_MISCODED = 2  # one such record may be an accident


class Records(NamedTuple):
    documents: pa.RecordBatch  # id, source, text
    kept: dict[str, pa.Array]  # as long as `documents`
    rejects: pa.RecordBatch
    damaged: dict[str, str]  # source -> detail, for files that were not read to their end
    progress: float  # the stored bytes that this batch accounts for
    positions: pa.Array  # of the documents, in case one is rejected later
    extents: dict[str, Extent]  # by source: how far each of these files has been read by now
    # By source, the rejects whose bytes look like another encoding, rather than like damage.
    miscoded: Mapping[str, int] = {}
    ends_lap: bool = False  # then the next batch is of the same stripe's next piece


class Collector:
    """Takes the records of any number of files from their parsers, and makes batches of them.

    A record comes as the values of `names`: its id, its texts and its kept fields. The
    types in `kept` widen as values require, unless the options fix them.
    """

    def __init__(self, options: ReadOptions, kept: pa.Schema) -> None:
        self.options = options
        self.kept = kept
        self.names = options.names(kept.names)
        self.source = ""  # of the records that come next
        self.from_path: Mapping[str, Any] = {}  # their fields that the file's path gives
        self._fixed = options.kept_types()
        self._defaults: dict[int, Any] = {}  # the path's values, by their places among `names`
        self._rows: list[tuple[Any, ...]] = []
        self._row_bytes = 0
        self._start_batch()

    def select(
        self, columns: Mapping[str, pa.DataType], locate: Callable[[str], Path | None]
    ) -> list[Path | None]:
        """Where each of `names` is in a file that has these columns. Call it before adding records.

        `locate` finds the fields that the call names. Where all are kept, `names` may grow.
        """
        first_kept, keys = 1 + len(self.options.text_fields), {}
        if self.options.keep_all:
            keys = assign(columns, (name for name in self.kept.names if name not in self._fixed))
            outer = assign(self.from_path, [*self.kept.names, *keys])
            self._keep(
                {name: columns[key] for name, key in keys.items()}
                | {n: type_of([self.from_path[key]]) for n, key in outer.items() if n not in keys}
            )
        paths: list[Path | None] = []
        self._defaults = {}
        for slot, name in enumerate(self.names):
            if slot < first_kept or name in self._fixed:
                paths.append(locate(name))
            else:
                paths.append((keys[name],) if name in keys else None)
            is_asked = slot >= first_kept or (slot == 0 and self.options.id_field)
            if self.from_path and is_asked and (key := match(name, self.from_path)):
                self._defaults[slot] = self.from_path[key]
        return paths

    def add_row(self, position: int, raw: bytes, values: Iterable[Any]) -> None:
        """Rows wait to be checked as columns, together with those of other small files."""
        if self._defaults:
            values = [self._defaults.get(n) if one is None else one for n, one in enumerate(values)]
        self._rows.append((self.source, position, raw, *values))
        self._row_bytes += len(raw) + _ROW_BYTES

    def add_columns(
        self, positions: np.ndarray, raw: Callable[[int], bytes], columns: Sequence[Column]
    ) -> None:
        self._settle_rows()
        sources = pa.repeat(pa.scalar(self.source, pa.string()), len(positions))
        columns = list(columns)
        for slot, value in self._defaults.items():
            if isinstance(own := columns[slot], pa.Array) and not own.null_count:
                continue
            if isinstance(own, pa.Array) and own.null_count == len(own):
                columns[slot] = pa.repeat(widen_column([value], pa.null())[0], len(own))
            else:
                values = own.to_pylist() if isinstance(own, pa.Array) else own
                columns[slot] = [value if one is None else one for one in values]
        self._settle(sources, positions, raw, columns)

    def reject(self, position: int, reason: Reason, detail: str, raw: bytes) -> None:
        """Reject a record that could not be parsed, and so has no id."""
        self._reject(self.source, position, None, reason, detail, raw)

    def reject_overlong(self, position: int, raw: bytes) -> None:
        detail = f"the record is over {self.options.max_record_bytes} bytes"
        self.reject(position, Reason.TOO_LARGE, f"{detail}; see max_document_bytes", raw)

    def full(self) -> bool:
        if self._bytes + self._row_bytes >= BATCH_BYTES:
            self._settle_rows()
        return self._bytes >= BATCH_BYTES

    def empty(self) -> bool:
        return not (
            self._rows
            or self._columns
            or self._rejects
            or self.damaged
            or self.progress
            or self.extents
        )

    def take(self) -> Records:
        self._settle_rows()
        # Concatenating also copies, so a batch keeps no parser's buffer alive.
        kinds = [*DOCUMENT_SCHEMA.types, pa.int64(), *self.kept.types]
        arrays = [
            pa.concat_arrays(
                common_columns([one[index] for one in self._columns] or [pa.nulls(0, kind)], kind)
            )
            for index, kind in enumerate(kinds)
        ]
        rejects = [[reject[index] for reject in self._rejects] for index in range(6)]
        records = Records(
            pa.record_batch(arrays[:3], schema=DOCUMENT_SCHEMA),
            dict(zip(self.kept.names, arrays[4:], strict=True)),
            pa.record_batch(rejects, schema=REJECT_SCHEMA),
            self.damaged,
            self.progress,
            arrays[3],
            self.extents,
            self._miscoded(arrays[1], arrays[2]),
        )
        self._start_batch()
        return records

    def _keep(self, columns: Mapping[str, pa.DataType]) -> None:
        known = set(self.kept.names)
        if new := [(name, kind) for name, kind in columns.items() if name not in known]:
            self._settle_rows()
            new = [(name, kind if kind == pa.null() else storable(kind)) for name, kind in new]
            self.kept = pa.schema([*self.kept, *new])
            self.names = self.options.names(self.kept.names)
            for arrays in self._columns:
                arrays += [pa.nulls(len(arrays[0]))] * len(new)

    def _miscoded(self, sources: pa.Array, texts: pa.Array) -> dict[str, int]:
        """In the wrong encoding, few of the texts that are more than ASCII decode."""
        if not self._undecoded:
            return {}
        decoded = Counter(sources.filter(pc.invert(pc.string_is_ascii(texts))).to_pylist())
        return {name: bad for name, bad in self._undecoded.items() if bad > decoded[name]}

    def _start_batch(self) -> None:
        self._undecoded = Counter[str]()
        self.damaged: dict[str, str] = {}
        self.progress = 0.0
        self.extents: dict[str, Extent] = {}
        self._columns: list[list[pa.Array]] = []
        self._rejects: list[tuple[Any, ...]] = []
        self._bytes = 0

    def _reject(
        self, source: str, position: int, id: str | None, reason: Reason, detail: str, raw: bytes
    ) -> None:
        shown = raw[: 4 * RAW_CHARACTERS].decode(errors="backslashreplace").rstrip("\r\n")
        shown = shown[:RAW_CHARACTERS]
        self._rejects.append((source, position, id, reason.value, printable(detail), shown))
        self._bytes += len(shown) + _ROW_BYTES
        if detail == BAD_BYTES and known_layout(source, self.options).format != "parquet":
            self._undecoded[source] += 1

    def _settle_rows(self) -> None:
        if self._rows:
            sources, positions, raws, *columns = zip(*self._rows, strict=True)
            self._rows, self._row_bytes = [], 0
            sources = pa.array(sources, pa.string())
            self._settle(sources, np.array(positions), raws.__getitem__, columns)

    def _settle(
        self,
        sources: pa.Array,
        positions: np.ndarray,
        raw: Callable[[int], bytes],
        columns: Sequence[Column],
    ) -> None:
        faults: Faults = {}
        first_kept = 1 + len(self.options.text_fields)
        texts = [
            text_column(name, column, faults)
            for name, column in zip(self.options.text_fields, columns[1:], strict=False)
        ]
        text = join_texts(texts)
        sizes = pc.binary_length(text).fill_null(0).to_numpy()
        limit = self.options.max_document_bytes
        for row in np.flatnonzero(sizes == 0).tolist():
            names = " and ".join(map(repr, self.options.text_fields))
            faults.setdefault(row, (Reason.EMPTY_TEXT, f"{names}: missing, null or blank"))
        for row in np.flatnonzero(sizes > limit).tolist():
            detail = f"the text is over {limit} bytes; see max_document_bytes"
            faults.setdefault(row, (Reason.TOO_LARGE, detail))
        written = fitted(self.names[0], without_nans(columns[0]), pa.string(), faults)
        ids, values = ids_of(written, sources, positions), columns[first_kept:]
        if self.options.as_labels:
            values = list(map(without_nans, values))
        kept = [
            fitted(field.name, column, field.type, faults)
            if self._fixed.get(field.name)
            else widen_column(column, field.type)
            for field, column in zip(self.kept, values, strict=True)
        ]
        self.kept = pa.schema(zip(self.kept.names, (one.type for one in kept), strict=True))
        arrays = [ids, sources, text, pa.array(positions, pa.int64()), *kept]
        if faults:
            for row, (reason, detail) in sorted(faults.items()):
                source, id = sources[row].as_py(), ids[row].as_py()
                self._reject(source, int(positions[row]), id, reason, detail, raw(row))
            good = np.ones(len(positions), bool)
            good[list(faults)] = False
            arrays = [array.filter(good) for array in arrays]
        self._columns.append(arrays)
        self._bytes += sum(array.nbytes for array in arrays)


def reject_wordless(records: Records, wordless: np.ndarray) -> Records:
    """Move the documents that a mask marks to the rejects; only the segmenter can tell which."""
    moved = records.documents.filter(wordless)
    columns = [
        moved["source"],
        records.positions.filter(wordless),
        moved["id"],
        [Reason.EMPTY_TEXT.value] * len(moved),
        ["the text has no words"] * len(moved),
        pc.utf8_slice_codeunits(moved["text"], 0, RAW_CHARACTERS),
    ]
    pairs = zip(records.rejects, pa.record_batch(columns, schema=REJECT_SCHEMA), strict=True)
    return records._replace(
        documents=records.documents.filter(~wordless),
        kept={name: column.filter(~wordless) for name, column in records.kept.items()},
        rejects=pa.record_batch(list(map(pa.concat_arrays, pairs)), schema=REJECT_SCHEMA),
        positions=records.positions.filter(~wordless),
    )
