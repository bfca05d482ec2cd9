"""What a transformer has said of each text, kept on disk so that no text is read twice."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

_WAIT_SECONDS = 60  # for another training that is writing
OUTPUT_TYPE = np.float16  # half the disk, and finer than the transformer's own arithmetic


class Cache:
    """One SQLite file a transformer, from a text's hash to its output. It holds no text."""

    def __init__(self, file: Path) -> None:
        self._file = file
        with self._open() as database:
            database.execute("CREATE TABLE IF NOT EXISTS outputs (key BLOB PRIMARY KEY, output)")

    def get(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The outputs of those texts that have one."""
        with self._open() as database:
            query = "SELECT output FROM outputs WHERE key = ?"
            rows = ((text, database.execute(query, [_key(text)]).fetchone()) for text in texts)
            return {text: np.frombuffer(row[0], OUTPUT_TYPE) for text, row in rows if row}

    def put(self, texts: Sequence[str], outputs: np.ndarray) -> None:
        rows = zip(map(_key, texts), map(bytes, outputs.astype(OUTPUT_TYPE)), strict=True)
        with self._open() as database:
            database.executemany("INSERT OR IGNORE INTO outputs VALUES (?, ?)", rows)

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._file, _WAIT_SECONDS)) as database, database:
            yield database


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
