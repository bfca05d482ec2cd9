"""Plain text: a document a file, or a document a line."""

import io
from collections.abc import Iterator

import pyarrow as pa

from pipeline.formats.fields import Sample
from pipeline.formats.records import Collector, Reason
from pipeline.formats.streams import Stream


def sample(stream: Stream, names: list[str]) -> Sample | None:
    return Sample([], dict.fromkeys(stream.options.text_fields, pa.string()))


def read(stream: Stream, out: Collector) -> Iterator[float]:
    absent = [None] * (len(out.names) - 2)
    if stream.layout.format == "text":
        _read_whole(stream, out, absent)
        return
    for position, data, overlong in stream.blocks():
        if overlong:
            out.reject_overlong(position, data)
        else:
            for line in io.BytesIO(data):
                if not line.isspace():
                    out.add_row(position, line, [None, line.rstrip(b"\r\n"), *absent])
                position += len(line)
        yield stream.done()


def _read_whole(stream: Stream, out: Collector, absent: list[None]) -> None:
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
        out.add_row(0, text, [None, text, *absent])
