"""JSON Lines. Arrow parses a clean block; any other goes line by line, with the same result."""

import functools
import io
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from han_model.errors import UsageError
from pipeline.formats.fields import Path, Sample, dotted_names, find, pick
from pipeline.formats.records import BAD_BYTES, Collector, Reason
from pipeline.formats.streams import BLOCK_BYTES, HEAD_BYTES, Block, Stream
from pipeline.formats.values import Number, common_type, type_of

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
_NOT_LINES = re.compile(rb"\s*(\[\s*\{|\{[ \t]*[\r\n])")


class _BadLine(Exception):
    """Its arguments are the reason and the detail."""


def sample(stream: Stream, names: list[str]) -> Sample | None:
    paths = _find_paths(stream, names)[0]
    records = list(_objects(_head_lines(stream, BLOCK_BYTES)))
    fields = dict.fromkeys(name for record in records for name in dotted_names(record))
    types = {
        name: functools.reduce(common_type, (type_of(pick(record, path)) for record in records))
        for name, path in zip(names, paths, strict=True)
        if any(type(parent := pick(r, path[:-1])) is dict and path[-1] in parent for r in records)
    }
    return Sample(list(fields), types) if fields else None


def read(stream: Stream, out: Collector) -> Iterator[float]:
    paths, first = _find_paths(stream, out.names)
    for block in stream.blocks():
        if block.overlong:
            out.reject_overlong(block.position, block.data)
        elif len(block.data) < _ARROW_BYTES or not _read_with_arrow(block, paths, first, out):
            _read_by_line(block, paths, out)
        yield stream.done()


def _find_paths(stream: Stream, names: list[str]) -> tuple[list[Path], dict[str, Any]]:
    """Where the fields are, going by the first records so that all parts agree; and the first."""
    paths: list[Path | None] = [None] * len(names)
    records = _objects(_head_lines(stream, HEAD_BYTES))
    first = next(records, {})
    if _NOT_LINES.match(stream.head) and not any(itertools.islice(records, 1)):
        raise UsageError(
            "the file is a JSON array or indented JSON, not one object a line; "
            "`jq -c '.[]'` converts an array, and `jq -c .` an object"
        )
    for record in itertools.chain([first], itertools.islice(records, _NAMING_RECORDS - 1)):
        paths = [path or find(name, record) for name, path in zip(names, paths, strict=True)]
        if all(paths):
            break
    return [path or tuple(name.split(".")) for name, path in zip(names, paths, strict=True)], first


def _head_lines(stream: Stream, size: int) -> Iterator[bytes]:
    data = stream.peek(size)
    while len(data) == size < stream.options.max_record_bytes and b"\n" not in data:
        data = stream.peek(size := min(4 * size, stream.options.max_record_bytes))
    return iter(data.splitlines())


def _objects(lines: Iterator[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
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


def _read_by_line(block: Block, paths: list[Path], out: Collector) -> None:
    position = block.position
    keys = [path[0] for path in paths] if all(len(path) == 1 for path in paths) else None
    for line in io.BytesIO(block.data):
        if not line.isspace():
            try:
                record = _parse(line)
            except _BadLine as error:
                out.reject(position, error.args[0], error.args[1], line)
            else:
                values = map(record.get, keys) if keys else (pick(record, path) for path in paths)
                out.add_row(position, line, values)
        position += len(line)


def _read_with_arrow(
    block: Block, paths: list[Path], first: dict[str, Any], out: Collector
) -> bool:
    """Add the block's records, unless Arrow might read any of them otherwise than Python does."""
    id_type = pa.int64() if type(pick(first, paths[0])) is Number else pa.string()
    types = [id_type, *[pa.string()] * len(out.options.text_fields), *out.kept.types]
    schema = _schema(tuple(zip(paths, types, strict=True)))
    if schema is None or (lines := _plain_lines(block.data)) is None:
        return False
    starts, ends = lines
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block.data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)  # an escaped lone surrogate can come out as invalid UTF-8
    except pa.ArrowException:
        return False
    if table.num_rows != len(starts):
        return False
    columns = []
    for top, *inner in paths:
        column = table[top].chunk(0) if table[top].num_chunks == 1 else table[top].combine_chunks()
        columns.append(pc.struct_field(column, inner) if inner else column)
    if id_type == pa.int64() and pc.equal(columns[0], 0).true_count:  # it may be written -0
        return False
    for column in columns:
        if column.type == pa.float64() and pc.greater_equal(pc.abs(column), 2.0**53).true_count:
            return False  # Arrow rounds a long integer in silence
    out.add_columns(block.position + starts, lambda i: block.data[starts[i] : ends[i]], columns)
    return True


@functools.lru_cache(maxsize=16)
def _schema(fields: tuple[tuple[Path, pa.DataType], ...]) -> pa.Schema | None:
    """None where Arrow cannot help: it drops a struct's new keys and gives a field one type."""
    members = {}
    for key in dict.fromkeys(path[0] for path, _ in fields):
        inner = tuple((path[1:], kind) for path, kind in fields if path[0] == key)
        if all(path for path, _ in inner) and (nested := _schema(inner)) is not None:
            members[key] = pa.struct(nested)
        elif len(set(inner)) == 1 and not inner[0][0] and inner[0][1] in _FLAT_TYPES:
            members[key] = inner[0][1]
        else:
            return None
    return pa.schema(members)


def _plain_lines(data: bytes) -> tuple[np.ndarray, np.ndarray] | None:
    """The spans of the lines, if each is empty or is shallow, valid UTF-8 from `{` to `}`.

    Arrow takes no notice of line ends. But no value holds `}` and then `{`, so each such line has
    at least one object, and exactly one if Arrow finds as many objects as there are lines.
    """
    view = np.frombuffer(data, np.uint8)
    ends = np.append(np.flatnonzero(view == ord("\n")), len(view))
    starts = np.append(0, ends[:-1] + 1)
    ends -= view[ends - 1] == ord("\r")
    starts, ends = starts[ends > starts], ends[ends > starts]
    if not len(starts) or (view[starts] != ord("{")).any() or (view[ends - 1] != ord("}")).any():
        return None
    openings = np.flatnonzero(view | 0x20 == ord("{"))  # `[` differs from `{` in that bit
    if np.diff(np.searchsorted(openings, ends), prepend=0).max() > MAX_DEPTH:
        return None
    offsets = pa.py_buffer(np.array([0, len(data)], np.int32))
    try:
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return None
    return starts, ends
