"""The difference between the input and the ledger, as a plan. It touches neither."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline.formats.fields import partition_values
from pipeline.formats.options import ReadOptions, known_layout, layout
from pipeline.formats.streams import split_rule
from pipeline.planning.changes import Changes, Comparisons
from pipeline.planning.comparing import Comparison
from pipeline.planning.entries import (
    Content,
    Entry,
    Scan,
    contents_of,
    from_table,
    to_table,
    with_defaults,
)
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import Listing
from pipeline.planning.settings import Settings
from pipeline.planning.tables import first_index, is_in, where, with_column
from pipeline.planning.units import plan_units

_NO_MATCH = Comparison([], {})


class Plan(NamedTuple):
    ledger: Ledger  # with the moves applied, and what is to be read as `planned`
    counts: dict[str, int]  # of files: to_read, grown, moved
    doubts: dict[bytes, bytes]  # a file that is labelled as new, and the one that it is like


def plan(
    listing: Listing,
    ledger: Ledger,
    settings: Settings,
    comparisons: Comparisons,
    changes: Changes | None = None,
) -> Plan:
    """`comparisons` are those of `Changes.suspects`. No entry leaves here unless it is replaced."""
    changes = Changes(listing, ledger, settings) if changes is None else changes
    moves = changes.moves(comparisons, listing.gone)
    has_moved = is_in(changes.new["source"], moves.sure)
    files = changes.files | {one.source: one for one in from_table(where(changes.new, has_moved))}
    contents = _after_moves(changes.contents, moves.sure, comparisons)
    half_done = {source: one.last for source, one in contents_of(ledger.pending).items()}

    entries, to_read, leftovers, resumed = list[Entry](), list[Entry](), list[Entry](), set[bytes]()
    for source, file in files.items():
        content, found = contents.get(source), comparisons.get(source, _NO_MATCH)
        kept = content.entries if content else []
        if content and not _is_read_alike(content, settings.options):
            # Without a version it does not pass for done, should this run be killed.
            content, kept = None, [entry._replace(version=None) for entry in kept]
        elif content and changes.needs_redoing(content):
            content = None  # it is only there to be replaced
        scan = half_done.get(source)
        if scan and (content or not scan.offset) and _resumes(scan, file, ledger, settings):
            leftovers += _missing_parts(scan, file)
            resumed.add(source)
        elif content and content.is_chained() and _resumes(content.last, file, ledger, settings):
            leftovers += _missing_parts(content.last, file)
        elif content and _is_all_there(content, file, found):
            kept = _confirmed(content, file, found)
        else:
            to_read.append(file._replace(offset=_done_up_to(content, found) if content else 0))
        entries += kept

    begun = pa.concat_tables([with_defaults(where(changes.new, ~has_moved)), to_table(to_read)])
    begun = with_column(begun, "scan", pa.repeat(pa.scalar(settings.run_id), len(begun)))
    pieces = plan_units(begun, to_table(leftovers), settings)
    left = {content.source for content in moves.sure.values()}
    others = where(ledger.entries, ~is_in(ledger.entries["source"], files.keys() | left))
    # What an earlier run left undone is owed still, unless this run sees to it.
    listed = first_index(ledger.planned["source"], listing.files["source"]) >= 0
    owed = where(ledger.planned, ~listed & ~is_in(ledger.planned["source"], left))
    ledger = replace(
        ledger,
        run_id=settings.run_id,
        entries=pa.concat_tables([others, to_table(entries)]),
        pending=where(ledger.pending, is_in(ledger.pending["source"], resumed)),
        planned=pa.concat_tables([owed, pieces]),
    )
    counts = {
        "to_read": len(begun) + len({entry.source for entry in leftovers}),
        "grown": sum(file.offset > 0 for file in to_read),
        "moved": len(moves.sure),
    }
    return Plan(ledger, counts, moves.doubtful)


def _is_all_there(content: Content, file: Entry, found: Comparison) -> bool:
    ends_alike = found.matches.get(str(content.fingerprint), False) and not content.last.damage
    return content.is_whole() and (content.version == file.version or ends_alike)


def _done_up_to(content: Content, found: Comparison) -> int:
    """Where reading goes on, if the file still begins with this content."""
    goes_on = content.is_whole() and content.fingerprint in found.matches
    return content.last.settled if goes_on and content.settled_records() else 0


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
    """A new name may give another format, and a new folder other partition values to keep."""

    def reading(name: str) -> object:
        values = partition_values(name).items()
        read = {one for one in values if options.keep_all or one[0] in fields}
        return (how := layout(name, options)) and (how.format, frozenset(read))

    fields = options.names(options.kept_types())
    names = {name for one in content.entries for name in (one.source, one.labelled_as) if name}
    return len({reading(os.fsdecode(name)) for name in names} - {None}) < 2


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
    planned = ("offset", "parts", "scan", "laps", "lap_bytes")
    piece = file._replace(**{name: getattr(scan.entries[0], name) for name in planned})
    return [piece._replace(part=part) for part in scan.missing_parts()]


def _confirmed(content: Content, file: Entry, found: Comparison) -> list[Entry]:
    """The entries, now that the file is known to hold just what they were read from."""
    known: dict[str, Any] = dict(zip(Entry._fields[1:4], file[1:4], strict=True))
    if found.whole:
        known |= found.whole._replace(rule=content.entries[0].rule)._asdict()
    earlier = [entry for scan in content.scans[:-1] for entry in scan.entries]
    return [*earlier, *(entry._replace(**known) for entry in content.last.entries)]
