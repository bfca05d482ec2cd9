"""What the benchmarks share: corpora, pinned processes, timing and tables."""

import itertools
import json
import multiprocessing
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

Row = dict[str, Any]
Clock = Callable[[], float]
HAN = ("-c", "import pipeline.cli; pipeline.cli.program()")  # `han`, for `command`


def read_rows(path: str | Path) -> list[Row]:
    with pa.input_stream(str(path)) as file:
        return [json.loads(line) for line in file.read().splitlines()]


def repeated(rows: list[Row], count: int) -> Iterator[Row]:
    """`count` documents with ids of their own."""
    for number, row in zip(range(count), itertools.cycle(rows)):
        yield {**row, "id": str(number)}


def write_rows(path: Path, rows: Iterable[Row]) -> Path:
    """JSON Lines, compressed as the name says."""
    with pa.output_stream(str(path), buffer_size=1 << 20) as file:
        for row in rows:
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
    return path


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="han-bench-") as folder:
        yield Path(folder)


def seconds(
    work: Callable[[], object], repeats: int = 1, clock: Clock = time.perf_counter
) -> float:
    """The quickest of some runs."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def job_seconds(
    job: Callable[[Path, Path], object],
    few: Path,
    many: Path,
    repeats: int = 1,
    clock: Clock = time.perf_counter,
) -> float:
    """The time of `job(input, output)` on many documents, less its time on a few."""

    def run(corpus: Path) -> None:
        with scratch() as folder:
            job(corpus, folder / "out")

    start_up = seconds(lambda: run(few), 3, clock)
    return seconds(lambda: run(many), repeats, clock) - start_up


@contextmanager
def _pinned(cores: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def on_cores(cores: int, work: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process that has only so many cores."""
    with _pinned(cores), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def command(cores: int, *arguments: object, **environment: str) -> tuple[float, float]:
    """The seconds and the peak gigabytes of `python arguments...`."""
    call = [sys.executable, *map(str, arguments)]
    with _pinned(cores), tempfile.NamedTemporaryFile("r") as peak:
        # A child's own figure for its peak starts from its parent's size, so a small one measures.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[2:], check=True); "
            "usage = resource.getrusage(resource.RUSAGE_CHILDREN); "
            "print(usage.ru_maxrss, file=open(sys.argv[1], 'w'), flush=True)"
        )
        taken = seconds(
            lambda: subprocess.run(
                [sys.executable, "-S", "-c", measure, peak.name, *call],
                check=True,
                stdout=subprocess.DEVNULL,
                env=os.environ | environment,
            )
        )
        return taken, int(peak.read()) * 1024 / 1e9


def hardware() -> str:
    from llvmlite.binding import get_host_cpu_name

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()} ({get_host_cpu_name()})"


def table(*headings: str) -> Callable[..., None]:
    """Start a Markdown table. Gives the function that prints a row."""

    def row(*cells: object) -> None:
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    print()
    row(*headings)
    row(*["---"] * len(headings))
    return row
