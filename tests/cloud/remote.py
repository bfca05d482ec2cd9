"""Putting a corpus in a store, and reading an output folder from one."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.storage import read_bytes, store_for


def put(path, content):
    with store_for(path).create(path) as file:
        file.write(content)


def put_jsonl(path, rows):
    put(path, "".join(json.dumps(row) + "\n" for row in rows).encode())


def names(folder):
    return sorted(store_for(str(folder)).sizes(str(folder)))


def contents(output):
    """The rows of labels/ and of rejects/, in order, with each source cut to its file's name."""

    def rows(folder):
        files = (pa.BufferReader(read_bytes(f"{folder}/{name}")) for name in names(folder))
        found = [row for file in files for row in pq.read_table(file).to_pylist()]
        found = [{**row, "source": row["source"].rpartition("/")[2]} for row in found]
        return sorted(found, key=lambda row: (row["id"] or "", row["source"]))

    return rows(f"{output}/labels"), rows(f"{output}/rejects")
