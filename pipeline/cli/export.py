"""`han export`."""

from pipeline.cli.arguments import Parser
from pipeline.cli.terminal import escape_controls, progress_bar


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("output", metavar="FOLDER", help="the --output of `han label`")
    add(
        "--to",
        required=True,
        metavar="FILE",
        help=".jsonl or .parquet for whole rows, .csv, .tsv or .xlsx for people; "
        "text can be compressed, as in .jsonl.gz",
    )
    add("--where", metavar="SQL", help="only rows that match, as in \"label = 'neg'\"")
    add("--least_confident", type=int, metavar="N", help="a sheet of N rows to review")
    add("--model", metavar="NAME", help="whose labels to review, where there are several models")


def run(parser: Parser, arguments: list[str]) -> int:
    parsed = parser.parse_args(arguments)
    from pipeline.output.export.job import export
    from pipeline.output.export.sheet import CORRECT

    with progress_bar() as show:
        written, total, notes = export(
            *(parsed.output, parsed.to, parsed.where, parsed.least_confident, parsed.model),
            progress=lambda done: show(done, "reading the labels"),
        )
    if parsed.least_confident and written:
        notes.append(f"Fill in {CORRECT}, then give the sheet to `han train` as the last --input")
    for line in (f"Wrote {written:,} of {total:,} rows to {parsed.to}", *notes):
        print(escape_controls(line))
    return 0
