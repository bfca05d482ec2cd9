"""Which pieces of which files each output file holds.

The ledger is written before the work that it describes. A unit is done when its file is in
`labels/`, so nothing has to be recorded afterwards.
"""

import base64
import json
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from han_model.errors import UsageError
from pipeline.planning.tables import CHUNK_ROWS, where, with_column
from pipeline.planning.units import PIECES_SCHEMA

FORMAT_VERSION = 1
# A stale row's file has changed, so the unit's output must lose that file's rows.
LEDGER_SCHEMA = pa.schema([*PIECES_SCHEMA, ("unit", pa.string()), ("stale", pa.bool_())])


@dataclass(frozen=True)
class Ledger:
    run_id: str
    settings: dict[str, Any]
    kept: pa.Schema
    rows: pa.Table

    def planned(self) -> pa.Table:
        """The rows of the units that the ledger's own run is to make."""
        return where(self.rows, pc.starts_with(self.rows["unit"], self.run_id))

    def stale(self) -> pa.Table:
        return where(self.rows, self.rows["stale"])

    def to_bytes(self) -> bytes:
        kept = base64.b64encode(self.kept.serialize()).decode()
        about = {"run_id": self.run_id, "settings": self.settings, "kept": kept}
        metadata = {"han": json.dumps({"format_version": FORMAT_VERSION, **about})}
        rows, sink = self.rows.replace_schema_metadata(metadata), pa.BufferOutputStream()
        pq.write_table(rows, sink, CHUNK_ROWS, compression="zstd", use_dictionary=["unit"])
        return bytes(sink.getvalue())

    @classmethod
    def from_bytes(cls, content: bytes) -> "Ledger":
        file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False)
        about = json.loads(file.schema_arrow.metadata[b"han"])
        if about["format_version"] != FORMAT_VERSION:
            raise UsageError(
                f"the output folder has format {about['format_version']} and this release reads "
                f"format {FORMAT_VERSION}: upgrade han-pipeline"
            )
        batches = file.iter_batches(CHUNK_ROWS, use_threads=False)
        rows = pa.Table.from_batches(batches, file.schema_arrow).replace_schema_metadata()
        if "gzip_encoded" not in rows.column_names:  # it was once a prefix of the version
            rows = rows.add_column(3, "gzip_encoded", pc.starts_with(rows["version"], "gzip:"))
            rows = with_column(rows, "version", pc.replace_substring(rows["version"], "gzip:", ""))
        kept = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(about["kept"])))
        return cls(about["run_id"], about["settings"], kept, rows)


EMPTY_LEDGER = Ledger("", {}, pa.schema([]), LEDGER_SCHEMA.empty_table())
