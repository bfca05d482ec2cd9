"""`han explain`."""

import argparse
import itertools
import sys
from collections.abc import Iterator

from han_model.display.figure import draw
from han_model.errors import UsageError
from pipeline.cli.arguments import Parser, add_input_arguments, add_model_arguments, read_options
from pipeline.cli.drawing import print_figures
from pipeline.cli.terminal import escape_controls, write_page

_LIMIT = 10


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "texts", nargs="*", metavar="TEXT", help="one document each; default: standard input"
    )
    add_model_arguments(parser)
    add_input_arguments(parser, required=False)
    add = parser.add_argument
    add(
        "--id", action="append", dest="ids", help="the document of --input with this id; repeatable"
    )
    add("--limit", type=int, metavar="N", help=f"the first N of --input; default: {_LIMIT}")
    add("--html", metavar="FILE", help="write a page instead of drawing in the terminal")


def run(parser: Parser, arguments: list[str]) -> int:
    parsed = parser.parse_intermixed_args(arguments)
    documents = _documents(parsed)
    from han_model.classifier import Classifier
    from pipeline.storage.models import open_model

    classifier = Classifier(open_model(parsed.model)[1], parsed.device)
    found = classifier.predict([text for _, text in documents], attention="full")
    figures = [
        draw(one.to_dict(), text, name) for (name, text), one in zip(documents, found, strict=True)
    ]
    if parsed.html is None:
        print_figures(figures)
    else:
        from han_model.display.page import page

        write_page(parsed.html, page(figures))
    return 0


def _documents(parsed: argparse.Namespace) -> list[tuple[str | None, str]]:
    """Ids, where there are any, and texts."""
    if parsed.input and parsed.texts:
        raise UsageError("give texts or --input, not both")
    if parsed.input:
        return list(_chosen(parsed))
    if parsed.ids or parsed.limit is not None:
        raise UsageError("--id and --limit choose among the documents of --input: give that too")
    if parsed.texts and parsed.texts != ["-"]:
        return [(None, text) for text in parsed.texts]
    if not parsed.texts and sys.stdin.isatty():
        raise UsageError("there is nothing to explain: give a text or --input, or pipe a text in")
    encoding = parsed.encoding or "utf-8-sig"
    try:
        return [(None, sys.stdin.buffer.read().decode(encoding))]
    except (UnicodeError, LookupError) as error:
        raise UsageError(f"cannot read standard input ({error}): name its --encoding") from None


def _chosen(parsed: argparse.Namespace) -> list[tuple[str, str]]:
    if parsed.limit is not None and (parsed.limit < 1 or parsed.ids):
        raise UsageError("--limit must be 1 or more, and does not go with --id")
    count = len(set(parsed.ids)) if parsed.ids else parsed.limit or _LIMIT
    documents = list(itertools.islice(_read(parsed), count))
    if missing := set(parsed.ids or ()) - {name for name, _ in documents}:
        raise UsageError(f"the input has no document with the id {', '.join(sorted(missing))}")
    if not documents:
        raise UsageError("the input has no document with text in it")
    return documents


def _read(parsed: argparse.Namespace) -> Iterator[tuple[str, str]]:
    import pyarrow as pa
    import pyarrow.compute as pc

    from pipeline.formats import ReadOptions
    from pipeline.formats.values import printable
    from pipeline.planning.listing import list_inputs

    options = ReadOptions(**read_options(parsed))
    wanted = set(map(printable, parsed.ids or ()))
    for records in list_inputs(parsed.input, options).read(options):
        for source, detail in records.damaged.items():
            print(
                escape_controls(f"han: {source} cannot be read to its end ({detail})"),
                file=sys.stderr,
            )
        rows = records.documents
        if parsed.ids:
            rows = rows.filter(pc.is_in(rows["id"], pa.array(wanted, pa.string())))
        for name, text in zip(rows["id"].to_pylist(), rows["text"].to_pylist(), strict=True):
            if name in wanted or not parsed.ids:  # of two with one id, the first is shown
                wanted.discard(name)
                yield name, text
