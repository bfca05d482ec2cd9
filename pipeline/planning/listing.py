"""From the input paths to a table of files."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from han_model.errors import Setting, UsageError
from pipeline.formats import Piece, ReadOptions, Records, check_input, layout, read_pieces
from pipeline.formats.options import known_layout
from pipeline.formats.reader import FILES_CHECKED
from pipeline.formats.records import TELLING_MISCODED, Collector
from pipeline.formats.values import printable
from pipeline.planning import datasets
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
    passed_over: list[str] = field(default_factory=list)  # of no known format, or not data
    unreadable: dict[str, str] = field(default_factory=dict)  # files and folders, with the reason
    unmatched: list[str] = field(default_factory=list)  # the inputs that gave no file
    gone: frozenset[bytes] = frozenset()  # only those that `find_gone` was asked about
    folder_labels: Mapping[str, str] = field(default_factory=dict)  # by file, for training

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
        heads = (piece for row in rows for piece in self._whole(self.files.slice(row, 1)))
        try:
            return check_input(heads, open_file, options, kept_by, known)
        except StoreRefusal as error:
            raise UsageError(f"cannot read the input: {error}") from error

    def read(self, options: ReadOptions) -> Iterator[Records]:
        """Every record, in this process."""
        kept, miscoded = self.check(options), 0
        if self.unreadable:
            yield Collector(options, kept).take()._replace(damaged=self.unreadable)
        for records in read_pieces(self._whole(self.files), open_file, options, kept):
            if (miscoded := miscoded + sum(records.miscoded.values())) >= TELLING_MISCODED:
                cause = f"{next(iter(records.miscoded))} is not {options.encoding}"
                raise UsageError(f"{cause}; name its encoding with ", Setting("encoding"))
            yield records

    def _whole(self, files: pa.Table) -> Iterator[Piece]:
        pieces = (entry.piece() for some in files.to_batches(10_000) for entry in from_table(some))
        return (one._replace(folder_label=self.folder_labels.get(one.source)) for one in pieces)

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


def survey_inputs(
    inputs: Paths, options: ReadOptions, output: str | None = None, most_files: int | None = None
) -> Listing:
    """List the inputs, leaving out the `output` folder, and what other runs of han have written.

    `most_files` is of each input.
    """
    survey = _Survey(options, output)
    found = (itertools.islice(survey.files(one), most_files) for one in as_paths(inputs))
    files = itertools.chain(itertools.chain.from_iterable(found), survey.late_files())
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
    datasets.refuse_versioned_tables(survey.table_folders)
    table = pa.Table.from_batches(batches, FILES_SCHEMA)
    table = where(table, first_index(table["source"], table["source"]) == np.arange(len(table)))
    labels = datasets.folder_labels(survey.text_roots)
    return Listing(
        table, list(survey.passed_over), survey.unreadable, survey.unmatched, folder_labels=labels
    )


class _Survey:
    """Sorts what the stores list into files to read, and all else."""

    def __init__(self, options: ReadOptions, output: str | None) -> None:
        self._options, self._output = options, output
        self.passed_over: dict[str, None] = {}
        self.unreadable: dict[str, str] = {}
        self.unmatched: list[str] = []
        self.table_folders: set[str] = set()
        self.text_roots: dict[str, str] = {}  # where labels are wanted: each text file's input
        self._unknown: dict[str, str | None] = {}  # by input: a file of no known format
        self._formats: set[str] = set()
        self._links: dict[str, str] = {}  # by target
        self._descriptions: list[tuple[File, str, str]] = []  # each with its input and its root
        self._is_output = functools.lru_cache(maxsize=64)(self._is_output_folder)

    def files(self, wanted: str) -> Iterator[File]:
        store, unknown, found, last_folder = store_for(wanted), None, False, None
        root = store.canonical(wanted)
        for file in store.find(wanted):
            if self._is_output(file.path.rpartition("/")[0], wanted):
                continue
            is_named, known = file.path == root, layout(file.path, self._options)
            if not known and file.link and (known := layout(file.link, self._options)):
                file = file._replace(path=self._links.setdefault(file.path, file.link))
            folder, _, name = file.path.rpartition("/")
            if not known or not isinstance(file.state, Present):
                if isinstance(file.state, Unknown) and (known or _may_be_a_folder(file.path)):
                    found, self.unreadable[file.path] = True, file.state.reason
                else:
                    self.passed_over[unknown := printable(file.path)] = None
            elif datasets.is_description(os.path.basename(file.link or name)):
                self._descriptions.append((file, wanted, root))
            elif name.startswith("~$"):  # Excel's lock on a workbook that is open
                self.passed_over[printable(file.path)] = None
            else:
                found = True
                self._formats.add(known.format)
                if known.format == "parquet" and not is_named and folder != last_folder:
                    last_folder = folder
                    if len(self.table_folders) < datasets.TABLES_CHECKED:
                        self.table_folders.add(datasets.table_folder(folder))
                if self._options.as_labels and known.format in ("text", "lines"):
                    self.text_roots[file.path] = (
                        root if f"{folder}/".startswith(f"{root}/") else folder
                    )
                yield file
        if not found:
            self.unmatched.append(wanted)
            self._unknown[wanted] = unknown

    def late_files(self) -> Iterator[File]:
        """Whether a README is a document depends on what else there is."""
        for file, wanted, root in self._descriptions:
            name = os.path.basename(file.link or file.path)
            is_named = PurePath(wanted).name.lower().startswith(name.partition(".")[0].lower())
            depth = file.path[len(root) :].count("/") - 1 if file.path.startswith(root) else 1
            if is_data := datasets.is_document(name, depth, is_named, self._formats):
                yield file
            else:
                self.passed_over[printable(file.path)] = None
            if (is_data or is_named) and wanted in self.unmatched:
                self.unmatched.remove(wanted)
        for unknown in filter(None, map(self._unknown.get, self.unmatched)):
            known_layout(unknown, self._options)

    def _is_output_folder(self, parent: str, wanted: str) -> bool:
        folder, _, name = parent.rpartition("/")
        if self._output and f"{parent}/".startswith(f"{self._output}/"):
            return True
        if name not in ("labels", "rejects", "runs") or name in PurePath(wanted).parts[-2:]:
            return False
        return isinstance(state_of(f"{folder}/_han/ledger"), Present)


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
