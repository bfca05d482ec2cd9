"""`han evaluate`."""

import json
from typing import Any

from han_model.errors import UsageError
from pipeline.cli.arguments import (
    Parser,
    add_input_arguments,
    add_label_argument,
    add_model_arguments,
    read_options,
)
from pipeline.cli.examples import LabelledFiles
from pipeline.cli.terminal import escape_controls, print_table
from pipeline.formats import ReadOptions

_SAMPLE = 2000


def add_arguments(parser: Parser) -> None:
    add_model_arguments(parser)
    add_input_arguments(parser)
    add_label_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_argument(
        "--faithfulness",
        type=int,
        nargs="?",
        const=_SAMPLE,
        metavar="N",
        help=f"also test the top sentences by deleting them, on N documents; default: {_SAMPLE}",
    )


def run(parser: Parser, arguments: list[str]) -> int:
    parsed = parser.parse_args(arguments)
    if parsed.faithfulness is not None and parsed.faithfulness < 1:
        raise UsageError("--faithfulness takes a number of documents, such as 500")
    examples = LabelledFiles(parsed.input, ReadOptions(**read_options(parsed)), parsed.label_field)
    from han_model.classifier import Classifier
    from han_model.evaluation.faithfulness import measure_faithfulness, sample
    from han_model.evaluation.scoring import score_model
    from pipeline.storage.models import open_model

    classifier = Classifier(open_model(parsed.model)[1], parsed.device)
    scores = score_model(classifier, examples)
    if parsed.faithfulness:
        texts = (text for batch, _ in examples() for text in batch.to_pylist())
        scores["faithfulness"] = measure_faithfulness(
            classifier, sample(texts, parsed.faithfulness)
        )
    if parsed.json:
        print(json.dumps({**scores, "rejected": examples.rejected}, indent=1))
    else:
        if classifier.checkpoint.scored:
            _show_scores(scores)
        else:
            _show(scores, classifier.checkpoint.multi_label)
        for note in examples.notes():
            print(escape_controls(note))
    return 0


def _show_scores(scores: dict[str, Any]) -> None:
    print(
        f"{scores['documents']:,} documents: Spearman {scores['spearman']:.3f}, mean absolute "
        f"error {scores['mean_absolute_error']:.3g} "
        f"(always the median: {scores['baseline_error']:.3g})"
    )
    if scores["left_out"]:
        print(f"Documents without a label or a known word left out: {scores['left_out']:,}")


def _show(scores: dict[str, Any], multi_label: bool) -> None:
    print(
        f"{scores['documents']:,} documents: {'all labels right' if multi_label else 'accuracy'} "
        f"{scores['accuracy']:.2%}, micro F1 {scores['micro_f1']:.2%}, "
        f"macro F1 {scores['macro_f1']:.2%}, calibration error {scores['calibration_error']:.3f}"
    )
    for table in ("classes", "confusions", "coverage"):
        print_table(scores[table])
    if scores["left_out"]:
        print(f"Documents without a label or without words left out: {scores['left_out']:,}")
    if unknown := scores["unknown_labels"]:
        print(
            escape_controls(f"Labels that the model lacks, counted as errors: {', '.join(unknown)}")
        )
    if found := scores.get("faithfulness"):
        print(
            f"\nEach ranking's top three sentences deleted, in the {found['documents']:,} of "
            f"{found['sampled']:,} sampled documents that have a label and 6 to 200 sentences"
        )
        print_table(found["rankings"])
