"""The folder's rule: rows leave only when their replacement is complete. It is pure."""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.planning.diff import Settings
from pipeline.planning.entries import Entry, Scan, contents_of, to_table
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import Listing
from pipeline.planning.tables import first_index, is_in, where

_ROWS_STAY = "its earlier rows stay"


class Settled(NamedTuple):
    ledger: Ledger
    faults: dict[bytes, str]  # the files that are not wholly labelled, and why


def accept(ledger: Ledger, prune: bool = False) -> Settled:
    """Put each pending scan in place of what it replaces, refuse it, or leave it to be finished."""
    entries, pending = ledger.entries, ledger.pending
    # The usual scan is all of a new file, read without trouble.
    first = first_index(pending["source"], pending["source"])
    usual = (np.bincount(first)[first] == 1) & (pending["parts"].to_numpy() == 1)
    usual &= np.asarray(pc.is_valid(pending["version"]), bool) & (pending["offset"].to_numpy() == 0)
    usual &= first_index(pending["source"], entries["source"]) < 0
    arriving = contents_of(where(pending, ~usual))
    affected = is_in(entries["source"], arriving)
    standing = contents_of(where(entries, affected))

    accepted, waiting, faults = list[Entry](), list[Entry](), dict[bytes, str]()
    for source, content in arriving.items():
        own = standing[source].entries if source in standing else []
        for scan in content.scans:
            name = scan.entries[0].scan
            # Some of its parts may have been accepted before, from a run that was killed.
            whole = Scan([*(entry for entry in own if entry.scan == name), *scan.entries])
            others = [entry for entry in own if entry.scan != name]
            staying = [_cut(entry) for entry in others if entry.offset < scan.offset]
            leaving = sum(one.rows for one in others) - sum(one.rows for one in staying)
            if any(entry.changed for entry in scan.entries):
                faults[source] = "the file changed while it was being read"
            elif not leaving or _replaces(whole, leaving, prune):
                own = [*staying, *whole.entries]
                faults |= {source: whole.damage} if whole.damage else {}
            elif not whole.complete:
                waiting += scan.entries
            else:
                faults[source] = f"{_why_refused(whole)}; {_ROWS_STAY}"
        accepted += own
    tables = [where(entries, ~affected), where(pending, usual), to_table(accepted)]
    return Settled(
        replace(ledger, entries=pa.concat_tables(tables), pending=to_table(waiting)), faults
    )


def settle(ledger: Ledger, listing: Listing, settings: Settings) -> Settled:
    """The ledger as a run leaves it, when it has read all that it planned."""
    ledger, faults = accept(ledger, settings.prune)
    for source in pc.unique(ledger.planned["source"]).to_pylist():
        faults.setdefault(
            source, "a run that was stopped left it unfinished, and it is not listed now"
        )
    faults |= {os.fsencode(path): reason for path, reason in listing.unreadable.items()}
    entries, outputs = ledger.entries, ledger.outputs
    leaving = is_in(entries["source"], listing.gone if settings.prune else ())
    if settings.overwrite:
        old = {unit for unit, one in outputs.items() if settings.redoes(one.state, one.labelling)}
        leaving |= is_in(entries["unit"], old) & ~is_in(entries["source"], faults)
        for path in listing.unreadable:
            leaving &= ~np.asarray(pc.starts_with(entries["source"], os.fsencode(f"{path}/")), bool)
        outputs = {unit: one._replace(foreign=False) for unit, one in outputs.items()}
    none = to_table([])
    return Settled(
        replace(
            ledger, outputs=outputs, entries=where(entries, ~leaving), pending=none, planned=none
        ),
        faults,
    )


def _replaces(scan: Scan, leaving: int, prune: bool) -> bool:
    if not scan.complete:
        return False
    if scan.offset:  # all that leaves is the half-written end of the file, which it has read again
        return not scan.damage or scan.rows >= leaving
    is_empty = not scan.entries[0].size or not (
        scan.damage or any(one.rejects for one in scan.entries)
    )
    if scan.damage or not scan.rows:
        return prune and is_empty and not scan.rows
    # A file that was still being written is not all there yet.
    return scan.version is not None or scan.rows >= leaving


def _why_refused(scan: Scan) -> str:
    if scan.damage and scan.entries[0].size:
        return scan.damage
    return "the file was still being written" if scan.rows else "the file has no document"


def _cut(entry: Entry) -> Entry:
    """Without its open records, which the next scan has read again."""
    if not (entry.open_rows or entry.open_rejects):
        return entry
    rows, rejects = entry.rows - entry.open_rows, entry.rejects - entry.open_rejects
    return entry._replace(rows=rows, rejects=rejects, open_rows=0, open_rejects=0, cut=True)
