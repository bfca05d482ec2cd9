"""Plain text: a document a file, or a document a line, with fastText's labels or without."""

import io
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from pipeline.formats.fields import Path, Sample
from pipeline.formats.records import Collector
from pipeline.formats.rejects import Reason
from pipeline.formats.streams import BLOCK_BYTES, Block, Stream
from pipeline.formats.stripes import Progress, read_share

_MANY_LINES = 50
_PREFIX = b"__label__"
_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
# Where each field is in a record, which ends with a null for the fields that it lacks.
_PLACES: dict[Path | None, int] = {("text",): 0, ("label",): 1, None: 2}


def sample(stream: Stream, names: list[str]) -> Sample | None:
    columns = _columns(stream)
    fields = list(columns) if "label" in columns else []
    types = dict.fromkeys([*stream.options.text_fields, *fields], pa.string())
    is_whole = stream.layout.format == "text" and not fields and not stream.options.format
    lines = stream.peek(BLOCK_BYTES).splitlines() if is_whole else []
    # Prose has blank lines between its paragraphs.
    is_list = len(lines) >= _MANY_LINES and 20 * lines.count(b"") < len(lines)
    return Sample(fields, types, columns, is_list)


def read(stream: Stream, laps: Sequence[int], out: Collector) -> Progress:
    columns = _columns(stream)
    labelled = "label" in columns
    if labelled:  # then a line with no label has none, whatever its folder is called
        out.from_path = {key: one for key, one in out.from_path.items() if key != "label"}
    named = {name: (name,) for name in columns if name != "text"}
    paths = out.select(columns, (named | {out.options.text_fields[0]: ("text",)}).get)
    select = operator.itemgetter(*map(_PLACES.__getitem__, paths))
    if stream.layout.format == "text" and not labelled:
        _read_whole(stream, out, select)
        return

    def add(block: Block) -> None:
        position, data, overlong = block
        if overlong:
            out.reject_overlong(position, data)
            return
        for line in io.BytesIO(data):
            if not line.isspace():
                values = _labelled(line) if labelled else (line.rstrip(b"\r\n"), None, None)
                out.add_row(position, line, select(values))
            position += len(line)

    yield from read_share(stream, laps, stream.blocks(), add)


def _columns(stream: Stream) -> dict[str, pa.DataType]:
    labelled = stream.layout.format == "fasttext"
    if stream.options.as_labels and _PREFIX in stream.head:
        lines = [line for line in stream.head.splitlines() if line.strip()]
        labelled |= 2 * sum(_PREFIX in line for line in lines) >= len(lines)
    return dict.fromkeys(["text", "label"] if labelled else ["text"], pa.string())


def _labelled(line: bytes) -> tuple[bytes, Any, None]:
    """As in fastText, a label may stand anywhere in its line."""
    parts = _LABEL.split(line.decode(errors="surrogateescape"))
    text, labels = "".join(parts[::2]).strip().encode(errors="surrogateescape"), parts[1::2]
    return text, labels if labels[1:] else next(iter(labels), None), None


def _read_whole(stream: Stream, out: Collector, select: Callable[[Any], Any]) -> None:
    limit = stream.options.max_document_bytes
    text = stream.peek(limit + 1)
    stream.trace.unsettle(0)
    if len(text) > limit:
        detail = f"the text is over {limit} bytes; for a document a line, use the format lines"
        out.reject(0, Reason.TOO_LARGE, detail, text)
    else:
        stream.finish()
        stream.skip(len(text))
        stream.trace.head = stream.trace.extent().digest  # many pages begin alike, and none grows
        out.add_row(0, text, select((text, None, None)))
