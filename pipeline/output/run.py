"""A run's steps, from taking the folder to the commit. Each can be retried, on any machine.

    begin -> suspects -> compare -> plan -> (the units) -> settle -> rewrite -> commit

They pass their results on through the folder, since a million files would not fit in a job's graph.
"""

import json
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.extents import Extent
from pipeline.monitoring.counts import Tally, first_few
from pipeline.monitoring.drift import Profile
from pipeline.output import journal
from pipeline.output.commit import commit
from pipeline.output.folder import LEDGER, RUNS, SUCCESS, WAITING, OwnedFolder, waiting_name
from pipeline.output.inventory import Stored, read_ledger, read_receipts, take_stock
from pipeline.output.rewrite import Rewrite, plan_rewrites, rewrite
from pipeline.planning.changes import Changes, Comparisons
from pipeline.planning.comparing import Comparison, compare, still_holds
from pipeline.planning.diff import plan
from pipeline.planning.entries import Entry, contents_of, from_table
from pipeline.planning.ledger import Ledger, Output, by_name
from pipeline.planning.listing import Listing
from pipeline.planning.replacing import settle
from pipeline.planning.settings import Settings
from pipeline.planning.tables import is_in, where, with_column
from pipeline.planning.trial import trial_unit
from pipeline.planning.units import Unit, units_of
from pipeline.storage import in_parallel, write_bytes

_MOST_SUSPECTS = 10_000  # in one element, which is a few megabytes


@dataclass(frozen=True)
class Run:
    """All that the workers need to know. It is small, since it travels in the job's graph."""

    folder: OwnedFolder
    settings: Settings
    # Each model's output on its validation data.
    profiles: Mapping[str, Profile | None] = field(default_factory=dict)
    started: float = field(default_factory=time.time)

    def begin(self, seen: Stored | None = None) -> Ledger:
        """Take the folder, and pick up whatever an earlier run left."""
        self.folder.take()
        journal.finish_earlier(self.folder)
        return take_stock(self.folder, read_ledger(self.folder, seen).ledger)

    def hand_over(self, ledger: Ledger, listing: Listing) -> None:
        """Leave for the workers what the launcher has found."""
        write_bytes(self.folder / self._own("listing"), listing.to_bytes())
        if self.settings.limit:  # which needs no plan
            ledger = _noting(ledger, {"to_read": len(listing.files), "grown": 0, "moved": 0}, {})
        self._save(replace(ledger, run_id=self.folder.run_id))

    def suspects(self) -> Iterator[list[Entry]]:
        if (ledger := self._ledger()) and "to_read" not in ledger.notes["files"]:
            files, entries = Changes(self._listing(), ledger, self.settings).suspects()
            candidates = Ledger(outputs=ledger.outputs, entries=entries)
            write_bytes(self.folder / self._own("candidates"), candidates.to_bytes())
            size = min(_MOST_SUSPECTS, math.ceil(len(files) / self.settings.workers) or 1)
            yield from (from_table(files.slice(n, size)) for n in range(0, len(files), size))

    def compare(self, files: list[Entry]) -> str:
        candidates = Ledger.from_bytes(self.folder.read(self._own("candidates")))
        found = compare(files, candidates, self.settings.options)
        name = waiting_name(self.folder.run_id, "json")
        write_bytes(
            self.folder / name, json.dumps({os.fsdecode(k): v for k, v in found.items()}).encode()
        )
        return name

    def plan(self, compared: Iterable[str]) -> Iterator[Unit]:
        if not (ledger := self._ledger()):
            return
        if self.settings.limit:
            yield trial_unit(self._listing(), self.settings)
            return
        if "to_read" not in ledger.notes["files"]:  # a retry must give the same units
            comparisons = {
                os.fsencode(source): Comparison(heads, matches, whole and Extent(*whole))
                for name in compared
                for source, (heads, matches, whole) in json.loads(self.folder.read(name)).items()
            }
            changes = Changes(listing := self._listing(), ledger, self.settings)
            self._save(ledger := self.planned(ledger, listing, changes, comparisons))
        yield from units_of(self._own_pieces(ledger))

    def planned(
        self, ledger: Ledger, listing: Listing, changes: Changes, comparisons: Comparisons
    ) -> Ledger:
        if comparisons:  # the store is asked only about files whose content has turned up elsewhere
            sure, doubtful = changes.moves(comparisons)
            left = {*(content.source for content in sure.values()), *doubtful.values()}
            listing = replace(
                listing, gone=listing.gone | listing.find_gone(left - changes.changed)
            )
        return _noting(*plan(listing, ledger, self.settings, comparisons, changes))

    def settle(self, tally: Tally) -> list[Rewrite]:
        if not (ledger := self._ledger()):
            return []
        if "counts" not in ledger.notes:
            self._save(ledger := self.settled(ledger, self._listing(), tally))
        return self.rewrites(ledger)

    def rewrites(self, settled: Ledger) -> list[Rewrite]:
        return plan_rewrites(self.folder, settled, self.settings.overwrite)

    def settled(self, ledger: Ledger, listing: Listing, tally: Tally) -> Ledger:
        ledger = ledger.with_receipts(read_receipts(self.folder, sorted(tally.receipts)))
        if len(self._own_pieces(ledger)):
            raise RuntimeError("a unit that was planned did not finish: run the job again")
        ledger, faults = settle(self._verified(ledger), listing, self.settings)
        summary = tally.run_summary(by_name(self.settings.labelling["model"]))
        named = {"damaged_files": first_few(tally.damaged | faults), **summary}
        return replace(ledger, notes={**ledger.notes, **named})

    def rewrite(self, task: Rewrite) -> tuple[str, Output]:
        return rewrite(task, self.folder)

    def commit(self, rewritten: Iterable[tuple[str, Output]]) -> dict[str, Any]:
        if ledger := self._ledger():
            return self.committed(ledger, rewritten)
        self.folder.publish(SUCCESS, b"")
        return self.record()

    def committed(self, ledger: Ledger, rewritten: Iterable[tuple[str, Output]]) -> dict[str, Any]:
        ledger = replace(ledger, outputs=ledger.outputs | dict(rewritten))
        return commit(self.folder, ledger, self.settings.overwrite, self.profiles, self.started)

    def record(self) -> dict[str, Any]:
        return dict(json.loads(self.folder.read(f"{RUNS}/{self.folder.run_id}.json")))

    def _verified(self, ledger: Ledger) -> Ledger:
        """A file that changed under its readers may only have grown. Then what they read holds."""
        changed = set(ledger.pending["source"].filter(ledger.pending["changed"]).to_pylist())
        scans = contents_of(where(ledger.pending, is_in(ledger.pending["source"], changed)))
        before = contents_of(where(ledger.entries, is_in(ledger.entries["source"], changed)))

        def holds(source: bytes) -> bool:
            scan, own = scans[source].last, before[source].entries if source in before else []
            read = [
                one for one in own if one.offset < scan.offset or one.scan == scan.entries[0].scan
            ]
            return still_holds(source, [*read, *scan.entries], self.settings.options)

        held = [source for source, ok in zip(scans, in_parallel(holds, scans), strict=True) if ok]
        still = pc.and_not(ledger.pending["changed"], is_in(ledger.pending["source"], held))
        return replace(ledger, pending=with_column(ledger.pending, "changed", still))

    def _own_pieces(self, ledger: Ledger) -> pa.Table:
        return where(ledger.planned, pc.starts_with(ledger.planned["unit"], self.folder.run_id))

    def _ledger(self) -> Ledger | None:
        """None once the run has committed, which a runner that starts the job again will find."""
        journal.finish_earlier(self.folder)
        ledger = Ledger.from_bytes(self.folder.read(LEDGER))
        self.folder.check_owner()
        if ledger.run_id != self.folder.run_id:
            raise RuntimeError(f"the ledger in {self.folder.path} was replaced: run the job again")
        return ledger if ledger.notes else None

    def _save(self, ledger: Ledger) -> None:
        self.folder.publish(LEDGER, ledger.to_bytes())

    def _listing(self) -> Listing:
        return Listing.from_bytes(self.folder.read(self._own("listing")))

    def _own(self, name: str) -> str:
        return f"{WAITING}/{self.folder.run_id}.{name}"


def _noting(ledger: Ledger, counts: dict[str, int], doubts: dict[bytes, bytes]) -> Ledger:
    alike = first_few({source: os.fsdecode(like) for source, like in doubts.items()})
    files = {
        **ledger.notes["files"],
        **counts,
        "maybe_moved": len(doubts),
        "maybe_moved_from": alike,
    }
    return replace(ledger, notes={**ledger.notes, "files": files})
