"""One file from batches of rows, in the format and the compression that its name gives."""

import bz2
import codecs
import contextlib
import lzma
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import igzip

from han_model.errors import UsageError
from pipeline.formats.compression import zstd
from pipeline.output.export import sheet, workbook
from pipeline.output.export.as_text import as_json, as_text, joined
from pipeline.storage import is_local, store_for

Batches = Iterable[pa.RecordBatch]

_FORMATS = ("jsonl", "ndjson", "csv", "tsv", "parquet", "xlsx")
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    "": contextlib.nullcontext,
    "gz": lambda file: igzip.GzipFile("", "wb", fileobj=file, mtime=0),
    "zst": lambda file: zstd.ZstdFile(file, "wb"),
    "bz2": lambda file: bz2.BZ2File(file, "wb"),
    "xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115
}
_ROW_GROUP_BYTES = 64 << 20
_ALTERED_BY_EXCEL = r"^(0\d+|\d{12,}|\d+[eE]\d+|\d+\.\d*0|\d{1,4}[-/]\d{1,2})$"


class Target:
    """A file to write. Its name is checked at once, before any work is done for it."""

    def __init__(self, path: str) -> None:
        self.name, self.path = path, store_for(path).canonical(path)
        endings = path.lower().rpartition("/")[2].split(".")[1:]
        self._compression = endings.pop() if endings and endings[-1] in _COMPRESSORS else ""
        self.format = endings[-1] if endings else ""
        if self.format not in _FORMATS or (self._compression and self.format in _FORMATS[-2:]):
            raise UsageError(
                f"the name {path} gives no format to write: end it in .jsonl, .csv or .tsv, "
                "perhaps with .gz, .zst, .bz2 or .xz, or in .parquet or .xlsx"
            )
        self.for_people = self.format in ("csv", "tsv", "xlsx")
        self.notes: list[str] = []
        if os.path.isdir(self.path):
            raise UsageError(f"{path} is a folder: name a file")
        if filled := sheet.filled_rows(self.path):
            raise UsageError(
                f"{path} is a review sheet with corrections in it ({filled:,}): choose another name"
            )

    def write(self, schema: pa.Schema, batches: Batches, choices: Sequence[str] = ()) -> int:
        """The file appears whole or not at all. `choices` are offered for the correct label.

        Returns the number of rows.
        """
        count = 0

        def counted() -> Iterator[pa.RecordBatch]:
            nonlocal count
            for batch in batches:
                count += len(batch)
                yield batch

        with self._created() as stored, _COMPRESSORS[self._compression](stored) as file:
            if self.format == "xlsx":
                self.notes += workbook.write(file, schema, counted(), choices)
            elif self.format == "parquet":
                _write_parquet(file, schema, counted())
            elif self.for_people:
                separator = "," if self.format == "csv" else "\t"
                self.notes += _write_delimited(file, schema, counted(), separator)
            else:
                for batch in counted():
                    _write_lines(file, joined(as_json(batch.to_struct_array()), "\n"))
        return count

    def write_sheet(self, rows: pa.Table, choices: Sequence[str]) -> int:
        """A sheet that will be read again."""
        if self.format not in ("csv", "tsv"):
            for name in ("id", "text"):
                index = rows.schema.get_field_index(name)
                rows = rows.set_column(index, name, sheet.shield(rows[name].combine_chunks()))
        return self.write(rows.schema, rows.to_batches(), choices)

    @contextlib.contextmanager
    def _created(self) -> Iterator[BinaryIO]:
        store, (folder, _, _) = store_for(self.path), self.path.rpartition("/")
        if not is_local(self.path):  # an object is sent only once it is whole
            with store.create(self.path) as file:
                yield file
            return
        partial = f"{folder}/.han-{secrets.token_hex(6)}.partial"
        try:
            with store.create(partial) as file:
                yield file
            store.move(partial, self.path)
        finally:
            with contextlib.suppress(OSError):  # the error that led here is the one to report
                store.delete(partial)


def _write_lines(file: BinaryIO, lines: pa.Array) -> None:
    file.write(b"".join(lines.cast(pa.binary()).to_pylist()))


def _write_parquet(file: BinaryIO, schema: pa.Schema, batches: Batches) -> None:
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        held, size = [], 0
        for batch in batches:
            held.append(batch)
            if (size := size + batch.get_total_buffer_size()) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.Table.from_batches(held))


def _write_delimited(
    file: BinaryIO, schema: pa.Schema, batches: Batches, separator: str
) -> list[str]:
    """Returns notes for the user."""

    def write(columns: Iterable[pa.Array]) -> None:
        cells = (sheet.escape(as_text(column)).fill_null("") for column in columns)
        doubled = (pc.replace_substring(cell, '"', '""') for cell in cells)
        # Quoted, a text's semicolon starts no new cell where Excel takes that for the separator.
        _write_lines(
            file, joined('"', pc.binary_join_element_wise(*doubled, f'"{separator}"'), '"\r\n')
        )

    file.write(codecs.BOM_UTF8)  # without it, Excel garbles accents
    write(pa.array([name]) for name in schema.names)
    fragile: list[str] = []
    for batch in batches:
        write(batch.columns)
        if not fragile:
            ids = batch["id"]
            fragile = ids.filter(pc.match_substring_regex(ids, _ALTERED_BY_EXCEL))[:1].to_pylist()
    return [
        f"Excel would alter ids such as {id} on opening this: for Excel, write .xlsx"
        for id in fragile
    ]
