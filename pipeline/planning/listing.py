"""From the input paths to a table of files."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from han_model.errors import UsageError
from pipeline.formats import Piece, ReadOptions, Records, check_input, layout, read_pieces
from pipeline.formats.options import known_layout
from pipeline.formats.reader import FILES_CHECKED
from pipeline.formats.records import Collector
from pipeline.formats.values import printable
from pipeline.planning.entries import FILES_SCHEMA, from_table
from pipeline.planning.tables import first_index, from_parquet, to_parquet, where
from pipeline.storage import in_parallel, open_file, state_of, store_for
from pipeline.storage.store import File, Gone, Present, StoreOutage, StoreRefusal, Unknown

_FILES_TRIED = 20 * FILES_CHECKED  # if none of so many can be read, the fault is the call's
# So few files become Python objects at once that the garbage collector never has to look at them.
_FILES_AT_ONCE = 1000

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Listing:
    """The state of each file: present in `files`, known to be `gone`, or else unknown."""

    files: pa.Table = field(default_factory=FILES_SCHEMA.empty_table)  # each file once
    passed_over: list[str] = field(default_factory=list)  # files of no known format
    unreadable: dict[str, str] = field(default_factory=dict)  # files and folders, with the reason
    unmatched: list[str] = field(default_factory=list)  # the inputs that gave no file
    gone: frozenset[bytes] = frozenset()  # only those that `find_gone` was asked about

    def check(
        self, options: ReadOptions, kept_by: str = "keep", known: Mapping[str, pa.DataType] = {}
    ) -> pa.Schema:
        """Try the call on the heads of a few files. Returns the schema of the kept fields."""
        if self.unreadable and not len(self.files):
            path, reason = next(iter(self.unreadable.items()))
            raise UsageError(f"no input file can be read ({path}: {reason})")
        filled = np.flatnonzero(self.files["size"].to_numpy())
        spreads = (
            np.linspace(0, len(filled) - 1, min(n, len(filled)))
            for n in (FILES_CHECKED, _FILES_TRIED)
        )
        rows = dict.fromkeys(filled[np.concatenate(list(spreads)).astype(int)])
        heads = (piece for row in rows for piece in _whole(self.files.slice(row, 1)))
        try:
            return check_input(heads, open_file, options, kept_by, known)
        except StoreRefusal as error:
            raise UsageError(f"cannot read the input: {error}") from error

    def read(self, options: ReadOptions) -> Iterator[Records]:
        """Every record, in this process."""
        kept = self.check(options)
        if self.unreadable:
            yield Collector(options, kept).take()._replace(damaged=self.unreadable)
        yield from read_pieces(_whole(self.files), open_file, options, kept)

    def find_gone(self, sources: Iterable[bytes]) -> frozenset[bytes]:
        """Ask the store. That a file is not listed may only mean that other inputs were given."""
        hidden = tuple(os.fsencode(f"{path}/") for path in self.unreadable)
        asked = [source for source in sources if not (source + b"/").startswith(hidden)]
        states = in_parallel(state_of, map(os.fsdecode, asked))
        return frozenset(
            one for one, state in zip(asked, states, strict=True) if isinstance(state, Gone)
        )

    def to_bytes(self) -> bytes:
        return to_parquet(
            self.files, {"unreadable": self.unreadable, "gone": list(map(os.fsdecode, self.gone))}
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> "Listing":
        files, about = from_parquet(content)
        gone = frozenset(map(os.fsencode, about["gone"]))
        return cls(files, unreadable=about["unreadable"], gone=gone)


def list_inputs(inputs: Paths, options: ReadOptions) -> Listing:
    """Each of the inputs must give a file."""
    listing = survey_inputs(inputs, options)
    for wanted in listing.unmatched:
        raise no_match(wanted)
    return listing


def survey_inputs(inputs: Paths, options: ReadOptions, output: str | None = None) -> Listing:
    """List the inputs, leaving out the `output` folder, and what other runs of han have written."""
    passed_over: dict[str, None] = {}
    unreadable, unmatched = {}, []

    @functools.lru_cache(maxsize=64)
    def is_output(parent: str, wanted: str) -> bool:
        folder, _, name = parent.rpartition("/")
        if output and f"{parent}/".startswith(f"{output}/"):
            return True
        if name not in ("labels", "rejects", "runs") or name in wanted.split("/")[-2:]:
            return False
        return isinstance(state_of(f"{folder}/_han/ledger"), Present)

    def readable(wanted: str) -> Iterator[File]:
        unknown, found = None, False
        for file in store_for(wanted).find(wanted):
            if is_output(file.path.rpartition("/")[0], wanted):
                continue
            known = layout(file.path, options)
            if known and isinstance(file.state, Present):
                found = True
                yield file
            elif isinstance(file.state, Unknown) and (known or _may_be_a_folder(file.path)):
                found, unreadable[file.path] = True, file.state.reason
            else:
                passed_over[unknown := printable(file.path)] = None
        if unknown and not found:
            known_layout(unknown, options)
        if not found:
            unmatched.append(wanted)

    files = itertools.chain.from_iterable(map(readable, as_paths(inputs)))
    batches = []
    try:
        while chunk := list(itertools.islice(files, _FILES_AT_ONCE)):
            paths, states, _ = zip(*chunk, strict=True)
            columns = [list(map(os.fsencode, paths)), *zip(*states, strict=True)]
            batches.append(pa.record_batch(columns, FILES_SCHEMA))
    except StoreOutage:
        raise
    except OSError as error:
        raise UsageError(f"cannot list the input: {error}") from error
    table = pa.Table.from_batches(batches, FILES_SCHEMA)
    table = where(table, first_index(table["source"], table["source"]) == np.arange(len(table)))
    return Listing(table, list(passed_over), unreadable, unmatched)


def no_match(wanted: str) -> UsageError:
    advice = "give a file, a folder, or a quoted pattern such as 'data/*.jsonl.gz'"
    return UsageError(f"no file matches {wanted}: {advice}")


def as_paths(paths: Paths) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed or not all(map(os.fspath, listed)):
        raise UsageError("an input path is empty: give a file, a folder or a pattern")
    return [os.fspath(path) for path in listed]


def _may_be_a_folder(path: str) -> bool:
    return os.path.isdir(path) or "." not in os.path.basename(path)


def _whole(files: pa.Table) -> Iterator[Piece]:
    return (entry.piece() for batch in files.to_batches(10_000) for entry in from_table(batch))
