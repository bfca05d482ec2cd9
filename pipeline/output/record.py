"""A run's record: what it read, what that did to the folder, and whether anything is amiss."""

import time
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pipeline.formats.records import TELLING_MISCODED
from pipeline.monitoring.drift import Profile, find_drift
from pipeline.output.folder import LABELS, Folder, run_of, unit_file
from pipeline.planning.ledger import FORMAT_VERSION, LIMIT, Ledger, State

_TOLERATED_REJECTS = 0.1  # more than this is a wrong call or a broken export, not a few bad records
_RECORDS_READ = 30  # enough to find a week of runs that are large enough to compare with


def make_record(
    run_id: str, ledger: Ledger, staying: Collection[str], started: float
) -> dict[str, Any]:
    """All but its `drift`. The ledger's notes are what the earlier steps had to say."""

    def units(state: State) -> list[str]:
        return sorted(unit for unit, output in ledger.outputs.items() if output.state is state)

    def rows(units: Iterable[str]) -> int:
        return sum(ledger.outputs[unit].rows for unit in units if unit in staying)

    total, found, new = rows(staying), rows(units(State.FOUND)), units(State.WAITING)
    added = max(rows(new) + found, total - ledger.rows)  # the second, if the ledger was lost
    removed = ledger.rows + added - total
    record = {
        "format_version": FORMAT_VERSION,
        "run_id": run_id,
        "han_pipeline": version("han-pipeline"),
        "started": datetime.fromtimestamp(started, UTC).isoformat(),
        "seconds": round(time.time() - started, 3),
        **ledger.notes,
        "rows": {
            "before": ledger.rows,
            "added": added,
            "removed": removed,
            "total": total,
            "found": found,
        },
        "finishes": sorted(set(map(run_of, new)) - {run_id}),  # killed runs, which have no record
        "set_aside": [unit_file(LABELS, unit) for unit in units(State.BROKEN)],
    }
    return {**record, "problems": _problems(record)}


def by_model(record: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """For each of a run's models, the record as if it had been the only one, which is named ""."""
    if "models" not in record:
        return {"": record}
    settings, paths = record["settings"], record.get("model", {})
    return {
        name: record
        | own
        | {"model": paths.get(name, ""), "settings": settings | {"model": settings["model"][name]}}
        for name, own in record["models"].items()
    }


def with_drift(
    record: dict[str, Any], earlier: list[dict[str, Any]], profiles: Mapping[str, Profile | None]
) -> dict[str, Any]:
    """Each model is compared with its own earlier runs, whatever its name and company were."""
    before = [own for one in earlier for own in _one_a_hash(one)]
    drifts = {
        name: find_drift(
            own,
            [one for one in before if one["settings"]["model"] == own["settings"]["model"]],
            profiles.get(name),
        )
        for name, own in by_model(record).items()
    }
    if "models" not in record:
        return record | {"drift": drifts[""]}
    together = {
        **{
            verdict: any(one[verdict] for one in drifts.values()) for verdict in ("found", "judged")
        },
        "shifts": [
            shift | {"model": name, "message": f"for {name}, {shift['message']}"}
            for name, drift in drifts.items()
            for shift in drift["shifts"]
        ],
        "baselines": {},
    }
    models = {name: own | {"drift": drifts[name]} for name, own in record["models"].items()}
    return record | {"models": models, "drift": together}


def earlier_records(folder: Folder, run_id: str) -> list[dict[str, Any]]:
    """The latest few records but this run's own. A trial's few first rows are no baseline."""
    records = folder.records(_RECORDS_READ + 1).items()
    found = [record for earlier, record in records if record and earlier != run_id]
    return sorted((r for r in found if LIMIT not in r["settings"]), key=lambda r: r["started"])


def _one_a_hash(record: dict[str, Any]) -> Iterable[dict[str, Any]]:
    return {own["settings"]["model"]: own for own in by_model(record).values()}.values()


def _problems(record: dict[str, Any]) -> list[str]:
    read, labelled, rejected, units = (
        record["counts"][name] for name in ("read", "labelled", "rejected", "units")
    )
    had_work = read or (units and not record["rows"]["total"])
    problems = {
        "a file could not be read to its end": record["damaged_files"],
        "a file of labels was damaged": record["set_aside"],
        "over a tenth of the records were rejected": rejected > _TOLERATED_REJECTS * read,
        "some records are in another encoding": record["miscoded"]["records"] >= TELLING_MISCODED,
        "no record was labelled": had_work and not labelled,
    }
    return [problem for problem, found in problems.items() if found]
