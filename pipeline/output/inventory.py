"""What a folder really holds: its ledger, set right by the files that are there."""

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_intdigest

from han_model.errors import Setting, UsageError
from pipeline.output.adoption import adopt
from pipeline.output.folder import LABELS, LEDGER, WAITING, Folder, run_of_waiting
from pipeline.output.writer import RECEIPT
from pipeline.planning.ledger import Ledger, Output, State
from pipeline.planning.replacing import accept
from pipeline.planning.tables import is_in, where
from pipeline.storage import in_parallel
from pipeline.storage.store import StoreFault


class Stored(NamedTuple):
    ledger: Ledger
    digest: int | None = None  # of its file


def load_ledger(folder: Folder, or_start_again: bool) -> Ledger:
    ledger = read_ledger(folder).ledger
    if not or_start_again:
        check_described(folder, ledger)
    return ledger


def read_ledger(folder: Folder, seen: Stored | None = None) -> Stored:
    """An empty one if it is missing or damaged. One that was `seen` is not parsed again."""
    try:
        digest = xxh3_128_intdigest(content := folder.read(LEDGER))
        if seen and seen.digest == digest:
            return seen
        ledger = Ledger.from_bytes(content)
    except (UsageError, StoreFault, PermissionError):
        raise
    except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
        return Stored(Ledger())
    if ledger.labelling and not ledger.model:  # format 1 had it only in the records
        for record in filter(None, folder.records(1).values()):
            ledger = replace(ledger, model=record.get("model", ""))
    return Stored(ledger, digest)


def check_described(folder: Folder, ledger: Ledger) -> None:
    """Labels with no ledger were made with settings that are unknown, so the caller must say."""
    if not (ledger.labelling or ledger.notes) and folder.units(LABELS):
        raise UsageError(
            f"{folder.path} holds labels but no ledger that says how they were made: pass ",
            Setting("relabel", "all"),
            " to keep those of files that have gone, or ",
            Setting("overwrite", True),
        )


def read_receipts(folder: Folder, names: list[str]) -> list[Ledger]:
    return in_parallel(lambda name: Ledger.from_bytes(folder.read(name)), sorted(names))


def take_stock(folder: Folder, ledger: Ledger) -> Ledger:
    """With the units that a stopped run finished, and without those whose files are lost."""
    waiting, sizes = set(folder.names(WAITING)), folder.units(LABELS)
    # Any other run's receipts were in hand when this ledger was saved, or came too late.
    receipts = [n for n in waiting if n.endswith(RECEIPT) and run_of_waiting(n) == ledger.run_id]
    ledger = ledger.with_receipts(read_receipts(folder, receipts))

    def is_intact(unit: str, output: Output) -> bool:
        if output.state is State.WAITING:
            return waiting.issuperset(output.waiting.values())
        return output.state in (State.PUBLISHED, State.FOUND) and sizes.get(unit) == output.size

    lost = {unit for unit, output in ledger.outputs.items() if not is_intact(unit, output)}
    # Format 1 published a unit's rejects before its labels, so an unfinished unit may have some.
    lost.update(pc.unique(ledger.planned["unit"]).to_pylist())
    ledger = replace(
        ledger,
        outputs=ledger.outputs | dict.fromkeys(sorted(lost), Output(State.MISSING)),
        entries=where(ledger.entries, ~is_in(ledger.entries["unit"], lost)),
        pending=where(ledger.pending, ~is_in(ledger.pending["unit"], lost)),
    )
    if strangers := sorted(sizes.keys() - (ledger.outputs.keys() - lost)):
        ledger = adopt(folder, ledger, {unit: sizes[unit] for unit in strangers})
    return accept(ledger).ledger
