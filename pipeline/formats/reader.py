"""The two ways in: checking a call against the heads of a few files, and reading pieces."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from han_model.errors import Setting, UsageError
from pipeline.formats import delimited, jsonl, parquet, plain, workbook
from pipeline.formats.extents import Trace
from pipeline.formats.fields import Sample, assign, match, no_such_field, partition_values
from pipeline.formats.options import Opener, Piece, ReadOptions, in_passes, known_layout
from pipeline.formats.records import Collector, Records
from pipeline.formats.rejects import Reason
from pipeline.formats.streams import BLOCK_BYTES, Damage, Stream, split_rule
from pipeline.formats.stripes import Progress
from pipeline.formats.values import common_type, is_text, printable, storable, type_of
from pipeline.storage.store import StoreFault

_TEXT_PARSERS = {
    "jsonl": jsonl,
    "csv": delimited,
    "tsv": delimited,
    **dict.fromkeys(["text", "lines", "fasttext"], plain),
}
_FILE_PARSERS = {"parquet": parquet, "xlsx": workbook}  # these seek, so they take the file itself
UNREADABLE = (OSError, UnicodeError, pa.ArrowException)
FILES_CHECKED = 5  # a wrong call shows in any file, and each check is a request
_TELLING_LINES = 5  # so many that are in another encoding are no accident


class NothingReadable(UsageError):
    """Not one of the files can be read."""


def check_input(
    pieces: Iterable[Piece],
    opener: Opener,
    options: ReadOptions,
    kept_by: str = "keep",
    known: Mapping[str, pa.DataType] = {},
) -> pa.Schema:
    """The schema of the kept fields, which the caller's setting `kept_by` has named.

    It goes by the first few readable files, and raises UsageError if the call suits none of them.
    The `known` fields need not be in these.
    """
    fixed = options.kept_types()
    names = options.names(fixed)
    samples, refusals, unreadable, checked = {}, [], [], 0
    for piece in pieces:
        try:
            if sample := sample_file(piece, opener, options, names):
                samples[piece.source] = sample
        except UsageError as error:
            refusals.append(UsageError(f"{piece.source}: ", *error.args))
        except StoreFault:
            raise
        except UNREADABLE as error:  # the run reports it, and tries it again the next time
            unreadable.append(f"{piece.source}: {error}")
            continue
        if (checked := checked + 1) == FILES_CHECKED:
            break
    if refusals and not samples:
        raise refusals[0]
    if unreadable and not checked:
        raise NothingReadable(f"no input file can be read ({unreadable[0]})")

    def column_type(name: str, setting: str) -> pa.DataType:
        types = [sample.types[name] for sample in samples.values() if name in sample.types]
        if samples and not types:
            source, sample = next(iter(samples.items()))
            raise UsageError(f"{source}: ", *no_such_field(name, setting, sample.fields).args)
        return storable(functools.reduce(common_type, types, pa.null()))

    for name in options.text_fields:
        if not is_text(kind := column_type(name, "text_fields")):
            fields = (field for sample in samples.values() for field in sample.fields)
            inner = [
                field for field in fields if field.casefold().startswith(f"{name.casefold()}.")
            ]
            likely = [field for field in inner if field.endswith(("content", "text", "value"))]
            such = f", such as {(likely or inner)[0]}" if inner else ""
            raise UsageError(f"{name!r} holds {kind}; a text field must hold strings{such}")
    if options.id_field is not None:
        column_type(options.id_field, "id_field")
    if samples and all(sample.is_list_of_lines for sample in samples.values()):
        _hint_at_lines(printable(next(iter(samples))))
    inferred = {name: known.get(name) or column_type(name, kept_by) for name in fixed}
    kinds = dict(known) if options.keep_all else {}
    for sample in samples.values() if options.keep_all else ():
        for name, key in assign(sample.columns, kinds.keys() - fixed).items():
            found = common_type(kinds.get(name, pa.null()), sample.columns[key])
            kinds[name] = known.get(name) or found
    kinds = {name: storable(kind) for name, kind in kinds.items()}
    return pa.schema(kinds | {name: fixed[name] or inferred[name] for name in fixed})


def read_pieces(
    pieces: Iterable[Piece], opener: Opener, options: ReadOptions, kept: pa.Schema
) -> Iterator[Records]:
    """Every record of the pieces, as a document or a reject. Only a store's fault raises."""
    out = Collector(options, kept)
    for run in in_passes(pieces, lambda piece: piece):
        piece, laps = run[0], [one.part % one.laps for one in run]
        out.source, out.from_path = printable(piece.source), _fields_of_path(piece)
        counted, trace, extent = 0.0, Trace(piece.offset), None
        steps = _read(piece, laps, opener, trace, out)
        for lap in laps:
            while (done := next(steps, None)) is not None:
                done = min(max(done, counted), 1.0)
                out.progress += (done - counted) * piece.size * len(laps) / piece.parts
                counted = done
                if extent != (extent := trace.extent()):
                    out.extents[piece.source] = extent
                if out.full() and piece.source not in out.damaged:
                    yield out.take()
            if lap != laps[-1]:
                yield (records := out.take()._replace(ends_lap=True))
                # The laps that damage has kept from being read say so too.
                if damage := records.damaged.get(piece.source):
                    out.damaged[piece.source] = damage
                else:
                    trace.restart(piece.offset)
                out.extents[piece.source] = extent = trace.extent()
        if out.full():
            yield out.take()
    if not out.empty():
        yield out.take()


def _read(piece: Piece, laps: list[int], opener: Opener, trace: Trace, out: Collector) -> Progress:
    """Put the records of these laps into `out`, pausing now and then."""
    damage = None
    try:
        how = known_layout(piece.source, out.options)
        trace.rule = split_rule(how)
        if how.splitting != "whole" or piece.part == 0:
            with opener(piece.source) as file:
                if how.format in _FILE_PARSERS:
                    steps = _FILE_PARSERS[how.format].read(file, piece, trace, out)
                else:
                    stream = Stream(file, piece, how, out.options, trace)
                    steps = _TEXT_PARSERS[how.format].read(stream, laps, out)
                yield from steps
    except Damage as error:
        damage = error
    except StoreFault:
        raise
    except (UsageError, *UNREADABLE) as error:
        trace.unsettle(piece.offset)  # it may have come after some records
        damage = Damage(error, piece.offset, owned=piece.stripe == 0)
    if damage:
        out.damaged[piece.source] = printable(str(damage))
        if damage.owned or damage.position < piece.offset:
            out.reject(damage.position, Reason.DAMAGED_FILE, str(damage), b"")
    yield 1.0


def sample_file(
    piece: Piece, opener: Opener, options: ReadOptions, names: list[str]
) -> Sample | None:
    """None where the head says nothing, as for an empty file."""
    how = known_layout(piece.source, options)
    sample: Sample | None
    with opener(piece.source) as file:
        if how.format in _FILE_PARSERS:
            sample = _FILE_PARSERS[how.format].sample(file, names, options)
        else:
            stream = Stream(file, piece, how, options, Trace(0))
            if stream.failure and b"\n" not in stream.head:
                raise OSError(str(stream.failure))
            _check_decoding(stream)
            sample = _TEXT_PARSERS[how.format].sample(stream, names)
    if options.transcoded and how.format not in _FILE_PARSERS:
        _check_not_utf8(piece, opener, options)
    if not sample or not (values := _fields_of_path(piece)):
        return sample
    outer = {key: type_of([value]) for key, value in values.items()}
    types = {name: outer[key] for name in names if (key := match(name, outer))}
    extra = {key: kind for key, kind in outer.items() if not match(key, sample.columns)}
    return sample._replace(
        fields=[*sample.fields, *extra], types=types | sample.types, columns=sample.columns | extra
    )


@functools.cache  # training checks its input before each pass
def _hint_at_lines(source: str) -> None:
    cause = f"{source} has many lines and is one document; for a document a line, pass "
    logging.getLogger(__name__).warning(UsageError(cause, Setting("format", "lines")))


def _fields_of_path(piece: Piece) -> dict[str, Any]:
    label = {"label": printable(piece.folder_label)} if piece.folder_label else {}
    return label | partition_values(piece.source)


def _check_decoding(stream: Stream) -> None:
    """Refuse text in which bytes beyond ASCII mostly fail. Stray ones cost only their records."""
    lines, good, bad = _count_lines(stream)
    if 2 * bad > lines or bad >= max(_TELLING_LINES, good + 1):
        other = "utf-8" if stream.options.transcoded else "cp1252"
        cause = f"the text is not {stream.options.encoding} ({bad:,} of its first {lines:,} lines)"
        raise UsageError(f"{cause}; name its encoding, such as ", Setting("encoding", other))


def _check_not_utf8(piece: Piece, opener: Opener, options: ReadOptions) -> None:
    """Many encodings take any bytes at all, and would turn UTF-8 into nonsense without a fault."""
    as_utf8 = dataclasses.replace(options, encoding="utf-8")
    is_utf8 = False
    with opener(piece.source) as file, contextlib.suppress(UsageError):
        stream = Stream(file, piece, known_layout(piece.source, as_utf8), as_utf8, Trace(0))
        _, good, bad = _count_lines(stream)
        is_utf8 = good >= _TELLING_LINES and not bad and not stream.position  # past no BOM
    if is_utf8:
        raise UsageError("the text is UTF-8: leave out ", Setting("encoding", options.encoding))


def _count_lines(stream: Stream) -> tuple[int, int, int]:
    """Of the first lines: all, and those with more than ASCII that do and do not decode."""
    head = stream.peek(BLOCK_BYTES)
    lines = [line for line in head.splitlines() if line.strip()]
    if len(head) == BLOCK_BYTES:
        lines = lines[:-1]  # it may end within a character
    foreign = [line for line in lines if not line.isascii()]
    bad = sum(line.decode(errors="ignore").encode() != line for line in foreign)
    return len(lines), len(foreign) - bad, bad
