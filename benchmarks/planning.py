"""Planning's time and memory on a simulated listing: python -m benchmarks.planning

Each night is a process of its own that does all that `han label` does except read and label. The S3
client makes up its listing, and each unit's receipt is made up too. The output folder is on disk.
"""

import argparse
import io
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

_DOCUMENT = b'{"text": "A dull film."}\n'
_PAGE = 1000


class _Client:
    def __init__(self, files: int, changed: int) -> None:
        self.files, self.changed, self.requests = files, changed, 0

    def list_objects_v2(self, ContinuationToken: str = "0", **_: str) -> dict[str, Any]:
        self.requests += 1
        stop = min((start := int(ContinuationToken)) + _PAGE, self.files)
        page = list(map(self._entry, range(start, stop)))
        return {"Contents": page, "NextContinuationToken": str(stop) if stop < self.files else None}

    def _entry(self, number: int) -> dict[str, Any]:
        key = f"reviews/day={number // 3000:04}/part-{number:08}.jsonl"
        tag = (number + self.files * (number < self.changed)) * 0x9E3779B97F4A7C15F39CC0605CEDC835
        return {"Key": key, "Size": 1_300_000, "ETag": f"{tag % 2**128:032x}"}

    def head_object(self, **_: str) -> dict[str, Any]:
        self.requests += 1
        return {"ContentLength": len(_DOCUMENT), "ETag": "0"}

    def get_object(self, **_: str) -> dict[str, Any]:
        self.requests += 1
        return {"Body": io.BytesIO(_DOCUMENT)}


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def _night(output: Path, files: int, changed: int) -> str:
    from pipeline import graph, job  # noqa: F401 - so that the imports are not counted as planning
    from pipeline.monitoring.counts import Tally
    from pipeline.output.folder import LABELS, waiting_name
    from pipeline.planning.entries import from_table, to_table
    from pipeline.planning.ledger import Ledger, Output, State
    from pipeline.storage import s3, write_bytes

    libraries, client, marks = _peak_megabytes(), _Client(files, changed), [time.process_time()]
    rng = random.Random(0)

    def as_the_workers(launch: Any, run: Any) -> None:
        marks.append(time.process_time())
        launcher.append(_peak_megabytes())
        tally, folder, making_up = Tally(), run.folder, 0.0
        for unit in run.plan([]):
            started = time.process_time()
            read = (
                one._replace(rows=1, digest=rng.getrandbits(64), head=rng.getrandbits(64))
                for one in from_table(unit.entries)
            )
            write_bytes(folder / (name := waiting_name(folder.run_id, "rows")), b"")
            made = Output(
                State.WAITING,
                run.settings.labelling,
                rows=len(unit.entries),
                waiting={LABELS: name},
            )
            receipt = Ledger(outputs={unit.key: made}, pending=to_table(read))
            tally.receipts.append(waiting_name(folder.run_id, "receipt"))
            write_bytes(folder / tally.receipts[-1], receipt.to_bytes())
            making_up += time.process_time() - started
        tasks = run.settle(tally)
        run.commit([(task.unit, task.output._replace(rows=task.rows)) for task in tasks])
        marks.append(time.process_time() - making_up)

    launcher: list[float] = []
    with (
        mock.patch.object(s3.boto3.Session, "client", return_value=client),
        mock.patch.object(job, "_run_graph", as_the_workers),
        mock.patch("os.fsync"),
    ):
        job.label_corpus("s3://corpus/reviews", "sentiment", output, workers=128, device="cpu")
    start, launched, ended = [*marks, *[time.process_time()] * 2][:3]
    memory = [peak - libraries for peak in (*launcher, _peak_megabytes())]
    return (
        f"{launched - start:.1f} | {memory[0]:.0f} | {ended - launched:.1f} | {memory[-1]:.0f} | "
        f"{libraries:.0f} | {client.requests:,}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_000_000)
    files = parser.parse_args().files
    print(f"| {files:,} files | launcher: CPU s | MB | workers: CPU s | MB | imports | requests |")
    print("|---|---|---|---|---|---|---|")
    nights = {"first night": 0, "nothing new": 0, "1% changed": files // 100}
    with tempfile.TemporaryDirectory() as folder:
        for name, changed in nights.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(_night, Path(folder), files, changed).result()
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
