"""A condition in SQL. DuckDB only says which rows match, so no value passes through its types."""

import contextlib
from collections.abc import Iterator

import duckdb
import numpy as np
import pyarrow as pa

from han_model.errors import Setting, UsageError

# It is given batches in memory, and needs no file, no host and no extension that is not built in.
_SEALED = {
    "enable_external_access": "false",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "threads": "1",
    "disabled_optimizers": "filter_pushdown",  # or Arrow would compare, by rules of its own
}
_ROW = "han row number"


class Condition:
    def __init__(self, sql: str, schema: pa.Schema) -> None:
        self._connection = duckdb.connect(config=dict(_SEALED))
        self._connection.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
        # A column can only be used by naming it, or by a star or a pattern.
        words = sql.replace('""', '"').lower()
        everything = "*" in words or "columns" in words
        self.columns = [name for name in schema.names if everything or name.lower() in words]
        self._names = schema.names
        with self._as_usage_error():
            self._expression = duckdb.SQLExpression(sql)
        self.matches(pa.RecordBatch.from_pylist([], schema))

    def matches(self, rows: pa.RecordBatch) -> np.ndarray:
        """The positions of the rows for which it is true."""
        table = pa.table({_ROW: np.arange(len(rows))} | {name: rows[name] for name in self.columns})
        with self._as_usage_error():
            found = self._connection.from_arrow(table).filter(self._expression)
            return np.asarray(found.select(f'"{_ROW}"').fetchnumpy()[_ROW])

    @contextlib.contextmanager
    def _as_usage_error(self) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].rstrip("!.")
            if "Referenced column" in cause:
                cause += (
                    f". Text takes 'single quotes', and the columns are {', '.join(self._names)}"
                )
            raise UsageError(Setting("where"), f" cannot be applied: {cause}") from error
