"""The difference between the input and the ledger, as a plan. It touches neither."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.options import ReadOptions, known_layout, layout
from pipeline.formats.streams import split_rule
from pipeline.planning.comparing import Comparison, related_contents
from pipeline.planning.entries import (
    Content,
    Entry,
    Scan,
    contents_of,
    from_table,
    to_table,
    with_defaults,
)
from pipeline.planning.ledger import Labelling, Ledger, State
from pipeline.planning.listing import Listing
from pipeline.planning.moves import Moves, find_moves
from pipeline.planning.tables import first_index, is_in, take, where, with_column
from pipeline.planning.units import plan_units

Comparisons = Mapping[bytes, Comparison]


@dataclass(frozen=True)
class Settings:
    run_id: str
    options: ReadOptions = field(default_factory=ReadOptions)
    labelling: Labelling = field(default_factory=dict)
    workers: int = 1
    relabel_all: bool = False
    overwrite: bool = False
    prune: bool = False

    def redoes(self, state: State, labelling: Labelling) -> bool:
        """Whether rows made so must be made again, even from a file that has not changed."""
        if state is State.WAITING:  # no reader has seen them yet
            return labelling != self.labelling
        return self.overwrite or (self.relabel_all and labelling != self.labelling)


class Plan(NamedTuple):
    ledger: Ledger  # with the moves applied, and what is to be read as `planned`
    counts: dict[str, int]  # of files: to_read, grown, moved
    doubts: dict[bytes, bytes]


class Changes:
    """The listed files that need work. The others, which may be millions, stay in tables."""

    def __init__(self, listing: Listing, ledger: Ledger, settings: Settings) -> None:
        entries, files = ledger.entries, listing.files
        outputs = ledger.outputs.items()
        self.redone = {unit for unit, one in outputs if settings.redoes(one.state, one.labelling)}
        listed_at = first_index(entries["source"], files["source"])
        self._entries, self.unlisted = entries, listed_at < 0
        uses = np.bincount(listed_at[~self.unlisted], minlength=len(files))
        self.new = where(files, uses == 0)

        # The usual file has one entry, of the version that is listed.
        at = pa.array(listed_at, mask=self.unlisted)
        usual = pc.and_(
            pc.equal(files["version"].take(at), entries["version"]), pc.is_valid(entries["digest"])
        )
        usual = np.asarray(usual.fill_null(False), bool) & ~is_in(entries["unit"], self.redone)
        usual &= (np.append(uses, 0)[listed_at] == 1) & (entries["parts"].to_numpy() == 1)
        unusual = ~(self.unlisted | (usual & (entries["offset"].to_numpy() == 0)))
        contents = contents_of(where(entries, unusual))
        self.files = {
            file.source: file
            for file in from_table(take(files, np.unique(listed_at[unusual])))
            if not self._is_current(contents[file.source], file)
        }
        self.contents = {source: contents[source] for source in self.files}
        self.changed = {s for s, file in self.files.items() if contents[s].version != file.version}

    def __bool__(self) -> bool:
        return bool(len(self.new) or self.files)

    def needs_redoing(self, content: Content) -> bool:
        return any(entry.unit in self.redone for entry in content.entries)

    def suspects(self) -> tuple[pa.Table, pa.Table]:
        """The files to compare before planning, and the entries to compare them with."""
        unhashed = {
            source for source, one in self.contents.items() if not one.hashed and one.is_whole()
        }
        compared = self.changed | unhashed
        files = to_table(self.files[source] for source in sorted(compared)).select(
            self.new.column_names
        )
        if self.changed or self.unlisted.any():
            files = pa.concat_tables([files, self.new])
        return files, where(self._entries, self.unlisted | is_in(self._entries["source"], compared))

    def moves(
        self, comparisons: Comparisons, options: ReadOptions, gone: frozenset[bytes] | None
    ) -> Moves:
        """Without `gone`, the moves there would be if every file that is not listed had gone."""
        new = from_table(where(self.new, is_in(self.new["source"], comparisons)))
        files = self.files | {file.source: file for file in new}
        heads = {source: found.heads for source, found in comparisons.items()}
        unlisted = related_contents(
            where(self._entries, self.unlisted), map(files.__getitem__, heads), heads
        )
        free = self.changed | (unlisted.keys() if gone is None else unlisted.keys() & gone)
        return find_moves(files, comparisons, self.contents | unlisted, free, options)

    def _is_current(self, content: Content, file: Entry) -> bool:
        known = content.version == file.version and content.hashed and content.is_whole()
        return known and not self.needs_redoing(content)


def plan(listing: Listing, ledger: Ledger, settings: Settings, comparisons: Comparisons) -> Plan:
    """`comparisons` are those of `Changes.suspects`. No entry leaves here unless it is replaced."""
    changes, options = Changes(listing, ledger, settings), settings.options
    moves = changes.moves(comparisons, options, listing.gone)
    has_moved = is_in(changes.new["source"], moves.sure)
    files = changes.files | {one.source: one for one in from_table(where(changes.new, has_moved))}
    contents = _after_moves(changes.contents, moves.sure, comparisons)
    left = {content.source for content in moves.sure.values()}
    half_done = {source: one.last for source, one in contents_of(ledger.pending).items()}

    entries, to_read, leftovers, resumed = list[Entry](), list[Entry](), list[Entry](), []
    for source, file in files.items():
        content, found = contents.get(source), comparisons.get(source, Comparison([], {}))
        stands = bool(
            content and not changes.needs_redoing(content) and _is_read_alike(content, options)
        )
        match = found.matches.get(str(content.fingerprint)) if content and stands else None
        kept = content.entries if content else []
        if (
            (scan := half_done.get(source))
            and (stands or not scan.offset)
            and _resumes(scan, file, ledger, settings)
        ):
            resumed.append(source)
            leftovers += _missing_parts(scan, file)
        elif not (content and stands):
            to_read.append(file)
        elif content.is_chained() and _resumes(content.last, file, ledger, settings):
            leftovers += _missing_parts(content.last, file)
        elif not content.is_whole():
            to_read.append(file)
        elif content.version == file.version or (match and not content.last.damage):
            kept = _confirmed(content, file, found)
        elif match is not None and content.settled_records():
            to_read.append(file._replace(offset=content.last.settled))
        else:
            to_read.append(file)
        entries += kept

    begun = pa.concat_tables([with_defaults(where(changes.new, ~has_moved)), to_table(to_read)])
    begun = with_column(begun, "scan", pa.repeat(pa.scalar(settings.run_id), len(begun)))
    pieces = plan_units(begun, to_table(leftovers), options, settings.workers, settings.run_id)
    # What an earlier run left undone is owed still, unless this run sees to it.
    listed = first_index(ledger.planned["source"], listing.files["source"]) >= 0
    owed = where(ledger.planned, ~listed & ~is_in(ledger.planned["source"], left))
    others = where(ledger.entries, ~is_in(ledger.entries["source"], files.keys() | left))
    ledger = replace(
        ledger,
        run_id=settings.run_id,
        entries=pa.concat_tables([others, to_table(entries)]),
        pending=where(ledger.pending, is_in(ledger.pending["source"], resumed)),
        planned=pa.concat_tables([owed, pieces]),
    )
    counts = {
        "to_read": len(begun) + len(Counter(entry.source for entry in leftovers)),
        "grown": sum(file.offset > 0 for file in to_read),
        "moved": len(moves.sure),
    }
    doubts = changes.moves(comparisons, options, None).doubtful
    return Plan(
        ledger,
        counts,
        {source: like for source, like in doubts.items() if source not in moves.sure},
    )


def _after_moves(
    contents: dict[bytes, Content], moves: dict[bytes, Content], comparisons: Comparisons
) -> dict[bytes, Content]:
    left = {content.source for content in moves.values()}
    contents = {source: content for source, content in contents.items() if source not in left}
    for source, content in moves.items():
        entries = []
        for entry in content.entries:
            name = entry.labelled_as or entry.source
            entries.append(
                entry._replace(source=source, labelled_as=None if name == source else name)
            )
        # What the file had before may go only if this is the whole of its replacement.
        complete = comparisons[source].matches[str(content.fingerprint)] and content.is_whole()
        earlier = contents[source].entries if source in contents and not complete else []
        contents[source] = Content(
            [*(one._replace(scan="", version=None) for one in earlier), *entries]
        )
    return contents


def _is_read_alike(content: Content, options: ReadOptions) -> bool:
    """A new name may give another format, and with it other records."""
    names = {name for one in content.entries for name in (one.source, one.labelled_as) if name}
    return len({how.format for name in names if (how := layout(os.fsdecode(name), options))}) < 2


def _resumes(scan: Scan, file: Entry, ledger: Ledger, settings: Settings) -> bool:
    """Whether new parts would fit with the parts that are there."""
    rule = split_rule(known_layout(os.fsdecode(file.source), settings.options))
    return (
        scan.version == file.version
        and 0 < len(scan.missing_parts()) == scan.parts - len(scan.entries)
        and all(entry.rule == rule for entry in scan.entries)
        and all(ledger.outputs[one.unit].labelling == settings.labelling for one in scan.entries)
    )


def _missing_parts(scan: Scan, file: Entry) -> list[Entry]:
    piece = file._replace(offset=scan.offset, parts=scan.parts, scan=scan.entries[0].scan)
    return [piece._replace(part=part) for part in scan.missing_parts()]


def _confirmed(content: Content, file: Entry, found: Comparison) -> list[Entry]:
    """The entries, now that the file is known to hold just what they were read from."""
    known: dict[str, Any] = dict(zip(Entry._fields[1:4], file[1:4], strict=True))
    known |= found.whole._asdict() if found.whole else {}
    earlier = [entry for scan in content.scans[:-1] for entry in scan.entries]
    return [*earlier, *(entry._replace(**known) for entry in content.last.entries)]
