"""Whole processes: compiling, memory as the corpus grows, scaling with cores, and the GIL."""

import argparse
import contextlib
import functools
import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    HAN,
    command,
    hardware,
    job_seconds,
    on_cores,
    read_rows,
    repeated,
    scratch,
    seconds,
    table,
    write_rows,
)

_SAMPLES_A_SECOND = 200
_REPEATS, _MANY_WORKERS = 2, 16


def _label(cores: int, corpus: Path, **environment: str) -> tuple[float, float]:
    with scratch() as output:
        call = ("label", "--input", corpus, "--model", "sentiment", "--output", output)
        return command(cores, *HAN, *call, **environment)


def _job(corpus: Path, output: Path, **options: Any) -> None:
    from pipeline import label_corpus

    logging.disable(logging.WARNING)
    label_corpus(corpus, "sentiment", output, device="cpu", **options)


def _cpu_seconds(few: Path, many: Path, workers: int) -> float:
    job = functools.partial(_job, workers=workers)
    return job_seconds(job, few, many, _REPEATS, time.process_time)


def _gil_share(few: Path, many: Path) -> float:
    """The samples in which some thread held the GIL, on one core, from the first batch on."""
    taken = int(0.8 * job_seconds(_job, few, many))
    spy = shutil.which("py-spy", path=Path(sys.executable).parent) or "py-spy"
    flags = f"record --gil --nonblocking -f raw -r {_SAMPLES_A_SECOND} -d {taken}"
    with scratch() as folder, contextlib.ExitStack() as stack:

        @functools.cache
        def start() -> None:
            call = [spy, *flags.split(), "-o", folder / "samples", "-p", str(os.getpid())]
            sampler = stack.enter_context(subprocess.Popen(call, stdout=subprocess.DEVNULL))
            os.sched_setaffinity(sampler.pid, set(range(os.cpu_count() or 1)))

        _job(many, folder / "out", on_progress=lambda *_: start())
        stack.close()
        lines = (folder / "samples").read_text().splitlines()
    return sum(int(line.split()[-1]) for line in lines) / _SAMPLES_A_SECOND / taken


def _predict_seconds(text: str) -> float:
    from han_model import Classifier

    model = Classifier.load("sentiment", "cpu")
    times = sorted(seconds(lambda: model.predict([text])[0].top_sentences) for _ in range(500))
    return times[len(times) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with a text field")
    parser.add_argument(
        "--documents", type=int, default=400_000, help="memory: also five times this"
    )
    call = parser.parse_args()
    rows, cores = read_rows(call.corpus), len(os.sched_getaffinity(0))
    print(f"{cores} cores of {hardware()}")
    row = table("", "")
    with scratch() as folder:
        few = write_rows(folder / "few.jsonl", repeated(rows, 5))
        cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
        cold, *warm = (_label(1, few, **cache)[0] for _ in range(4))
        row("compiling, on the first run", f"{cold - min(warm):.1f} s")
        row("`han --help`", f"{min(command(1, *HAN, '--help')[0] for _ in range(3)):.2f} s")
        usual = sorted((one["text"] for one in rows), key=len)[len(rows) * 2 // 3]
        taken = on_cores(1, _predict_seconds, usual)
        row(f"`predict` of one text of {len(usual):,} characters", f"{taken * 1e3:.2f} ms")

        for name in ("many.jsonl.gz", "many.jsonl"):
            many = write_rows(folder / name, repeated(rows, call.documents))
            one, every = (on_cores(n, job_seconds, _job, few, many, _REPEATS) for n in (1, cores))
            rates = f"{call.documents / one:,.0f} and {call.documents / every:,.0f} a second"
            row(f"`{name}` on 1 and {cores} cores", f"{rates} ({one / every:.2f} times)")
            alone, crowd = (on_cores(cores, _cpu_seconds, few, many, n) for n in (1, _MANY_WORKERS))
            row(f"its CPU time with {_MANY_WORKERS} workers, against 1", f"{crowd / alone:.2f}")
        row("time holding the GIL", f"{on_cores(1, _gil_share, few, many):.1%}")

        large = write_rows(folder / "large.jsonl", repeated(rows, 5 * call.documents))
        for corpus in (many, large):
            peak = _label(cores, corpus)[1]
            row(f"peak memory on a file of {corpus.stat().st_size / 1e9:.1f} GB", f"{peak:.2f} GB")


if __name__ == "__main__":
    main()
