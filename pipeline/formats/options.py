"""What to read, and what a file's name says about how to read it."""

import codecs
import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple, TypeVar

import pyarrow as pa

from han_model.errors import Setting, UsageError

FORMATS = ("jsonl", "csv", "tsv", "parquet", "xlsx", "text", "lines", "fasttext")

_EXTENSIONS = {
    **dict.fromkeys(["jsonl", "ndjson", "jsonlines", "json"], "jsonl"),
    **dict.fromkeys(["txt", "md", "text"], "text"),
    **dict.fromkeys(["parquet", "parq", "pq"], "parquet"),
    **dict.fromkeys(["xlsx", "xlsm"], "xlsx"),
    **{name: name for name in ["csv", "tsv"]},
}
# Such names say too little for a file to be taken from a corpus, but they do for training.
_FASTTEXT_EXTENSIONS = ("train", "valid", "dev", "test", "ft")
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "bz2": "bzip2", "xz": "xz"}
_COMPRESSIONS |= {name: name for name in _COMPRESSIONS.values()}
_PARQUET_CODECS = ("snappy", "brotli", "br", "lz4")
_KEPT_TYPES = {"string": pa.string(), "int": pa.int64(), "float": pa.float64(), "bool": pa.bool_()}
# A record may be three times this, and Arrow addresses a string column with 31 bits.
_LARGEST_LIMIT = 500_000_000

_Item = TypeVar("_Item")
Opener = Callable[[str], AbstractContextManager[BinaryIO]]


class Piece(NamedTuple):
    """One of `parts` shares of a file of `size` stored bytes. Each record is in one share.

    The shares are of the content from `offset` on. Bytes past `size` came later, and are not read.
    Where stripes are cut into laps, the parts are the first stripe's laps, then the second's.
    """

    source: str
    size: int
    part: int = 0
    parts: int = 1
    offset: int = 0  # in bytes of text, or in Parquet's rows
    gzip_encoded: bool = False  # then the store gives more bytes than `size`
    laps: int = 1
    lap_bytes: int = 0  # of text; the last lap has all that is left
    folder_label: str | None = None  # in a corpus with a folder for each class

    @property
    def stripe(self) -> int:
        return self.part // self.laps

    @property
    def stripes(self) -> int:
        return self.parts // self.laps

    def leads_to(self, other: "Piece") -> bool:
        """Whether one pass over the file reads this, and then the other."""
        same_file = self.laps > 1 and self._replace(part=other.part) == other
        return same_file and self.stripe == other.stripe and self.part < other.part


def in_passes(items: Iterable[_Item], piece_of: Callable[[_Item], Piece]) -> Iterator[list[_Item]]:
    """The items in runs whose pieces one pass over a file reads."""
    run, previous = list[_Item](), None
    for item in items:
        piece = piece_of(item)
        if previous and not previous.leads_to(piece):
            yield run
            run = []
        run.append(item)
        previous = piece
    if run:
        yield run


class Layout(NamedTuple):
    format: str
    compression: str | None
    # range, rows: a part reads only its share. stripe: it scans all, and parses only its share.
    splitting: Literal["range", "rows", "stripe", "whole"]
    expansion: float  # roughly, decompressed bytes per stored byte
    transcoded: bool = False


@dataclass(frozen=True)
class ReadOptions:
    text_fields: tuple[str, ...] = ("text",)
    id_field: str | None = None  # None takes `id` where there is one
    keep: tuple[str, ...] = ()  # each `name` or `name:type`
    format: str | None = None
    encoding: str = "utf-8"
    max_document_bytes: int = 10_000_000
    columns: tuple[str, ...] = ()  # the names for a table that has no header
    keep_all: bool = False
    # The kept fields are labels, so a dataset's ways to give a class, or none, are understood.
    as_labels: bool = False

    def __post_init__(self) -> None:
        if any(isinstance(names, str) for names in (self.text_fields, self.keep, self.columns)):
            raise UsageError("text_fields, keep and columns take a tuple of names, not one string.")
        if not self.text_fields:
            raise UsageError("no text field is named; give ", Setting("text_fields"))
        if not all(name.strip() for name in self.names(self.kept_types())):
            raise UsageError("the name of a text, id or kept field is empty")
        if len(self.kept_types()) < len(self.keep):
            raise UsageError(Setting("keep"), f" names a field twice: {', '.join(self.keep)}")
        if len(set(named := list(filter(None, self.columns)))) < len(named):
            raise UsageError(Setting("columns"), f" has a name twice: {', '.join(named)}")
        if self.format not in (None, *FORMATS):
            raise UsageError(Setting("format"), f" takes one of {', '.join(FORMATS)}")
        if not 0 < self.max_document_bytes <= _LARGEST_LIMIT:
            raise UsageError(Setting("max_document_bytes"), f" must be from 1 to {_LARGEST_LIMIT}")
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            advice = " is not known; use a name such as cp1252 or utf-16"
            raise UsageError(Setting("encoding", self.encoding), advice) from None

    def kept_types(self) -> dict[str, pa.DataType | None]:
        """Each kept field, with its type where the call fixes one."""
        types = {}
        for entry in self.keep:
            name, colon, suffix = entry.rpartition(":")
            fixed = _KEPT_TYPES.get(suffix) if colon else None  # `dc:title` is a plain name
            types[name if fixed else entry] = fixed
        return types

    def names(self, kept: Iterable[str]) -> list[str]:
        """The fields to read, in the order that parsers give them: id, texts, kept."""
        return ["id" if self.id_field is None else self.id_field, *self.text_fields, *kept]

    @property
    def transcoded(self) -> bool:
        return codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig")

    @property
    def max_record_bytes(self) -> int:
        """JSON's escapes triple Cyrillic or emoji, and the other fields need room too."""
        return 3 * self.max_document_bytes + 2**21


def layout(source: str, options: ReadOptions) -> Layout | None:
    """How a file is read, or None if neither its extension nor the options give a format."""
    stem, dot, extension = source.lower().rpartition(".")
    compression = _COMPRESSIONS.get(extension) if dot else None
    if compression or (extension in _PARQUET_CODECS and stem.endswith(".parquet")):
        _, dot, extension = stem.rpartition(".")
    format = _EXTENSIONS.get(extension) if dot else None
    if options.as_labels and dot and extension in _FASTTEXT_EXTENSIONS:
        format = "fasttext"
    if options.columns and format in ("text", "fasttext"):
        format = "tsv"
    format = options.format or format
    return _layout(format, compression, options.transcoded) if format else None


def known_layout(source: str, options: ReadOptions) -> Layout:
    if how := layout(source, options):
        return how
    cause = f"the extension of {source} gives no format: pass "
    raise UsageError(cause, Setting("format"), f" with one of {', '.join(FORMATS)}")


def spellings(source: str) -> list[str]:
    """The names that a file has with and without compression, the plain one first."""
    stem, dot, extension = source.rpartition(".")
    plain = stem if dot and extension.lower() in _COMPRESSIONS else source
    return [plain, *(f"{plain}.{ending}" for ending in _COMPRESSIONS)]


@functools.cache
def _layout(format: str, compression: str | None, transcoded: bool) -> Layout:
    if format == "parquet":  # `.parquet.gz` names the codec inside the file
        return Layout(format, None, "rows", 2.0)
    if format == "xlsx":
        return Layout(format, None, "whole", 3.0)
    expansion = 3.0 if compression else 1.0
    if format == "text":
        return Layout(format, compression, "whole", expansion)
    # Where a CSV record starts depends on every quote before it.
    seekable = format in ("jsonl", "lines", "fasttext") and not compression and not transcoded
    return Layout(format, compression, "range" if seekable else "stripe", expansion, transcoded)
