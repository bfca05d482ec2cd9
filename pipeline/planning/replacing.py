"""The folder's rule: rows leave only when their replacement is complete. It is pure."""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.planning.entries import Entry, Scan, contents_of, to_table
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import Listing
from pipeline.planning.settings import Settings
from pipeline.planning.tables import first_index, is_in, where

_OWED = "a run that was stopped left it unfinished, and it is not listed now"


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
        own, arrived = standing[source].entries if source in standing else [], list[Entry]()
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
                own, arrived = staying, [*arrived, *whole.entries]
                if whole.damage or not whole.complete:
                    faults[source] = whole.damage or "some of its parts were not read"
            elif not whole.complete:
                waiting += scan.entries
            else:
                faults[source] = f"{_why_refused(whole)}; its earlier rows stay"
        accepted += [*own, *arrived]
    tables = [where(entries, ~affected), where(pending, usual), to_table(accepted)]
    return Settled(
        replace(ledger, entries=pa.concat_tables(tables), pending=to_table(waiting)), faults
    )


def settle(ledger: Ledger, listing: Listing, settings: Settings) -> Settled:
    """The ledger as a run leaves it, when it has read all that it planned."""
    fresh = set(pc.unique(ledger.pending["unit"]).to_pylist())
    ledger, faults = accept(ledger, settings.prune)
    faults = dict.fromkeys(pc.unique(ledger.planned["source"]).to_pylist(), _OWED) | faults
    faults |= {os.fsencode(path): reason for path, reason in listing.unreadable.items()}
    entries, outputs = ledger.entries, ledger.outputs
    leaving = is_in(entries["source"], listing.gone if settings.prune else ())
    if settings.overwrite:
        old = {unit for unit, output in outputs.items() if settings.redoes(output)} - fresh
        leaving |= is_in(entries["unit"], old) & ~is_in(entries["source"], faults)
        for path in listing.unreadable:
            leaving &= ~pc.starts_with(entries["source"], os.fsencode(f"{path}/")).to_numpy()
    outputs = outputs | {
        unit: output._replace(foreign=False)  # and with no entries, it leaves
        for unit, output in outputs.items()
        if (settings.overwrite or output.is_trial) and not unit.startswith(settings.run_id)
    }
    entries, none = where(entries, ~leaving), to_table([])
    ledger = replace(ledger, outputs=outputs, entries=entries, pending=none, planned=none)
    return Settled(ledger, faults)


def _replaces(scan: Scan, leaving: int, prune: bool) -> bool:
    if not scan.complete:
        return False
    if scan.offset:  # all that leaves is the half-written end of the file, which it has read again
        return not scan.damage or scan.rows >= leaving
    if scan.damage or not scan.rows:
        no_record = not (scan.damage or any(entry.rejects for entry in scan.entries))
        return prune and (no_record or not scan.entries[0].size)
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
