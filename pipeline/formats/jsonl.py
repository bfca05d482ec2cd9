"""JSON Lines. Arrow parses a clean block; any other goes line by line, with the same result."""

import functools
import io
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from han_model.errors import UsageError
from pipeline.formats.fields import Path, Sample, dotted_names, find, has, listed, paragraphs, pick
from pipeline.formats.records import Collector
from pipeline.formats.rejects import BAD_BYTES, Reason
from pipeline.formats.streams import BLOCK_BYTES, HEAD_BYTES, Block, Stream
from pipeline.formats.stripes import Progress, read_share
from pipeline.formats.values import MOST_KEYS, Number, json_text, type_of

# Far enough below Python's recursion limit that the caller's own depth never decides.
MAX_DEPTH = 100
# Below this, Arrow's cost a call outweighs its speed.
_ARROW_BYTES = 2**17
_NAMING_RECORDS = 10  # a field may be missing from the first few, and every part must read them
_FLAT_TYPES = (pa.string(), pa.int64(), pa.float64(), pa.bool_())
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, strict=False)
# A string, to pass over, or a number that Arrow takes and Python spells in another way.
_ODD_NUMBER = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\bInf\b|-NaN')
_RESPELT = {"Inf": "Infinity", "-NaN": "NaN"}
# How pandas begins a table, by columns or by index, and how a list of records under a key begins.
_TABLE = re.compile(rb'\{\s*(?:"[^"]*"\s*:\s*(?:\[\s*\{|\{\s*"\d+"\s*:)|"\d+"\s*:\s*\{)')
_OTHER_FIELDS = "other_fields"


class _BadLine(Exception):
    """Its arguments are the reason and the detail."""


def sample(stream: Stream, names: list[str]) -> Sample | None:
    paths, first = _find_paths(stream, names)
    records = list(_objects(lines := _head_lines(stream, BLOCK_BYTES)))
    texts = (pick(first, paths[name]) for name in stream.options.text_fields)
    if all(text is None or type(text) is dict for text in texts):
        _refuse_one_table(lines, first, stream.options.text_fields[0])
    types = {}
    for name, path in paths.items():
        if any(has(record, path) for record in records):
            values = (pick(record, path) for record in records)
            is_text = name in stream.options.text_fields
            types[name] = type_of(map(paragraphs, values) if is_text else values)
    columns: dict[str, list[Any]] = defaultdict(list)
    for record in records if stream.options.keep_all else ():
        for key, value in record.items():
            if key in columns or len(columns) < len(first) + MOST_KEYS:
                columns[key].append(value)
    fields = list(dict.fromkeys(name for record in records for name in dotted_names(record)))
    kinds = {key: type_of(values) for key, values in columns.items()}
    return Sample(fields, types, kinds) if fields else None


def read(stream: Stream, laps: Sequence[int], out: Collector) -> Progress:
    fields = _Fields(*_find_paths(stream, out.options.names(out.options.kept_types())), out)

    def add(block: Block) -> None:
        if block.overlong:
            out.reject_overlong(block.position, block.data)
        elif len(block.data) < _ARROW_BYTES or not _read_with_arrow(block, fields, out):
            _read_by_line(block, fields, out)

    return read_share(stream, laps, stream.blocks(), add)


class _Fields:
    """Where the collector's fields are in one file's records. Keeping all, it learns new keys."""

    def __init__(self, named: dict[str, Path], first: dict[str, Any], out: Collector) -> None:
        self.first, self._named, self._out = first, named, out
        self.keys: dict[str, pa.DataType] = {}
        self._most = len(first) + MOST_KEYS
        self._select(first)

    def values(self, record: dict[str, Any]) -> Iterable[Any]:
        if self._out.options.keep_all and not record.keys() <= self.keys.keys():
            record = self._admit(record)
        if self._flat:
            return map(record.get, self._flat)
        return (path and pick(record, path) for path in self.paths)

    def _admit(self, record: dict[str, Any]) -> dict[str, Any]:
        """Give its new keys columns, while there is room. Every row has a slot in each."""
        new = [key for key in record if key not in self.keys]
        unknown = [key for key in new if key not in self._columns]
        left = set(unknown[max(self._most - len(self._columns), 0) :])
        if left:
            others = {key: record[key] for key in record if key in left or key == _OTHER_FIELDS}
            record = record | {_OTHER_FIELDS: json_text(others)}
        if admitted := [key for key in record if key not in self.keys and key not in left]:
            self._select(admitted)
        return record

    def _select(self, keys: Iterable[str]) -> None:
        self.keys |= dict.fromkeys(keys, pa.null())
        self.paths = self._out.select(self.keys, self._named.get)
        self._columns = set(self._out.kept.names)
        is_flat = all(path is None or len(path) == 1 for path in self.paths)
        self._flat: list[Any] = [path and path[0] for path in self.paths] if is_flat else []


def _find_paths(stream: Stream, names: list[str]) -> tuple[dict[str, Path], dict[str, Any]]:
    """Where the fields are, going by the first records so that all parts agree; and the first."""
    paths: dict[str, Path | None] = dict.fromkeys(names)
    records = _objects(_head_lines(stream, HEAD_BYTES))
    first = next(records, {})
    for record in itertools.chain([first], itertools.islice(records, _NAMING_RECORDS - 1)):
        paths = {name: path or find(name, record) for name, path in paths.items()}
        if all(paths.values()):
            break
    return {name: path or tuple(name.split(".")) for name, path in paths.items()}, first


def _refuse_one_table(lines: list[bytes], first: dict[str, Any], text_field: str) -> None:
    """Its columns, or its list of rows, would pass for nested fields of one document."""
    if any(line.strip() for line in lines[1:]):
        return
    values = first.values()
    has_rows = any(type(one) is list and one and type(one[0]) in (dict, list) for one in values)
    shapes = {tuple(one) if type(one) is dict else () for one in values}
    is_grid = len(shapes) == 1 and len(shapes.pop()) > 1
    if has_rows or is_grid or (lines and not first and _TABLE.match(lines[0])):  # too long to parse
        fields = dotted_names(first)
        may_be_a_chat = has_rows and not any(one.endswith(f".{text_field}") for one in fields)
        raise UsageError(
            'the file is one JSON object that holds a table: from pandas, write orient="records"; '
            "for a list under a key, use `jq -c '.KEY[]'`",
            f"; as one document, it has the fields {listed(fields)}" if may_be_a_chat else "",
        )


def _head_lines(stream: Stream, size: int) -> list[bytes]:
    data = stream.peek(size)
    while len(data) == size < stream.options.max_record_bytes and b"\n" not in data.lstrip():
        data = stream.peek(size := min(4 * size, stream.options.max_record_bytes))
    return data.lstrip().splitlines()


def _objects(lines: list[bytes]) -> Iterator[dict[str, Any]]:
    for line in filter(None, lines):
        try:
            yield _parse(line)
        except _BadLine:
            continue


def _parse(line: bytes) -> dict[str, Any]:
    try:
        # Files that were joined with `cat` have a byte-order mark on inner lines too.
        record = _decode(line.decode().removeprefix("\ufeff"))
        deep = (b"[" in line or line.rfind(b"{") > 0) and _too_deep(line, record)
    except UnicodeDecodeError:
        raise _BadLine(Reason.BAD_ENCODING, BAD_BYTES) from None
    except json.JSONDecodeError as error:
        raise _BadLine(Reason.BAD_JSON, f"{error.msg}: character {error.pos}") from None
    except RecursionError:
        deep = True
    if deep:
        raise _BadLine(Reason.TOO_DEEP, f"nested over {MAX_DEPTH} levels deep")
    if type(record) is not dict:
        raise _BadLine(Reason.BAD_JSON, "the line is not a JSON object")
    return record


def _decode(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if not text.startswith(("Inf", "-Inf", "-NaN"), error.pos):
            raise
    return _DECODER.decode(_ODD_NUMBER.sub(lambda found: _RESPELT.get(found[0], found[0]), text))


def _too_deep(line: bytes, value: Any) -> bool:
    if line.count(b"[") + line.count(b"{") <= MAX_DEPTH:
        return False
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        items = (item for one in level for item in (one.values() if type(one) is dict else one))
        if not (level := [item for item in items if type(item) in (dict, list)]):
            return False
    return True


def _read_by_line(block: Block, fields: _Fields, out: Collector) -> None:
    position = block.position
    for line in io.BytesIO(block.data):
        if not line.isspace():
            try:
                record = _parse(line)
            except _BadLine as error:
                out.reject(position, error.args[0], error.args[1], line)
            else:
                out.add_row(position, line, fields.values(record))
        position += len(line)


def _read_with_arrow(block: Block, fields: _Fields, out: Collector) -> bool:
    """Add the block's records, unless Arrow might read any of them otherwise than Python does."""
    paths, strict = fields.paths, out.options.keep_all
    if strict:  # so that Arrow stops at any key that has no column yet
        paths = [path if path and path[0] in fields.keys else None for path in paths]
    id_type = pa.int64() if type(pick(fields.first, paths[0] or ())) is Number else pa.string()
    types = [id_type, *[pa.string()] * len(out.options.text_fields), *out.kept.types]
    schema = _schema(tuple(one for one in zip(paths, types, strict=True) if one[0]), strict)
    if schema is None or (lines := _plain_lines(block.data)) is None:
        return False
    starts, ends = lines
    # `read_json` would start a thread for each block. `open_json` uses Arrow's, which would abort
    # an exiting process by letting go of Python's bytes, so it gets a copy.
    (copy := pa.BufferOutputStream()).write(block.data)
    try:
        table = pyarrow.json.open_json(
            pa.BufferReader(copy.getvalue()),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=schema, unexpected_field_behavior="error" if strict else "ignore"
            ),
        ).read_all()
        table.validate(full=True)  # an escaped lone surrogate can come out as invalid UTF-8
    except pa.ArrowException:
        return False
    if table.num_rows != len(starts):
        return False
    columns = []
    for path in paths:
        if path is None:
            columns.append(pa.nulls(len(starts)))
            continue
        top, *inner = path
        column = table[top].chunk(0) if table[top].num_chunks == 1 else table[top].combine_chunks()
        columns.append(pc.struct_field(column, inner) if inner else column)
    if columns[0].type == pa.int64() and pc.equal(columns[0], 0).true_count:  # it may be written -0
        return False
    if any(map(_may_be_rounded, columns)):
        return False
    out.add_columns(block.position + starts, lambda i: block.data[starts[i] : ends[i]], columns)
    return True


def _may_be_rounded(column: pa.Array) -> bool:
    """Arrow rounds a long integer to a float in silence."""
    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return _may_be_rounded(column.flatten())
    return column.type == pa.float64() and pc.greater_equal(pc.abs(column), 2.0**53).true_count > 0


def _suits_arrow(kind: pa.DataType, strict: bool) -> bool:
    if pa.types.is_list(kind) or (strict and pa.types.is_struct(kind)):
        return all(_suits_arrow(kind.field(n).type, strict) for n in range(kind.num_fields))
    return kind in _FLAT_TYPES


@functools.lru_cache(maxsize=16)
def _schema(fields: tuple[tuple[Path, pa.DataType], ...], strict: bool) -> pa.Schema | None:
    """None where Arrow cannot help: it gives a field one type, and unless strict drops new keys."""
    members = {}
    for key in dict.fromkeys(path[0] for path, _ in fields):
        inner = tuple((path[1:], kind) for path, kind in fields if path[0] == key)
        if all(path for path, _ in inner) and (nested := _schema(inner, strict)) is not None:
            members[key] = pa.struct(nested)
        elif len(set(inner)) == 1 and not inner[0][0] and _suits_arrow(inner[0][1], strict):
            members[key] = inner[0][1]
        else:
            return None
    return pa.schema(members)


def _plain_lines(data: bytes) -> tuple[np.ndarray, np.ndarray] | None:
    """The spans of the lines, if each is empty or is shallow, valid UTF-8 from `{` to `}`.

    Arrow takes no notice of line ends. But no value holds `}` and then `{`, so each such line has
    at least one object, and exactly one if Arrow finds as many objects as there are lines.
    """
    from pipeline.formats.line_spans import object_lines  # Numba takes a while to import

    starts, ends = object_lines(np.frombuffer(data, np.uint8), MAX_DEPTH).T.astype(np.int64)
    if not len(starts):
        return None
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    try:
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return None
    return starts, ends
