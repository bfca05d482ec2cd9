"""The launcher's time and memory on a simulated listing: python -m benchmarks.planning

Each night is a process of its own that does all that `han label` does before workers start. Only
the S3 client is replaced, by one that makes up its listing. The output folder is on disk.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

_DOCUMENT = b'{"text": "A dull film."}\n'
_PAGE = 1000


class _Client:
    def __init__(self, files: int, changed: int) -> None:
        self.files, self.changed, self.requests = files, changed, 0

    def get_paginator(self, _: str) -> "_Client":
        return self

    def paginate(self, **_: str) -> Iterator[dict[str, Any]]:
        for start in range(0, self.files, _PAGE):
            self.requests += 1
            yield {"Contents": list(map(self._entry, range(start, min(start + _PAGE, self.files))))}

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
    from pipeline import job
    from pipeline.output.folder import LABELS, LEDGER
    from pipeline.planning.ledger import Ledger
    from pipeline.storage import s3

    libraries, client = _peak_megabytes(), _Client(files, changed)
    started, cpu = time.perf_counter(), time.process_time()
    with (
        mock.patch.object(s3.boto3.Session, "client", return_value=client),
        mock.patch("apache_beam.Pipeline.run"),
    ):
        job.label_corpus(
            "s3://corpus/reviews",
            "sentiment",
            output,
            workers=128,
            device="cpu",
            beam_options=["--no_wait_until_finish"],
        )
    seconds, cpu, peak = time.perf_counter() - started, time.process_time() - cpu, _peak_megabytes()

    ledger = Ledger.from_bytes((output / LEDGER).read_bytes())
    (output / LABELS).mkdir(exist_ok=True)
    for unit in ledger.planned()["unit"].unique():  # as the workers would have
        (output / LABELS / f"{unit}.parquet").touch()
    memory = f"{libraries:.0f} | {peak - libraries:.0f} | {peak:.0f}"
    return f"{seconds:.1f} | {cpu:.1f} | {memory} | {client.requests:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_000_000)
    files = parser.parse_args().files
    print(f"| {files:,} files | seconds | CPU s | MB: imports | planning | peak | input requests |")
    print("|---|---|---|---|---|---|---|")
    nights = {"first night": 0, "nothing new": 0, "1% changed": files // 100}
    with tempfile.TemporaryDirectory() as folder:
        for name, changed in nights.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(_night, Path(folder), files, changed).result()
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
