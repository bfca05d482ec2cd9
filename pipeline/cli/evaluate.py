"""`han evaluate`."""

import json
from typing import Any

from han_model.errors import UsageError
from pipeline.cli.arguments import (
    Parser,
    add_device_argument,
    add_input_arguments,
    add_label_argument,
    read_options,
)
from pipeline.cli.examples import LabelledFiles
from pipeline.cli.terminal import escape_controls, print_table
from pipeline.formats import ReadOptions
from pipeline.planning.models import name_models

_SAMPLE = 2000


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        action="append",
        required=True,
        help="a folder made by `han train`, or `sentiment`; repeat it to compare models",
    )
    add_device_argument(parser)
    add_input_arguments(parser)
    add_label_argument(parser)
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    parser.add_argument(
        "--errors",
        metavar="FILE",
        help="list the disagreements, the most confident first: .csv, .xlsx, .jsonl or .parquet",
    )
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
    examples = LabelledFiles(parsed.input, ReadOptions(**read_options(parsed)), parsed.label_fields)
    from pipeline.output.export.writers import Target
    from pipeline.storage.models import open_model

    target = None if parsed.errors is None else Target(parsed.errors)
    if target and examples.has(target.path):
        raise UsageError(f"{target.name} is one of the inputs: give --errors another name")
    paths = [name_models(one)[""] for one in parsed.model]  # each may be NAME=PATH
    names = [
        one if one == path else one.partition("=")[0]
        for one, path in zip(parsed.model, paths, strict=True)
    ]
    models = [open_model(path)[1] for path in paths]
    if len({model.scored for model in models}) > 1:
        raise UsageError("a score model can only be compared with another")
    from han_model.classifier import Classifier
    from han_model.evaluation.faithfulness import measure_faithfulness, sample
    from han_model.evaluation.metrics import compare
    from han_model.evaluation.scoring import judge
    from pipeline.cli.disagreements import write_disagreements

    classifiers = [Classifier(model, parsed.device) for model in models]
    judgements = [judge(classifier, examples) for classifier in classifiers]
    results = [judgement.scores for judgement in judgements]
    for classifier, scores in zip(classifiers, results, strict=True):
        if parsed.faithfulness:
            texts = (text for batch, _ in examples() for text in batch.to_pylist())
            scores["faithfulness"] = measure_faithfulness(
                classifier, sample(texts, parsed.faithfulness)
            )
    for judgement in judgements[1:]:
        errors = judgements[0].errors, judgement.errors
        judgement.scores["against_first"] = compare(*errors, models[0].scored)
    notes = list(examples.notes())
    if target:
        count = write_disagreements(target, examples, names, classifiers, judgements)
        notes += [f"Wrote {count:,} disagreements to {target.name}", *target.notes]

    if parsed.json:
        named = [{"model": name, **scores} for name, scores in zip(names, results, strict=True)]
        found = results[0] if len(results) == 1 else {"models": named}
        counts = {"rejected": examples.rejected, "conflicts": examples.conflicts}
        print(json.dumps({**found, **counts}, indent=1))
        return 0
    for name, model, scores in zip(names, models, results, strict=True):
        if len(models) > 1:
            print(escape_controls(f"Model {name}"))
        _show_scores(scores) if model.scored else _show(scores, model.multi_label)
        if len(models) > 1:
            print()
    verdicts = [
        _verdict(names[0], name, scores["against_first"])
        for name, scores in zip(names[1:], results[1:], strict=True)
    ]
    for line in (*notes, *verdicts):
        print(escape_controls(line))
    return 0


def _verdict(first: str, other: str, found: dict[str, Any]) -> str:
    gain, better = found["gain"], "better" if found["gain"] >= 0 else "worse"
    if "only_this_right" in found:
        size = (
            f"{100 * abs(gain):.2f} points {better} than {first} (it alone is right on "
            f"{found['only_this_right']:,} documents, and alone wrong on "
            f"{found['only_this_wrong']:,})"
        )
    else:
        size = f"{abs(gain):.3g} {better} than {first} in mean absolute error"
    chance = "is beyond chance" if found["beyond_chance"] else "could be chance"
    return f"{other} is {size}: the difference {chance} (p = {found['p_value']:.2g})"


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
    print()
    for row in scores["thresholds"]:
        print(
            f"{row['target']:.0%} accuracy: "
            + (
                f"--min_confidence {row['min_confidence']:g} keeps {row['coverage']:.1%}"
                if row["min_confidence"] is not None
                else "no threshold reaches it on ten documents or more"
            )
        )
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
        print(
            f"\nEach ranking's top two words deleted, in the {found['words']['documents']:,} "
            "that have a label and 4 to 60 words"
        )
        print_table(found["words"]["rankings"])
