"""Finding labelled content at the start of a file that is new or has changed. It only reads."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from pipeline.formats.digests import EVERYTHING, digest_spans, head_of
from pipeline.formats.extents import Extent
from pipeline.formats.options import ReadOptions, known_layout, spellings
from pipeline.planning.entries import Content, Entry, contents_of
from pipeline.planning.ledger import Ledger, options_of
from pipeline.planning.tables import is_in, where
from pipeline.storage import in_parallel, open_file, state_of
from pipeline.storage.store import Present


class Comparison(NamedTuple):
    heads: list[int | None]
    # The fingerprint of each content that the file begins with, and whether it also ends there.
    matches: dict[str, bool]
    whole: Extent | None = None  # of a file that is as it was labelled, but has no digest yet


def compare(
    files: list[Entry], candidates: Ledger, options: ReadOptions
) -> dict[bytes, Comparison]:
    """The files that hold any of the candidates' content."""
    # A Parquet file's digest covers the fields that were read, which `relabel` may have changed.
    labellings = {id(one.labelling): one.labelling for one in candidates.outputs.values()}
    earlier = {options_of(labelling) for labelling in labellings.values() if labelling}

    def ways_to_read(file: Entry) -> list[ReadOptions]:
        is_parquet = known_layout(os.fsdecode(file.source), options).format == "parquet"
        return [options, *(earlier - {options} if is_parquet else ())]

    def heads_of(file: Entry) -> list[int | None]:
        return [head_of(file.piece(), open_file, way) for way in ways_to_read(file)]

    heads = dict(zip((file.source for file in files), in_parallel(heads_of, files), strict=True))
    contents = related_contents(candidates.entries, files, heads)
    by_clue: dict[object, dict[str, Content]] = defaultdict(dict)
    for content in contents.values():
        clues = [entry.head for entry in content.entries] if content.hashed else [content.version]
        for clue in (*clues, plain_name(content.source)) if content.fingerprint else ():
            by_clue[clue][str(content.fingerprint)] = content

    def compare_one(file: Entry) -> Comparison:
        own, head = contents.get(file.source), heads[file.source]
        if own and not own.hashed and own.version == file.version:
            return Comparison(head, {}, _hash_unchanged(file, options, head))
        clues = {*head, file.version, plain_name(file.source)} - {None}
        likely = {key: one for clue in clues for key, one in by_clue.get(clue, {}).items()}
        matches = {key: True for key in likely if key == file.version}
        hashed = {key: one for key, one in likely.items() if one.hashed}
        spans = {span for one in hashed.values() for span in one.spans()}
        for way in ways_to_read(file) if spans else ():
            found = digest_spans(file.piece(), open_file, way, spans)
            for key, one in hashed.items():
                if one.spans().items() <= found.of.items():
                    matches[key] = found.length == one.length
        return Comparison(head, matches)

    results = zip(files, in_parallel(compare_one, files), strict=True)
    return {file.source: found for file, found in results if found.matches or found.whole}


def still_holds(source: bytes, entries: list[Entry], options: ReadOptions) -> bool:
    """Whether the file, as it is now, has all that these entries were read from."""
    if not isinstance(state := state_of(os.fsdecode(source)), Present):
        return False
    spans = {((one.start, one.stop), one.digest) for one in entries if one.stop > one.start}
    found = digest_spans(Entry(source, *state).piece(), open_file, options, dict(spans))
    return spans <= found.of.items()


def related_contents(
    entries: pa.Table, files: Iterable[Entry], heads: Mapping[bytes, list[int | None]]
) -> dict[bytes, Content]:
    """The contents that share a head, a version or a name with any of the files."""
    names, versions, starts = set[bytes](), set(), set[int | None]()
    for file in files:
        names.update(map(os.fsencode, spellings(os.fsdecode(file.source))), [file.source])
        versions.add(file.version)
        starts.update(heads[file.source])
    related = is_in(entries["source"], names) | is_in(entries["version"], versions)
    related |= is_in(entries["head"], starts - {None})
    sources = entries["source"].filter(related).to_pylist()
    return contents_of(where(entries, is_in(entries["source"], sources)))


def plain_name(source: bytes) -> bytes:
    return os.fsencode(spellings(os.fsdecode(source))[0])


def _hash_unchanged(file: Entry, options: ReadOptions, head: list[int | None]) -> Extent | None:
    whole = digest_spans(file.piece(), open_file, options, [EVERYTHING]).whole
    unchanged = state_of(os.fsdecode(file.source)) == file[1:4]
    return whole._replace(head=head[0]) if whole and unchanged else None
