"""A run's last step: its record and the success marker."""

import json
import time
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pipeline.formats import REJECT_SCHEMA
from pipeline.monitoring.counts import Tally
from pipeline.monitoring.drift import find_drift
from pipeline.output.folder import REJECTS, RUNS, SUCCESS, Folder
from pipeline.output.run import Run, unplanned_files
from pipeline.output.writer import StagedParquet
from pipeline.planning.ledger import FORMAT_VERSION

# Keeps `rejects/` readable when nothing was rejected.
_NO_REJECTS = f"{REJECTS}/empty.parquet"
_TOLERATED_REJECTS = 0.1  # more than this is a wrong call or a broken export, not a few bad records
_RECORDS_READ = 30  # enough to find a week of runs that are large enough to compare with


def commit(tally: Tally, run: Run) -> dict[str, Any]:
    """Write the run's record and the success marker. It reads no labels."""
    folder, finished = run.folder, time.time()
    if tally.counts["units"] and run.about:
        # What an overtaken run was still copying into place. The ledger proves that we are owner.
        listed = unplanned_files(folder, set())
        planned = set(run.ledger().rows["unit"].unique().to_pylist())
        for name in set(listed) & set(unplanned_files(folder, planned)):
            folder.store.delete(folder / name)
    record = {
        "format_version": FORMAT_VERSION,
        "settings": {},
        "run_id": folder.run_id,
        "han_pipeline": version("han-pipeline"),
        "started": datetime.fromtimestamp(run.started, UTC).isoformat(),
        "seconds": round(finished - run.started, 3),
        **run.about,
        **tally.summary(),
        "problems": _problems(tally),
    }
    earlier = earlier_records(folder, folder.run_id)
    record["drift"] = find_drift(record, earlier, run.profile)
    StagedParquet(folder, _NO_REJECTS, REJECT_SCHEMA).publish()
    folder.publish_bytes(f"{RUNS}/{folder.run_id}.json", json.dumps(record, indent=1).encode())
    folder.publish_bytes(SUCCESS, b"")
    return record


def earlier_records(folder: Folder, run_id: str) -> list[dict[str, Any]]:
    """The latest few records but this run's own, which a retried commit would find."""
    records = folder.records(_RECORDS_READ + 1).items()
    found = [record for earlier, record in records if record and earlier != run_id]
    return sorted(found, key=lambda record: record["started"])


def _problems(tally: Tally) -> list[str]:
    counts = tally.counts
    problems = {
        "a file could not be read to its end": bool(tally.damaged),
        "over a tenth of the records were rejected": (
            counts["rejected"] > _TOLERATED_REJECTS * counts["read"]
        ),
        "no record was labelled": counts["units"] > 0 and counts["labelled"] == 0,
    }
    return [problem for problem, found in problems.items() if found]
