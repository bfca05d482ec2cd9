"""`han report` on ten million rows, which are copies of one real run's output."""

import argparse
import json
import resource
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.harness import HAN, command, hardware, scratch, table
from pipeline import label_corpus

_NIGHTS = 30


def _repeat(real: Path, copy: Path, times: int) -> None:
    """Hard links spare the disk, and still have to be decoded one by one."""
    record = json.loads(next(real.glob("runs/*.json")).read_text())
    for subfolder in ("labels", "runs"):
        (copy / subfolder).mkdir(parents=True)
    for number in range(times):
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number * _NIGHTS // times)
        run_id = f"{started:%Y%m%dT%H%M%S}Z-00000000"
        night = {**record, "run_id": run_id, "started": started.isoformat()}
        (copy / f"runs/{run_id}.json").write_text(json.dumps(night))
        for unit, file in enumerate(real.glob("labels/*.parquet")):
            (copy / f"labels/{run_id}-{number:05}{unit:05}.parquet").hardlink_to(file)
    shutil.copy(real / "_SUCCESS", copy)


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="any input of `han label`")
    parser.add_argument("--model", default="sentiment")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--keep", action="append", default=[], metavar="FIELD")
    call = parser.parse_args()
    with scratch() as folder:
        record = label_corpus(call.corpus, call.model, folder / "real", keep=tuple(call.keep))
        assert record
        each = record["counts"]["labelled"]
        _repeat(folder / "real", folder / "out", times := -(-call.rows // each))
        before = _child_seconds()
        _, peak = command(1, *HAN, "report", folder / "out")
        row = table("rows", f"CPU time on {hardware()}", "peak memory", "page")
        size = (folder / "out/report.html").stat().st_size
        seconds = _child_seconds() - before
        row(f"{each * times:,}", f"{seconds:.0f} s", f"{peak:.2f} GB", f"{size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
