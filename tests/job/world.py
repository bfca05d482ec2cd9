"""A corpus that changes at random, and an oracle for the rows that its output must then hold.

The oracle knows nothing of hashes or paths: it follows each file as an object.
"""

import gzip
import itertools
import json
import os
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import document


@dataclass(eq=False)
class File:
    number: int
    format: str
    name: str
    records: list = field(default_factory=list)
    half_written: bool = False  # the last record is
    state: str = "fine"  # or empty, corrupt, gone
    # A file that has both moved and lost its labelled content is a new one to any observer.
    moved: bool = False
    rewritten: bool = False
    rows: set = field(default_factory=set)  # in the output at the last commit
    seen: list = field(default_factory=list)  # its rows as each killed run since has seen them
    unread: int = 0  # the most records that the next run may need to read

    def lines(self):
        if self.format == "csv":
            lines = [
                "id,stars,text\n",
                *("{id},{stars},{text}\n".format(**r) for r in self.records),
            ]
        else:
            lines = [json.dumps(record) + "\n" for record in self.records]
        return [*lines[:-1], lines[-1][:-12]] if self.half_written else lines

    def wanted(self):
        """As (id, text). Half a JSON object is a reject, and half a CSV row is a shorter text."""
        rows = [(record["id"], record["text"]) for record in self.records]
        if self.half_written:
            id, text = rows.pop()
            rows += [(id, text[:-11])] if self.format == "csv" else []
        return {(id, text) for id, text in rows if text}


class World:
    def __init__(self, folder, rng):
        self.folder, self.rng, self.files = folder, rng, []
        self._counter, self._vacated = itertools.count(1), []
        folder.mkdir()

    def change(self):
        present = [file for file in self.files if file.state != "gone"]
        if not present or self.rng.random() < 0.15:
            return self.add()
        changes = "append append append edit touch move move compress empty corrupt delete"
        name, file = self.rng.choice(changes.split()), self.rng.choice(self.files)
        if name in ("edit", "empty", "corrupt") and file.moved:
            return None
        if name in ("move", "compress") and (file.rewritten or file.state != "fine"):
            return None
        if name in ("append", "touch") and file.state != "fine":
            return None
        getattr(self, name)(file)
        return name, file.number, file.name

    def add(self):
        format = self.rng.choice(["jsonl", "jsonl", "csv", "parquet"])
        file = File(len(self.files), format, self._free_name(format))
        self.files.append(file)
        self._grow(file, self.rng.choice([14, 14, 30, 90]))
        return "add", file.number, file.name

    def append(self, file):
        file.unread += file.half_written
        self._grow(file, self.rng.choice([1, 3, 50]))

    def edit(self, file):
        file.records = [{**record} for record in file.records[: self.rng.randint(14, 40)]]
        file.records[self.rng.randrange(5)]["text"] = f"Edit {next(self._counter)}. Dull."
        file.rewritten, file.unread = True, len(file.records)
        self._grow(file, 1)

    def touch(self, file):
        self._write(file)

    def move(self, file):
        name = self._free_name(file.format) + ".gz" * file.name.endswith(".gz")
        os.rename(self.folder / file.name, self.folder / name)
        self._vacated.append(file.name)
        file.name, file.moved = name, True

    def compress(self, file):
        if file.format != "parquet" and not file.name.endswith(".gz"):
            (self.folder / file.name).unlink()
            file.name, file.moved = file.name + ".gz", True
            self._write(file)

    def empty(self, file):
        file.state, file.rewritten = "empty", True
        self._write(file, b"")

    def corrupt(self, file):
        file.state, file.rewritten = "corrupt", True
        self._write(file, b"<html>\n<p>Bad gateway\n")

    def delete(self, file):
        (self.folder / file.name).unlink(missing_ok=True)
        file.state = "gone"

    def _free_name(self, format):
        """Sometimes one that another file has left, as when logs are rotated."""
        taken = {file.name.removesuffix(".gz") for file in self.files}
        left = [name for name in self._vacated if name.endswith(format) and name not in taken]
        left = [name for name in left if not any(f.moved and f.state == "gone" for f in self.files)]
        return left[-1] if left and self.rng.random() < 0.5 else f"{next(self._counter)}.{format}"

    def _grow(self, file, count):
        rng = self.rng
        stars = rng.choice([4, 4, 4, 4.5]) if file.format != "parquet" else 4
        for number in range(count):
            text = "" if number % 20 == 7 else document(rng, "good")
            file.records.append(
                {"id": f"{file.number}-{next(self._counter)}", "stars": stars, "text": text}
            )
        file.half_written = file.format != "parquet" and bool(text) and rng.random() < 0.3
        file.state, file.unread = "fine", file.unread + count
        self._write(file)

    def _write(self, file, content=None):
        path = self.folder / file.name
        if content is not None:
            path.write_bytes(content)
        elif file.format == "parquet":
            rows = self.rng.choice([7, 1000])
            pq.write_table(pa.Table.from_pylist(file.records), path, row_group_size=rows)
        else:
            content = "".join(file.lines()).encode()
            path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
        os.utime(path, (now := 10**9 + next(self._counter), now))

    def note_killed_run(self, prune=False, overwrite=False, **_):
        for file in self.files:
            if file.state == "fine":
                file.seen.append(file.wanted())
            if _is_removed(file, prune, overwrite):
                file.seen.append(set())

    def check_finished_run(self, rows, prune=False, overwrite=False, **_):
        """`rows` are those of labels/."""
        for file in self.files:
            found = {
                (row["id"], row["text"]) for row in rows if row["id"].startswith(f"{file.number}-")
            }
            if file.state == "fine":
                assert found == file.wanted(), file.name
                file.moved = file.rewritten = False
                file.unread = 0
            elif _is_removed(file, prune, overwrite) and not (overwrite and file.seen):
                assert found == set(), file.name
            else:
                # A killed run's work may have been kept, but part of it only if no row had to go.
                states = [file.rows, *file.seen, *[set()] * _is_removed(file, prune, overwrite)]
                assert found in states or any(a <= found <= b for a in states for b in file.seen), (
                    file.name
                )
            file.rows, file.seen = found, []


def _is_removed(file, prune, overwrite):
    return (file.state == "gone" and (prune or overwrite)) or (file.state == "empty" and prune)
