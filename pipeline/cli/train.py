"""`han train`."""

import os
import sys
from pathlib import Path

from han_model.checkpoint import FILES
from han_model.errors import UsageError
from han_model.evaluation.targets import MAX_CLASSES
from han_model.training.recipe import CELLS, POOLINGS, TASKS, Recipe
from pipeline.cli.arguments import (
    Parser,
    add_device_argument,
    add_input_arguments,
    add_label_argument,
    given,
    read_options,
)
from pipeline.cli.examples import LabelledFiles
from pipeline.cli.summary import summary
from pipeline.cli.terminal import escape_controls, progress_bar
from pipeline.formats import ReadOptions
from pipeline.storage import is_local, read_bytes, store_for, write_bytes

_NUMBERS = {
    "embedding": "width of the word vectors",
    "max_words": "the vocabulary's limit",
    "max_rounds": "the most epochs",
    "seed": "the same seed gives the same model",
}


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--output", required=True, metavar="FOLDER", help="for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace a model that is there")
    add_device_argument(parser)
    add_input_arguments(parser, required=False)
    add_label_argument(parser)
    add = parser.add_argument_group("training").add_argument
    add("--unlabelled", action="extend", nargs="+", default=[], metavar="PATH", help="more text")
    add("--teacher", metavar="MODEL", help="a Hugging Face encoder or classifier: name or folder")
    add(
        "--classes",
        metavar="FILE",
        help="for an encoder, or for labels such as [0, 1, 0]: on each line a name, "
        "and perhaps a tab and a description",
    )
    add("--validation", action="extend", nargs="+", metavar="PATH", help="labelled; not trained on")
    add("--task", choices=TASKS, help="default: score if the labels are fractions")
    add("--embeddings", metavar="FILE", help="start from word2vec or GloVe vectors")
    add("--cell", choices=CELLS, help=f"default: {Recipe.cell}")
    add("--pooling", choices=POOLINGS, help=f"default: {Recipe.pooling}")
    add("--punkt_language", metavar="NAME", help="start from an installed Punkt language")
    add(
        "--hidden",
        type=int,
        metavar="N",
        help="units in each direction of each level; "
        "default: the narrowest that keeps the accuracy",
    )
    for name, meaning in _NUMBERS.items():
        add(f"--{name}", type=int, metavar="N", help=f"{meaning}; default: {getattr(Recipe, name)}")


def run(parser: Parser, arguments: list[str]) -> int:
    # PyTorch's idle threads would spin on the cores that the kernels' threads need. OpenMP reads
    # this when PyTorch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    parsed = parser.parse_args(arguments)
    names = "teacher", "task", "embeddings", "cell", "pooling", "punkt_language", "hidden"
    recipe = Recipe(**given(parsed, *names, *_NUMBERS))
    if not parsed.input and not (parsed.unlabelled and recipe.teacher):
        parser.error("give labelled documents as --input, or --unlabelled text and a --teacher")
    if recipe.embeddings and not Path(recipe.embeddings).is_file():
        raise UsageError(f"there is no file {recipe.embeddings}: --embeddings takes a local file")
    options = ReadOptions(**read_options(parsed))
    examples = LabelledFiles(parsed.input, options, parsed.label_fields, parsed.unlabelled)
    validation = parsed.validation and LabelledFiles(
        parsed.validation, options, parsed.label_fields
    )
    classes = _read_classes(parsed.classes) if parsed.classes else None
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
        given_too = validation, classes, examples.from_sheets()
        checkpoint = train(examples, recipe, parsed.device, folder, report, *given_too)
    checkpoint.save(output, write_bytes)
    if folder:
        remove_snapshots(folder)
    for line in (*summary(checkpoint, examples, validation), f"Model: {parsed.output}"):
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


def _read_classes(path: str) -> dict[str, str]:
    """A class on each line, and after a tab perhaps its description."""
    try:
        lines = read_bytes(path).decode("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path} ({error}): --classes takes a UTF-8 file") from error
    entries = [line.partition("\t") for line in lines if line.strip()]
    classes = {name.strip(): description.strip() for name, _, description in entries}
    if "" in classes or not 2 <= len(classes) == len(entries) <= MAX_CLASSES:
        raise UsageError(f"{path} must name 2 to {MAX_CLASSES:,} different classes, one a line")
    return classes
