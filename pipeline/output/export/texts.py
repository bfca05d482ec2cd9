"""Each row's text: from its kept fields, or else from the input file that it was read from."""

import dataclasses
import itertools
import os
import sqlite3
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import Piece, read_pieces
from pipeline.formats.cells import join_texts
from pipeline.formats.values import printable
from pipeline.output.export.rows import Rows
from pipeline.output.inventory import load_ledger
from pipeline.output.schema import columns_of
from pipeline.planning.entries import from_table
from pipeline.planning.ledger import LIMIT, Labelling, options_of
from pipeline.storage import open_file, state_of
from pipeline.storage.store import Present

_QUOTING = ("top_sentences", "top_words")


class Texts:
    """Call `fetch` for the rows that are wanted, and then `of` for each batch of them."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.ledger = rows, load_ledger(rows.folder, or_start_again=True)
        models, kept = columns_of(rows.schema)
        columns = [kept.get(name, "") for name in options_of(self.ledger.labelling).text_fields]
        strings = {field.name for field in rows.schema if field.type == pa.string()}
        self.kept = columns if strings.issuperset(columns) else []
        self._quotes = [one[name] for one in models.values() for name in _QUOTING if name in one]
        self.columns = ["id", "source", *self.kept, *self._quotes]  # that `of` needs
        self.missing = 0
        self._index = sqlite3.connect("")  # a temporary file, so that memory stays flat
        self._index.executescript(
            "CREATE TABLE wanted (source, id, PRIMARY KEY (source, id)) WITHOUT ROWID;"
            "CREATE TABLE found (source, id, text, unchanged);"
            "CREATE INDEX by_key ON found (source, id);"
        )

    def fetch(self, only: np.ndarray | None = None) -> None:
        outputs = self.ledger.outputs.values()
        if self.kept and all(one.labelling == self.ledger.labelling for one in outputs):
            return
        for _, batch in self._rows.read(["id", "source", *self.kept], only):
            lacking = batch.filter(self._kept_text(batch).is_null())
            keys = zip(lacking["source"].to_pylist(), lacking["id"].to_pylist(), strict=True)
            self._index.executemany("INSERT OR IGNORE INTO wanted VALUES (?, ?)", keys)
        sources = "SELECT DISTINCT source FROM wanted"
        self._index.executemany(
            "INSERT INTO found SELECT source, id, ?, ? FROM wanted WHERE source = ? AND id = ?",
            self._documents({name for (name,) in self._index.execute(sources)}),
        )

    def of(self, batch: pa.RecordBatch) -> pa.Array:
        """Null where the input has gone or changed. Those are counted in `missing`."""
        texts = self._kept_text(batch)
        if texts.null_count:
            lacking = batch.filter(texts.is_null())
            keys = zip(lacking["source"].to_pylist(), lacking["id"].to_pylist(), strict=True)
            found = [self._look_up(key, lacking, row) for row, key in enumerate(keys)]
            texts = pc.replace_with_mask(texts, texts.is_null(), pa.array(found, pa.string()))
        self.missing += texts.null_count
        return texts

    def _kept_text(self, batch: pa.RecordBatch) -> pa.Array:
        if not self.kept:
            return pa.nulls(len(batch), pa.string())
        return join_texts([batch[name] for name in self.kept])

    def _look_up(self, key: tuple[str, str], batch: pa.RecordBatch, row: int) -> str | None:
        query = "SELECT text, unchanged FROM found WHERE source = ? AND id = ?"
        found: dict[str, bool] = dict(self._index.execute(query, key))
        # Where a file has changed, or uses an id twice, a text must hold the row's own quotes.
        if len(found) > 1 or not all(found.values()):
            quotes = [quote for name in self._quotes for quote in batch[name][row].as_py() or ()]
            found = {
                text: True
                for text in found
                if quotes and all(text[one["start"] : one["end"]] == one["text"] for one in quotes)
            }
        return next(iter(found)) if len(found) == 1 else None

    def _documents(self, sources: set[str]) -> Iterator[tuple[str, bool, str, str]]:
        """Each one's text, whether its file is as it was read, and its rows' source and id."""
        for (source, path), (labelling, version) in self._files(sources).items():
            if not isinstance(state := state_of(path), Present):
                continue
            options = dataclasses.replace(options_of(labelling), keep=(), keep_all=False)
            piece = Piece(path, state.size, gzip_encoded=state.gzip_encoded)
            documents = (
                document
                for records in read_pieces([piece], open_file, options, pa.schema([]))
                for document in zip(
                    *(records.documents[n].to_pylist() for n in ("id", "text")), strict=True
                )
            )
            default = f"{printable(path)}:"  # a moved file's rows keep its old path, in ids too
            for id, text in itertools.islice(documents, labelling.get(LIMIT)):
                id = f"{source}:{id[len(default) :]}" if id.startswith(default) else id
                yield text, state.version == version, source, id

    def _files(self, sources: set[str]) -> dict[tuple[str, str], tuple[Labelling, str | None]]:
        """By source and present path: how each was read, and its version then."""
        files = {}
        for entry in from_table(self.ledger.entries):
            if (source := printable(os.fsdecode(entry.labelled_as or entry.source))) in sources:
                labelling = self.ledger.outputs[entry.unit].labelling
                files[source, os.fsdecode(entry.source)] = labelling, entry.version
        # A trial's rows have no entries.
        others = sources - {source for source, _ in files} if LIMIT in self.ledger.labelling else ()
        return files | {(source, source): (self.ledger.labelling, None) for source in others}
