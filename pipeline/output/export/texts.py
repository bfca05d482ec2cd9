"""Each row's text: from its kept fields, or else from the input file that it was read from."""

import dataclasses
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import read_pieces
from pipeline.formats.records import _join, _without_blanks
from pipeline.formats.values import printable
from pipeline.output.export.rows import Rows
from pipeline.output.inventory import load_ledger
from pipeline.output.schema import columns_of
from pipeline.planning.entries import from_table
from pipeline.planning.ledger import options_of
from pipeline.storage import open_file, state_of
from pipeline.storage.store import Present


class Texts:
    """Call `fetch` for the rows that are wanted, and then `of` for each batch of them."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.ledger = rows, load_ledger(rows.folder, or_start_again=True)
        models, kept = columns_of(rows.schema)
        columns = [kept.get(name, "") for name in options_of(self.ledger.labelling).text_fields]
        strings = {field.name for field in rows.schema if field.type == pa.string()}
        self.kept = columns if strings.issuperset(columns) else []
        self._quotes = [one["top_sentences"] for one in models.values() if "top_sentences" in one]
        self.columns = ["id", "source", *self.kept, *self._quotes[:1]]  # that `of` needs
        self.missing = 0
        self._index = sqlite3.connect("")  # a temporary file, so that memory stays flat
        self._index.executescript(
            "CREATE TABLE wanted (source, id, PRIMARY KEY (source, id)) WITHOUT ROWID;"
            "CREATE TABLE found (source, id, text); CREATE INDEX by_key ON found (source, id);"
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
            "INSERT INTO found SELECT source, id, ? FROM wanted WHERE source = ? AND id = ?",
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
        return _join([_without_blanks(batch[name]) for name in self.kept])

    def _look_up(self, key: tuple[str, str], batch: pa.RecordBatch, row: int) -> str | None:
        query = "SELECT text FROM found WHERE source = ? AND id = ?"
        texts: set[str] = {text for (text,) in self._index.execute(query, key)}
        if len(texts) > 1 and self._quotes:  # a file may use an id twice
            for quote in batch[self._quotes[0]][row].as_py() or ():
                texts = {
                    one for one in texts if one[quote["start"] : quote["end"]] == quote["text"]
                }
        return texts.pop() if len(texts) == 1 else None

    def _documents(self, sources: set[str]) -> Iterator[tuple[Any, str, str]]:
        """The text, source and id of each document, in files that are still as they were read."""
        done = set()
        for entry in from_table(self.ledger.entries):
            path, name = os.fsdecode(entry.source), os.fsdecode(entry.labelled_as or entry.source)
            if printable(name) not in sources or (path, name, entry.version) in done:
                continue
            done.add((path, name, entry.version))
            if not isinstance(state := state_of(path), Present) or state.version != entry.version:
                continue
            options = options_of(self.ledger.outputs[entry.unit].labelling)
            options = dataclasses.replace(options, keep=(), keep_all=False)
            whole = entry.piece()._replace(part=0, parts=1, offset=0)
            now, then = f"{printable(path)}:", f"{printable(name)}:"
            for records in read_pieces([whole], open_file, options, pa.schema([])):
                texts, ids = (records.documents[one].to_pylist() for one in ("text", "id"))
                for text, id in zip(texts, ids, strict=True):
                    # A moved file's rows keep its old path, in default ids too.
                    yield text, then[:-1], then + id[len(now) :] if id.startswith(now) else id
