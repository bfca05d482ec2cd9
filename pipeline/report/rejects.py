"""The records that got no label: how many, from which files, and the latest few."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow.compute as pc

from pipeline.formats import REJECT_SCHEMA, Layout, ReadOptions, layout
from pipeline.formats.workbook import SHEET_POSITIONS
from pipeline.monitoring.counts import frequencies
from pipeline.output.folder import REJECTS, Folder
from pipeline.report.row_groups import Group, every_group, read, read_rows, these_groups

_EXAMPLES = 3  # of each reason
_Record = Mapping[str, Any]


class Rejects:
    def __init__(self, folder: Folder, records: Mapping[str, _Record | None]) -> None:
        self.path = folder / REJECTS
        self.reasons, self.by_run = Counter[str](), Counter[str]()
        self.sources: dict[str, Counter[str]] = defaultdict(Counter)  # by reason
        self.examples: dict[str, list[dict[str, Any]]] = defaultdict(list)  # the latest first
        found: dict[str, list[tuple[Group, int]]] = defaultdict(list)
        for group, file in every_group(folder, REJECTS):
            rows = read(file, group, {"reason": "reason", "source": "source"})
            self.by_run[group.run_id] += len(rows)
            for reason, count in frequencies(rows["reason"]).items():
                own = pc.indices_nonzero(pc.equal(rows["reason"], reason))
                self.reasons[reason] += count
                self.sources[reason].update(frequencies(rows["source"].take(own)))
                found[reason] += [(group, row) for row in own[-_EXAMPLES:].to_pylist()]

        def age(place: tuple[Group, int]) -> tuple[Any, ...]:
            run_id = place[0].run_id  # which tells only the second
            return run_id.partition("-")[0], (records.get(run_id) or {}).get("started", ""), place

        for reason, places in found.items():
            for group, row in sorted(places, key=age, reverse=True)[:_EXAMPLES]:
                self.examples[reason].append(
                    _example(folder, group, row, records.get(group.run_id))
                )


def _example(folder: Folder, group: Group, row: int, record: _Record | None) -> dict[str, Any]:
    columns = {name: name for name in REJECT_SCHEMA.names}
    ((_, reject),) = (
        found
        for _, file in these_groups(folder, [group])
        for found in read_rows(file, group, columns, [row])
    )
    named = record["settings"].get("format") if record else None
    kind = layout(reject["source"], ReadOptions(format=named))
    return {**reject, "place": _place(reject["position"], kind)}


def _place(position: int, kind: Layout | None) -> str:
    if kind and kind.format == "parquet":
        return f"row index {position:,}"
    if kind and kind.format == "xlsx":
        sheet, row = divmod(position, SHEET_POSITIONS)
        return f"row {row:,} of sheet {sheet + 1}"
    return f"byte {position:,}" + (" once decompressed" if kind and kind.compression else "")
