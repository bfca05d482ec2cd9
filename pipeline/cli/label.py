"""`han label`."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from han_model.errors import UsageError
from han_model.summary.options import ATTENTION_LEVELS
from pipeline.cli.arguments import (
    Parser,
    add_device_argument,
    add_input_arguments,
    given,
    read_options,
)
from pipeline.cli.terminal import escape_controls, progress_bar

FINISHED_WITH_PROBLEMS, DRIFTED = 3, 4
_SHOWN = 5
_FILE_ENDING = re.compile(
    r"(?<=[^/])\.(csv|tsv|xlsx?|json|jsonl|ndjson|parquet)(\.(gz|zst|bz2|xz))?$", re.IGNORECASE
)


def add_arguments(parser: Parser) -> None:
    parser.epilog = "Any of Beam's options may follow, such as --runner."
    parser.add_argument(
        "--model",
        action="append",
        required=True,
        metavar="[NAME=]PATH",
        help="a folder made by `han train`, or `sentiment`; repeated, each name begins its columns",
    )
    add_device_argument(parser)
    add_input_arguments(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="default: every core")
    add = parser.add_argument_group("output").add_argument
    add("--output", required=True, metavar="FOLDER", help="a rerun adds only what it lacks")
    add("--overwrite", action="store_true", help="replace the labels that the folder holds")
    add("--relabel", choices=("none", "all"), help="the earlier files that new settings apply to")
    add("--prune", action="store_true", help="remove the rows of files that are gone or empty")
    add("--keep", action="append", metavar="FIELD", help="copy a field to the output; repeatable")
    add("--keep_all", action="store_true", default=None, help="copy every field to the output")
    add("--limit", type=int, metavar="N", help="a trial on the first N records")
    add("--attention", choices=ATTENTION_LEVELS, help="default: summary")
    add("--top_sentences", type=int, metavar="N", help="default: 3")
    add("--top_words", type=int, metavar="N", help="default: 10")
    add("--min_confidence", type=float, metavar="P", help="below this, the label is null")
    add("--fail_on_drift", action="store_true", help=f"exit with {DRIFTED} if the data has shifted")


def run(parser: Parser, arguments: list[str]) -> int:
    parsed, beam_flags = parser.parse_known_args(arguments)
    if parsed.fail_on_drift and "--no_wait_until_finish" in beam_flags:
        raise UsageError("--fail_on_drift needs the job's result: leave out --no_wait_until_finish")
    if not (beam_flags and "://" in parsed.output):  # such flags may say where the bucket is
        _check_is_folder(parsed.output)
    beam_options: Any = ()
    # Beam takes seconds to import, and naming the default runner changes nothing.
    if "=".join(beam_flags) not in ("", "--runner=DirectRunner"):
        from pipeline.runners.flags import parse_beam_flags

        beam_options = parse_beam_flags(beam_flags, parser.flags())
    from pipeline.job import label_corpus

    done, records = 0.0, 0
    with progress_bar() as show:

        def advance(share: float, count: int) -> None:
            nonlocal done, records
            done, records = done + share, records + count
            show(done, f"{records:,} records")

        record = label_corpus(
            parsed.input,
            parsed.model,
            parsed.output,
            beam_options=beam_options,
            on_progress=advance,
            **read_options(parsed),
            **given(parsed, "overwrite", "relabel", "prune", "limit", "workers", "device"),
            **given(parsed, "keep", "keep_all"),
            **given(parsed, "attention", "top_sentences", "top_words", "min_confidence"),
        )
    if record is None:
        print(
            escape_controls(
                f"Submitted. {parsed.output}/_SUCCESS will appear when the job is done."
            )
        )
        return 0
    for line in summary(record, parsed.output.rstrip("/")):
        print(escape_controls(line))
    if record["problems"]:
        return FINISHED_WITH_PROBLEMS
    return DRIFTED if parsed.fail_on_drift and record["drift"]["found"] else 0


def _check_is_folder(output: str) -> None:
    """A folder of such a name that an earlier run has made carries on."""
    if not (ending := _FILE_ENDING.search(output)):
        return
    from pipeline.output.folder import LEDGER, Folder

    with contextlib.suppress(NotADirectoryError):
        if Folder(os.path.expanduser(output)).has(LEDGER):
            return
    folder = shlex.quote(output[: ending.start()])
    raise UsageError(
        f"--output is a folder, not a file: label with --output {folder}, then write the file with "
        f"`han export {folder} --to {shlex.quote(output)}`"
    )


def summary(record: dict[str, Any], output: str) -> Iterator[str]:
    from pipeline.output.record import by_model

    counts, files = record["counts"], record["files"]
    if counts["units"]:
        rate = counts["read"] / max(record["seconds"], 1e-3)
        yield (
            f"Labelled {counts['labelled']:,} of {counts['read']:,} records in "
            f"{record['seconds']:.1f} s ({rate:,.0f} a second; device {record['device']})"
        )
    else:
        yield "Nothing new to label"
    if earlier := files["listed"] - files["to_read"]:
        yield f"  Already done: {earlier:,} of {files['listed']:,} files"
    if "limit" in record["settings"]:
        yield "  A trial: the next run into this folder replaces these rows"
    for name in record["new_releases"]:
        yield f"  {name} is a new model now: earlier rows stay, unless --relabel all"
    if files["grown"]:
        yield f"  Grown, so only their new records were read: {files['grown']:,} files"
    if files["moved"]:
        yield f"  Moved or compressed, so their rows stand: {files['moved']:,} files"
    if alike := [f"{name} (like {old})" for name, old in files["maybe_moved_from"].items()]:
        names = _some(alike, files["maybe_moved"])
        yield f"  Labelled as new, being too small to prove a move: {names}"
    for name, own in by_model(record).items():
        yield from _of_model(own, f" ({name})" if name else "")
    if reasons := [f"{name} {n:,}" for name, n in record["rejected_by_reason"].items()]:
        yield f"  Rejected: {', '.join(reasons)}; see {output}/rejects"
    if miscoded := record["miscoded"]["records"]:
        yield (
            f"  Not in {record['settings']['encoding']}: {miscoded:,} records, as in "
            f"{next(iter(record['miscoded']['files']))}; label such files with --encoding and "
            "--relabel all"
        )
    if files["passed_over"]:
        names = _some(files["passed_over_names"], files["passed_over"])
        yield f"  Passed over, as not data or of no known format: {names}"
    for source, detail in list(record["damaged_files"].items())[:_SHOWN]:
        yield f"  To be tried again: {source} ({detail})"
    for heading, new in ("Drift", True), ("As in earlier runs", False):
        messages = [shift["message"] for shift in record["drift"]["shifts"] if shift["new"] == new]
        yield from (f"  {heading}: {message}" for message in messages[:_SHOWN])
        if messages[_SHOWN:]:
            yield f"  {heading}: {len(messages) - _SHOWN} more, in the run's record"
    for name in record["set_aside"][:_SHOWN]:
        yield f"  Damaged, and moved to {output}/_han/set_aside: {name}"
    for problem in record["problems"]:
        yield f"  Problem: {problem}"
    rows = record["rows"]
    found = f" ({rows['found']:,} of them found in the folder)" if rows["found"] else ""
    added, removed, total = (f"{rows[name]:,}" for name in ("added", "removed", "total"))
    yield f"  Rows: {added} added{found}, {removed} removed, {total} in all"
    yield f"  Output: {output}/labels"


def _of_model(record: dict[str, Any], which: str) -> Iterator[str]:
    if shares := [f"{name} {share:.1%}" for name, share in record["label_shares"].items()]:
        yield f"  Labels{which}: {_some(shares, len(shares))}"
    if abstained := record["counts"]["abstained"]:
        yield f"  Below --min_confidence, or with no known word{which}: {abstained:,}"
    if len(record["paths"]) > 1:
        taken = [f"{count:,} on {path}" for path, count in record["paths"].items()]
        yield f"  The workers differed{which}: {'; '.join(taken)}"


def _some(names: list[str], total: int) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {total - _SHOWN:,} more" if total > _SHOWN else "")
