"""The two ways in: checking a call against the heads of a few files, and reading pieces."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from han_model.errors import Setting, UsageError
from pipeline.formats import delimited, jsonl, parquet, plain
from pipeline.formats.fields import Sample, no_such_field
from pipeline.formats.options import Layout, Opener, Piece, ReadOptions, layout, unknown_format
from pipeline.formats.records import Collector, Reason, Records, printable
from pipeline.formats.streams import HEAD_BYTES, Damage, Stream
from pipeline.formats.values import common_type, is_text, storable

_PARSERS = {"jsonl": jsonl, "csv": delimited, "tsv": delimited, "text": plain, "lines": plain}
_UNREADABLE = (OSError, UnicodeError, pa.ArrowException)


def check_input(
    pieces: Sequence[Piece], opener: Opener, options: ReadOptions, kept_by: str = "keep"
) -> pa.Schema:
    """The schema of the kept fields, which the caller's setting `kept_by` has named.

    Raises UsageError if the call suits none of the files.
    """
    fixed = options.kept_types()
    names = options.names(fixed)
    samples, refusals = {}, []
    for piece in pieces:
        try:
            if sample := _sample(piece, opener, options, names):
                samples[piece.source] = sample
        except UsageError as error:
            refusals.append(UsageError(f"{piece.source}: ", *error.args))
        except _UNREADABLE:
            continue  # the run reports it, and tries it again the next time
    if refusals and not samples:
        raise refusals[0]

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
    inferred = {name: column_type(name, kept_by) for name in fixed}
    return pa.schema({name: fixed[name] or inferred[name] for name in fixed})


def read_pieces(
    pieces: Iterable[Piece], opener: Opener, options: ReadOptions, kept: pa.Schema
) -> Iterator[Records]:
    """Every record of the pieces, as a document or a reject. Bad input raises nothing."""
    out = Collector(options, kept)
    for piece in pieces:
        out.source = printable(piece.source)
        counted = 0.0
        for done in _read(piece, opener, out):
            done = min(max(done, counted), 1.0)
            out.progress += (done - counted) * piece.size / piece.parts
            counted = done
            if out.full():
                yield out.take()
    if not out.empty():
        yield out.take()


def _read(piece: Piece, opener: Opener, out: Collector) -> Iterator[float]:
    """Put a piece's records into `out`, pausing now and then with the share that is done."""
    damage = None
    try:
        how = _layout(piece, out.options)
        if how.splitting != "whole" or piece.part == 0:
            with opener(piece.source) as file:
                if how.format == "parquet":
                    steps = parquet.read(file, piece, out)
                else:
                    steps = _PARSERS[how.format].read(Stream(file, piece, how, out.options), out)
                yield from steps
    except Damage as error:
        damage = error
    except (UsageError, *_UNREADABLE) as error:
        damage = Damage(error, 0, owned=piece.part == 0)
    if damage:
        out.damaged[piece.source] = printable(str(damage))
        if damage.owned:
            out.reject(damage.position, Reason.DAMAGED_FILE, str(damage), b"")
    yield 1.0


def _sample(piece: Piece, opener: Opener, options: ReadOptions, names: list[str]) -> Sample | None:
    """None where the head says nothing, as for an empty file."""
    how = _layout(piece, options)
    with opener(piece.source) as file:
        if how.format == "parquet":
            return parquet.sample(file, names)
        stream = Stream(file, piece, how, options)
        if stream.failure and b"\n" not in stream.head:
            return None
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


def _layout(piece: Piece, options: ReadOptions) -> Layout:
    if how := layout(piece.source, options):
        return how
    raise unknown_format(printable(piece.source))
