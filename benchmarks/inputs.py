"""Tokens a second on one core, through each interface and on inputs of other shapes.

With --readers: each format's reader alone, its rate by CPU time and its peak memory.
"""

import argparse
import contextlib
import csv
import functools
import io
import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import (
    Row,
    hardware,
    job_seconds,
    on_cores,
    read_rows,
    repeated,
    scratch,
    table,
    write_rows,
)

Writer = Callable[[Path, list[Row]], Path]
Job = Callable[[Path, Path], object]


def _jsonl(suffix: str = "") -> Writer:
    return lambda path, rows: write_rows(path.with_suffix(f".jsonl{suffix}"), rows)


def _csv(path: Path, rows: list[Row], **dialect: Any) -> Path:
    with path.with_suffix(".csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path.with_suffix(".csv")


_escaped_csv = functools.partial(_csv, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)


def _json_array(path: Path, rows: list[Row]) -> Path:
    with path.with_suffix(".json").open("w") as file:
        json.dump(rows, file, indent=2, ensure_ascii=False)
    return path.with_suffix(".json")


def _chat(path: Path, rows: list[Row]) -> Path:
    turns = (
        [{"role": "user", "content": one} for one in row["text"].split("<br /><br />")]
        for row in rows
    )
    return write_rows(path.with_suffix(".jsonl"), ({"messages": one} for one in turns))


def _fasttext(path: Path, rows: list[Row]) -> Path:
    with path.with_suffix(".train").open("w") as file:
        file.writelines(
            f"__label__{row['label']} {' '.join(row['text'].split())}\n" for row in rows
        )
    return path.with_suffix(".train")


def _workbook(path: Path, rows: list[Row]) -> Path:
    import xlsxwriter

    with xlsxwriter.Workbook(path.with_suffix(".xlsx")) as book:  # shared strings, as Excel writes
        sheet = book.add_worksheet()
        for number, cells in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
            for column, cell in enumerate(cells):
                # Equal texts would be stored once.
                sheet.write_string(number, column, f"{cell} {number}" if number else cell)
    return path.with_suffix(".xlsx")


def _parquet(path: Path, rows: list[Row], unused: int = 0) -> Path:
    columns = pa.Table.from_pylist(rows)
    for number in range(unused):
        columns = columns.append_column(f"unused{number}", columns["id"])
    pq.write_table(columns, path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def _with_bad_records(path: Path, rows: list[Row]) -> Path:
    file = _jsonl()(path, rows)
    lines = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(
        b"".join(line + b'{"text": "cut\n' * (n % 100 == 50) for n, line in enumerate(lines))
    )
    return file


def _small_files(path: Path, rows: list[Row]) -> Path:
    path.mkdir()
    for row in rows:
        (path / f"{row['id']}.txt").write_text(row["text"])
    return path


def _han(*arguments: object) -> None:
    from pipeline.cli import main

    with contextlib.redirect_stdout(io.StringIO()):
        if status := main(list(map(str, arguments))):
            raise RuntimeError(f"han {arguments} ended with {status}")


def _label(*flags: object, model: object = "sentiment") -> Job:
    return lambda corpus, output: _han(
        "label", "--input", corpus, "--model", model, "--output", output, *flags
    )


@functools.lru_cache(2)
def _texts(corpus: Path) -> list[str]:
    return [row["text"] for row in read_rows(corpus)]


def _predict(corpus: Path, _: Path) -> None:
    from han_model import Classifier

    _ = [one.label for one in Classifier.load("sentiment", "cpu").predict(_texts(corpus))]


def _predict_table(corpus: Path, _: Path) -> None:
    from han_model import Classifier

    Classifier.load("sentiment", "cpu").predict_table(_texts(corpus))


def _in_beam(kind: str) -> Job:
    def job(corpus: Path, output: Path) -> None:
        import apache_beam as beam
        from apache_beam.ml.inference.base import RunInference

        from pipeline import ClassifyDocuments, HanModelHandler, ReadDocuments, WriteLabels

        model = "sentiment", "cpu"
        with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
            if kind == "files":
                labelled = pipeline | ReadDocuments(corpus) | ClassifyDocuments(*model)
                _ = labelled | WriteLabels(output)
                return
            texts = pipeline | beam.Impulse() | beam.FlatMap(lambda _: _texts(corpus))
            if kind == "strings":
                _ = texts | ClassifyDocuments(*model) | beam.Map(lambda one: one.label)
            elif kind == "dicts":
                rows = texts | beam.Map(lambda text: {"text": text})
                _ = rows | ClassifyDocuments(*model, text_field="text")
            else:
                _ = texts | RunInference(HanModelHandler(*model))

    return job


def _after_labelling(command: str, *flags: str) -> Job:
    """The first run on a corpus labels it too, and is not the quickest."""

    def job(corpus: Path, output: Path) -> None:
        if not (labelled := corpus.with_suffix(".labelled")).exists():
            _label()(corpus, labelled)
        _han(command, labelled, *(flag.format(output) for flag in flags))

    return job


def _reshaped(folder: Path, classes: int, hidden: int | None = None) -> Path:
    """An untrained model with the shipped one's vocabulary."""
    import dataclasses

    from han_model.checkpoint import load_checkpoint
    from han_model.network import Han

    model = load_checkpoint("sentiment")
    shape = dataclasses.replace(model.shape, classes=classes, hidden=hidden or model.shape.hidden)
    weights = Han(shape).state_dict()
    weights["head.bias"][2:] = -3  # a document has a label or two, not half of them
    labels = list(map(str, range(classes)))
    dataclasses.replace(
        model, shape=shape, weights=weights, labels=labels, multi_label=classes > 2
    ).save(folder)
    return folder


def _cases(call: argparse.Namespace, folder: Path) -> Iterator[tuple[str, list[Row], Writer, Job]]:
    reviews, jsonl, label = read_rows(call.reviews), _jsonl(), _label()
    yield "reviews, JSONL", reviews, jsonl, label
    yield "one gzip file", reviews, _jsonl(".gz"), label
    yield "zstd", reviews, _jsonl(".zst"), label
    yield "CSV", reviews, _csv, label
    yield "CSV with backslash escapes", reviews, _escaped_csv, label
    yield "a JSON array", reviews, _json_array, label
    yield "chats", reviews, _chat, _label("--text_field", "messages.content")
    yield ".xlsx", reviews, _workbook, label
    yield "Parquet", reviews, _parquet, label
    yield "Parquet with 100 unused columns", reviews, functools.partial(_parquet, unused=100), label
    yield "1% bad records", reviews, _with_bad_records, label
    yield "a file for each review", reviews, _small_files, label
    lines = [{"text": " ".join(row["text"].split()[:12])} for row in reviews]
    yield "one-line texts", lines, jsonl, label
    books = [{"text": "\n\n".join(row["text"] for row in reviews[n::30])} for n in range(30)]
    yield "megabyte documents", books, jsonl, label
    for path in map(Path, call.others):
        yield path.parent.name, read_rows(path), jsonl, label
    yield "`--keep text --keep label`", reviews, jsonl, _label("--keep", "text", "--keep", "label")
    yield "`--keep_all`", reviews, jsonl, _label("--keep_all")
    yield "`--attention none`", reviews, jsonl, _label("--attention", "none")
    yield "`--attention full`", reviews, jsonl, _label("--attention", "full")
    yield "a model of 90 labels", reviews, jsonl, _label(model=_reshaped(folder / "labels", 90))
    for hidden in (48, 128):
        model = _reshaped(folder / f"width{hidden}", 2, hidden)
        yield f"a model of width {hidden}", reviews, jsonl, _label(model=model)
    yield "`Classifier.predict`", reviews, jsonl, _predict
    yield "`predict_table`", reviews, jsonl, _predict_table
    for kind in ("files", "strings", "dicts"):
        yield f"`ClassifyDocuments` on {kind}", reviews, jsonl, _in_beam(kind)
    yield "`RunInference` with our handler", reviews, jsonl, _in_beam("handler")
    for ending in ("parquet", "jsonl", "csv", "xlsx"):
        export = _after_labelling("export", "--to", f"{{}}.{ending}")
        yield f"`han export` to .{ending}", reviews, jsonl, export
    review = _after_labelling("export", "--to", "{}.xlsx", "--least_confident", "200")
    yield "`han export --least_confident 200`", reviews, jsonl, review
    yield "`han report`", reviews, jsonl, _after_labelling("report")
    yield (
        "`han evaluate`",
        reviews,
        jsonl,
        lambda corpus, _: _han("evaluate", "--input", corpus, "--model", "sentiment"),
    )


def _measure(call: argparse.Namespace) -> None:
    from han_model import Classifier

    logging.disable(logging.WARNING)
    segment, first = Classifier.load("sentiment", "cpu").segment, None
    row = table("", "documents a second", "million tokens a second", "of the reviews' rate")
    with scratch() as models:
        for name, rows, write, job in _cases(call, models):
            if first and call.only and not any(part in name for part in call.only):
                continue
            tokens = len(segment(pa.array([one["text"] for one in rows])).keys) / len(rows)
            count = round(call.tokens / tokens) if write is not _small_files else call.files
            with scratch() as folder:
                few, many = (write(folder / str(n), list(repeated(rows, n))) for n in (1, count))
                rate = (count - 1) / job_seconds(job, few, many, 2)
            first = first or rate * tokens
            row(name, f"{rate:,.0f}", f"{rate * tokens / 1e6:.2f}", f"{rate * tokens / first:.0%}")


def _read(corpus: Path, warm_up: Path, settings: dict[str, Any]) -> tuple[float, float, float]:
    """Megabytes of text, CPU seconds, and the megabytes that reading adds to the peak."""
    from pipeline.formats import ReadOptions
    from pipeline.planning.listing import list_inputs

    def read(path: Path) -> int:
        options = ReadOptions(**settings)
        return sum(one.documents["text"].nbytes for one in list_inputs(path, options).read(options))

    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

    read(warm_up)
    before, start = peak(), time.process_time()
    return read(corpus) / 1e6, time.process_time() - start, (peak() - before) / 1e6


def _measure_readers(call: argparse.Namespace) -> None:
    cases: list[tuple[str, Writer, dict[str, Any]]] = [
        ("JSON Lines", _jsonl(), {}),
        ("JSON Lines, `--keep_all`", _jsonl(), {"keep_all": True}),
        ("a JSON array", _json_array, {}),
        ("chats", _chat, {"text_fields": ("messages.content",)}),
        ("CSV", _csv, {}),
        ("CSV with backslash escapes", _escaped_csv, {}),
        ("Parquet", _parquet, {}),
        ("fastText", _fasttext, {"keep": ("label",), "as_labels": True}),
        (".xlsx", _workbook, {}),
    ]
    rows = list(repeated(read_rows(call.reviews), call.readers))
    row = table("", "MB of text", "MB a second", "MB added to the peak")
    for name, write, settings in cases:
        if not call.only or any(part in name for part in call.only):
            with scratch() as folder:
                files = write(folder / "many", rows), write(folder / "few", rows[:200])
                size, seconds, added = on_cores(1, _read, *files, settings)
            row(name, f"{size:.0f}", f"{size / seconds:.0f}", f"{added:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="JSON Lines with text, and the labels neg and pos")
    parser.add_argument("others", nargs="*", help="more corpora, each named after its folder")
    parser.add_argument("--tokens", type=int, default=6_700_000)
    parser.add_argument("--files", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", help="parts of the names of the cases to run")
    parser.add_argument("--readers", type=int, metavar="DOCUMENTS", help="time only the readers")
    call = parser.parse_args()
    print(f"One core of {hardware()}")
    if call.readers:
        _measure_readers(call)
    else:
        on_cores(1, _measure, call)


if __name__ == "__main__":
    main()
