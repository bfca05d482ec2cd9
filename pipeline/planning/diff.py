"""The difference between the input and the output, as a plan. It touches neither."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import Setting, UsageError
from pipeline.formats import ReadOptions
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import FILES_SCHEMA, Listing
from pipeline.planning.tables import first_index, where, with_column
from pipeline.planning.units import PIECES_SCHEMA, plan_units


@dataclass(frozen=True)
class Settings:
    run_id: str
    options: ReadOptions
    kept: pa.Schema
    labelling: dict[str, Any]  # all that decides what a row holds, as JSON has it
    workers: int


class Plan(NamedTuple):
    ledger: Ledger  # the finished rows that stand, and those of `pieces`
    pieces: pa.Table  # what to read, by unit


def plan(listing: Listing, ledger: Ledger, settings: Settings) -> Plan:
    """`ledger` holds finished units only. A file that is no longer listed keeps its rows."""
    _check_settings(ledger.settings, settings.labelling)
    rows, files = ledger.rows, listing.files
    listed_at = first_index(rows["source"], files["source"])
    listed = listed_at >= 0
    versions = files["version"].take(pa.array(listed_at, mask=~listed))
    same = np.asarray(pc.equal(versions, rows["version"]).fill_null(False), bool)
    stale = np.asarray(rows["stale"], bool) | (listed & ~same)
    is_new = np.ones(len(files), bool)
    is_new[listed_at[listed & ~stale]] = False

    leftovers = _missing_parts(where(rows, listed & ~stale & (rows["parts"].to_numpy() > 1)))
    work = where(files, is_new), leftovers
    pieces = plan_units(*work, settings.options, settings.workers, settings.run_id)
    standing = pc.is_in(rows["unit"], pc.unique(rows["unit"].filter(~stale)))
    rows = where(with_column(rows, "stale", pa.array(stale)), standing)
    rows = pa.concat_tables([rows, pieces.append_column("stale", pa.repeat(False, len(pieces)))])
    kept = ledger.kept if len(ledger.rows) else settings.kept
    return Plan(Ledger(settings.run_id, settings.labelling, kept, rows), pieces)


def _check_settings(before: dict[str, Any], now: dict[str, Any]) -> None:
    if differences := [
        f"{name} {json.dumps(value)}, not {json.dumps(now.get(name))}"
        for name, value in before.items()
        if value != now.get(name)
    ]:
        raise UsageError(
            f"the output folder holds labels made with {'; '.join(differences)}: repeat those "
            "settings, choose another folder, or replace them with ",
            Setting("overwrite", True),
        )


def _missing_parts(split: pa.Table) -> pa.Table:
    by_file = split.group_by([*FILES_SCHEMA.names, "parts"]).aggregate([("part", "list")])
    missing = [
        {**file, "part": part}
        for file in by_file.to_pylist()
        for part in np.setdiff1d(np.arange(file["parts"]), file["part_list"])
    ]
    return pa.Table.from_pylist(missing, PIECES_SCHEMA)
