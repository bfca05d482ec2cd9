"""Entering label files that the ledger does not describe, by their `source` column.

They were made under format 1, whose ledger has only their plan; or are newer than a ledger that was
restored; or were copied in. Except in format 1, what they were read from is unknown, so an input
that is listed is labelled again, and replaces them.
"""

import base64
import contextlib
import json
import os
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from pipeline.formats.options import layout
from pipeline.formats.values import printable
from pipeline.monitoring.counts import frequencies
from pipeline.output.files import UnreadableOutput, batches_of, opened
from pipeline.output.folder import LABELS, REJECTS, Folder, run_of, unit_file
from pipeline.planning.entries import Entry, from_table, to_table
from pipeline.planning.ledger import Ledger, Output, State, options_of
from pipeline.planning.tables import is_in, where
from pipeline.storage import in_parallel

# Where format 1 named the inputs that it could not read to their end, and how it split files.
FORMAT_1_DAMAGED = "_han/damaged"
_FORMAT_1_RULES = {"range": "range", "stripe": f"stripe/{2**20}"}


class _Found(NamedTuple):
    schema: pa.Schema
    rows: Counter[str]  # by source
    rejects: Counter[str]


def adopt(folder: Folder, ledger: Ledger, sizes: dict[str, int]) -> Ledger:
    """`sizes` are those of the units' label files."""
    records = sorted(filter(None, folder.records().values()), key=lambda one: one["started"])
    own_runs = {run for one in records for run in (one["run_id"], *one.get("finishes", ()))}
    in_plan = is_in(ledger.planned["unit"], sizes)
    planned = _format_1_entries(folder, ledger, where(ledger.planned, in_plan))
    known = {*ledger.entries["source"].to_pylist(), *ledger.planned["source"].to_pylist()}

    outputs, entries = dict(ledger.outputs), list[Entry]()
    for unit, found in zip(sizes, in_parallel(lambda one: _read(folder, one), sizes), strict=True):
        if found is None:
            outputs[unit] = Output(State.BROKEN)
            continue
        is_own = unit in outputs or run_of(unit) in own_runs
        described = _describe(unit, found, planned.get(unit, []))
        # Rows from elsewhere may be of an older file of the same name, which ours do not replace.
        foreign = not is_own and any(entry.source in known for entry in described)
        entries += [] if foreign else described
        outputs[unit] = Output(
            State.PUBLISHED if is_own else State.FOUND,
            ledger.labelling if unit in planned else {},
            found.schema,
            sizes[unit],
            found.rows.total(),
            found.rejects.total(),
            foreign=foreign,
        )
    # The latest record may be newer than the ledger. Format 1 kept no total in either.
    rows = ledger.rows + sum(outputs[unit].rows for unit in planned)
    return replace(
        ledger,
        rows=records[-1].get("rows", {}).get("total", rows) if records else rows,
        outputs=outputs,
        entries=pa.concat_tables([ledger.entries, to_table(entries)]),
        planned=where(ledger.planned, ~in_plan),
    )


def _describe(unit: str, found: _Found, planned: list[Entry]) -> list[Entry]:
    """An entry for each source that has records in the unit, or is known to have none."""
    entries = {name: Entry(name.encode(), unit=unit) for name in found.rows + found.rejects}
    for entry in planned:
        if (name := printable(os.fsdecode(entry.source))) in entries or entry.version:
            entries[name] = entry
    return [
        one._replace(rows=found.rows[n], rejects=found.rejects[n]) for n, one in entries.items()
    ]


def _format_1_entries(folder: Folder, ledger: Ledger, planned: pa.Table) -> dict[str, list[Entry]]:
    marks = [json.loads(folder.read(name)) for name in folder.names(FORMAT_1_DAMAGED)]
    damaged = {base64.b64decode(source) for mark in marks for source in mark}
    options, by_unit = options_of(ledger.labelling), defaultdict(list)
    for entry in from_table(planned):
        how = layout(os.fsdecode(entry.source), options)
        rule = _FORMAT_1_RULES.get(how.splitting, "") if how else ""
        version = None if entry.source in damaged else entry.version
        by_unit[entry.unit].append(entry._replace(version=version, rule=rule))
    return by_unit


def _read(folder: Folder, unit: str) -> _Found | None:
    def sources(subfolder: str) -> Counter[str]:
        counts = Counter[str]()
        for batch in batches_of(folder, unit_file(subfolder, unit), ["source"]):
            counts.update(frequencies(batch["source"]))
        return counts

    try:
        with opened(folder, unit_file(LABELS, unit)) as file:
            found = _Found(file.schema_arrow.remove_metadata(), sources(LABELS), Counter())
    except (UnreadableOutput, KeyError):
        return None
    with contextlib.suppress(FileNotFoundError, UnreadableOutput):  # no reason to lose the labels
        found.rejects.update(sources(REJECTS))
    return found
