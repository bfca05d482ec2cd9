"""The two ways in: checking a call against the heads of a few files, and reading pieces."""

import functools
from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa

from han_model.errors import Setting, UsageError
from pipeline.formats import delimited, jsonl, parquet, plain
from pipeline.formats.extents import Trace
from pipeline.formats.fields import Sample, no_such_field
from pipeline.formats.options import Opener, Piece, ReadOptions, known_layout
from pipeline.formats.records import Collector, Reason, Records
from pipeline.formats.streams import HEAD_BYTES, Damage, Stream, split_rule
from pipeline.formats.values import common_type, is_text, printable, storable
from pipeline.storage.store import StoreFault

_PARSERS = {"jsonl": jsonl, "csv": delimited, "tsv": delimited, "text": plain, "lines": plain}
UNREADABLE = (OSError, UnicodeError, pa.ArrowException)
FILES_CHECKED = 5  # a wrong call shows in any file, and each check is a request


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
            inner = f", such as {name}.{kind[0].name}" if pa.types.is_struct(kind) else ""
            raise UsageError(f"{name!r} holds {kind}; a text field must hold strings{inner}")
    if options.id_field is not None:
        column_type(options.id_field, "id_field")
    inferred = {name: known.get(name) or column_type(name, kept_by) for name in fixed}
    return pa.schema({name: fixed[name] or inferred[name] for name in fixed})


def read_pieces(
    pieces: Iterable[Piece], opener: Opener, options: ReadOptions, kept: pa.Schema
) -> Iterator[Records]:
    """Every record of the pieces, as a document or a reject. Only a store's fault raises."""
    out = Collector(options, kept)
    for piece in pieces:
        out.source = printable(piece.source)
        counted, trace, extent = 0.0, Trace(piece.offset), None
        for done in _read(piece, opener, trace, out):
            done = min(max(done, counted), 1.0)
            out.progress += (done - counted) * piece.size / piece.parts
            counted = done
            if extent != (extent := trace.extent()):
                out.extents[piece.source] = extent
            if out.full():
                yield out.take()
    if not out.empty():
        yield out.take()


def _read(piece: Piece, opener: Opener, trace: Trace, out: Collector) -> Iterator[float]:
    """Put a piece's records into `out`, pausing now and then with the share that is done."""
    damage = None
    try:
        how = known_layout(piece.source, out.options)
        trace.rule = split_rule(how)
        if how.splitting != "whole" or piece.part == 0:
            with opener(piece.source) as file:
                if how.format == "parquet":
                    steps = parquet.read(file, piece, trace, out)
                else:
                    steps = _PARSERS[how.format].read(
                        Stream(file, piece, how, out.options, trace), out
                    )
                yield from steps
    except Damage as error:
        damage = error
    except StoreFault:
        raise
    except (UsageError, *UNREADABLE) as error:
        trace.unsettle(piece.offset)  # it may have come after some records
        damage = Damage(error, piece.offset, owned=piece.part == 0)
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
    with opener(piece.source) as file:
        if how.format == "parquet":
            return parquet.sample(file, names)
        stream = Stream(file, piece, how, options, Trace(0))
        if stream.failure and b"\n" not in stream.head:
            raise OSError(str(stream.failure))
        _check_encoding(stream.head, options.encoding)
        return _PARSERS[how.format].sample(stream, names)


def _check_encoding(head: bytes, encoding: str) -> None:
    """Refuse text whose bad bytes are the rule. A few cost only their own records."""
    lines = [line for line in head.splitlines() if line.strip()]
    if len(head) == HEAD_BYTES:
        lines = lines[:-1]  # it may end within a character
    foreign = [line for line in lines if not line.isascii()]
    bad = sum(line.decode(errors="ignore").encode() != line for line in foreign)
    if 2 * bad > len(lines) or (bad == len(foreign) and bad >= max(5, len(lines) / 10)):
        raise UsageError(f"the text is not {encoding}; try ", Setting("encoding", "cp1252"))
