"""A run's last step: its record and the success marker."""

import json
import time
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from pipeline.formats import REJECT_SCHEMA
from pipeline.monitoring.counts import Tally
from pipeline.monitoring.drift import earlier_records, find_drift
from pipeline.output.folder import FORMAT_VERSION, REJECTS, RUNS, SUCCESS
from pipeline.output.run import Run
from pipeline.output.writer import StagedParquet

# Keeps `rejects/` readable when nothing was rejected.
_NO_REJECTS = f"{REJECTS}/empty.parquet"
_TOLERATED_REJECTS = 0.1


def commit(run: Run, tally: Tally) -> dict[str, Any]:
    """Write the run's record and the success marker. It reads no labels."""
    folder, finished = run.folder, time.time()
    if run.units not in (None, tally.counts["units"]):
        raise RuntimeError(f"{run.units} units were planned, but {tally.counts['units']} finished")
    record = {
        "format_version": FORMAT_VERSION,
        "run_id": folder.run_id,
        "han_pipeline": version("han-pipeline"),
        "started": datetime.fromtimestamp(run.started, UTC).isoformat(),
        "seconds": round(finished - run.started, 3),
        "settings": {"model": min(tally.models, default=None), **run.settings},
        **run.about,
        "files": run.files,
        **tally.summary(),
        "problems": _problems(tally),
    }
    profile = (run.validation or {}).get("profile")
    record["drift"] = find_drift(record, earlier_records(folder, folder.run_id), profile)
    StagedParquet(folder, _NO_REJECTS, REJECT_SCHEMA).publish()
    folder.publish_bytes(f"{RUNS}/{folder.run_id}.json", json.dumps(record, indent=1).encode())
    folder.publish_bytes(SUCCESS, b"")
    return record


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
