"""`han train`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from han_model.checkpoint import FILES
from han_model.errors import UsageError
from han_model.training.recipe import CELLS, POOLINGS, Recipe
from pipeline.cli.arguments import (
    Parser,
    add_device_argument,
    add_input_arguments,
    add_label_argument,
    given,
    read_options,
)
from pipeline.cli.examples import LabelledFiles
from pipeline.cli.terminal import escape_controls, progress_bar
from pipeline.formats import ReadOptions
from pipeline.storage import is_local, store_for, write_bytes

_NUMBERS = {
    "hidden": "units in each direction of each level",
    "embedding": "width of the word vectors",
    "max_words": "the vocabulary's limit",
    "max_rounds": "the most epochs",
    "seed": "the same seed gives the same model",
}
_FEW_EXAMPLES = 5


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--output", required=True, metavar="FOLDER", help="for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is there")
    add_device_argument(parser)
    add_input_arguments(parser)
    add_label_argument(parser)
    add = parser.add_argument_group("training").add_argument
    add("--unlabelled", action="extend", nargs="+", default=[], metavar="PATH", help="more text")
    add("--embeddings", metavar="FILE", help="start from word2vec or GloVe vectors")
    add("--cell", choices=CELLS, help=f"default: {Recipe.cell}")
    add("--pooling", choices=POOLINGS, help=f"default: {Recipe.pooling}")
    add("--punkt_language", metavar="NAME", help="start from an installed Punkt language")
    for name, meaning in _NUMBERS.items():
        add(f"--{name}", type=int, metavar="N", help=f"{meaning}; default: {getattr(Recipe, name)}")


def run(parser: Parser, arguments: list[str]) -> int:
    # PyTorch's idle threads would spin on the cores that the kernels' threads need. OpenMP reads
    # this when PyTorch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    parsed = parser.parse_args(arguments)
    recipe = Recipe(**given(parsed, "embeddings", "cell", "pooling", "punkt_language", *_NUMBERS))
    if recipe.embeddings and not Path(recipe.embeddings).is_file():
        raise UsageError(f"there is no file {recipe.embeddings}: --embeddings takes a local file")
    options = ReadOptions(**read_options(parsed))
    examples = LabelledFiles(parsed.input, options, parsed.label_field, parsed.unlabelled)
    output = store_for(parsed.output).canonical(parsed.output)
    _check_output(output, parsed.overwrite)
    from han_model.training.snapshots import remove_snapshots
    from han_model.training.trainer import train

    with progress_bar() as show:

        def report(done: float, caption: str) -> None:
            if done < 1:
                show(done, caption)
            else:
                print(caption, file=sys.stderr)

        folder = Path(output) if is_local(output) else None
        checkpoint = train(examples, recipe, parsed.device, folder, report)
    checkpoint.save(output, write_bytes)
    if folder:
        remove_snapshots(folder)
    for line in (*examples.notes(), *_summary(checkpoint.training), f"Model: {parsed.output}"):
        print(escape_controls(line))
    return 0


def _check_output(folder: str, overwrite: bool) -> None:
    """Refuse now what would otherwise fail, or destroy a model, at the end of a long training."""
    try:
        if not overwrite and (taken := set(store_for(folder).sizes(folder)) & set(FILES)):
            raise UsageError(
                f"{folder} already has a {min(taken)}: choose another folder, or pass --overwrite"
            )
        write_bytes(probe := f"{folder}/.writable", b"")
        store_for(folder).delete(probe)
    except OSError as error:
        raise UsageError(f"cannot write to {folder} ({error}): choose another folder") from error


def _summary(record: dict[str, Any]) -> Iterator[str]:
    documents, validation = record["documents"], record["validation"]
    if documents["without_words"]:
        yield f"Documents without words left out: {documents['without_words']:,}"
    if rare := [name for name, count in documents["by_label"].items() if count < _FEW_EXAMPLES]:
        yield f"Under {_FEW_EXAMPLES} examples, so seldom predicted: {', '.join(rare)}"
    yield (
        f"Validation {validation['metric'].replace('_f', ' F')} on {documents['validation']:,} "
        f"documents: {validation['score']:.1%} (TF-IDF + linear SVM: {validation['baseline']:.1%})"
    )
