"""What `han train` says at the end: where each row went, and how good the model is."""

import statistics
from collections.abc import Iterator
from typing import Any

from han_model.checkpoint import Checkpoint
from pipeline.cli.examples import LabelledFiles

_FEW_EXAMPLES = 5
_FEW_FOR_A_TEACHER = 100  # labels a class, under which an encoder has been measured to add most
_METRICS = {"accuracy": "accuracy", "micro_f1": "micro F1", "spearman": "Spearman"}


def summary(
    model: Checkpoint, examples: LabelledFiles, validation: LabelledFiles | None
) -> Iterator[str]:
    documents, teacher = model.training["documents"], model.training["teacher"]
    counts = documents["by_label"]
    parts = {
        "labelled": documents["labelled"],
        "unlabelled": documents["unlabelled"],
        "without words": documents["without_words"],
        "left out": examples.rejected.total(),
    }
    yield f"{examples.rows:,} rows: " + ", ".join(f"{n:,} {name}" for name, n in parts.items() if n)
    yield from examples.notes()
    if teacher:
        yield f"The teacher, {teacher['name']}, read {teacher['documents_read']:,} documents"
    whose = " (the teacher's too)" if teacher and teacher["kind"] == "classifier" else ""
    listed = ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    yield f"Labels by {'level' if model.scored else 'class'}{whose}: {listed}"
    rare = [name for name, count in counts.items() if count < _FEW_EXAMPLES]
    if rare and not teacher and not model.scored:
        yield f"Under {_FEW_EXAMPLES} examples, so seldom predicted: {', '.join(rare)}"

    if "validation" not in model.training:
        yield (
            "Too few labels to measure accuracy or to calibrate confidence: label some more, and "
            "give them as --input or --validation"
        )
        return
    yield _held_out(documents, model.training["validation"]["folds"], validation)
    yield _estimate(model.training["validation"], documents["validation"])
    if not teacher and not model.scored and statistics.median(counts.values()) < _FEW_FOR_A_TEACHER:
        yield (
            "With so few labels, a transformer often adds 5 to 20 points and costs no labelling "
            "speed: try --teacher sentence-transformers/all-MiniLM-L6-v2 --unlabelled MORE_TEXT"
        )


def _held_out(documents: dict[str, Any], folds: int, validation: LabelledFiles | None) -> str:
    count, copies = documents["validation"], documents["copies_of_validation"]
    if validation:
        unused = f"{validation.rows - count:,} without a label or words"
        return f"{validation.rows:,} validation rows: {count:,} used, {unused}"
    return (
        f"Held out to validate on: {count:,} documents"
        + (f" in {folds} folds" if folds > 1 else "")
        + (f", and with them {copies:,} copies" if copies else "")
        + ("; the final model learnt from them too" if documents["trained_on_all"] else "")
    )


def _estimate(found: dict[str, Any], documents: int) -> str:
    shown = ("{:.3f}" if found["metric"] == "spearman" else "{:.1%}").format
    low, high = map(shown, found["interval"])
    figure = f"on {documents:,} documents: {shown(found['score'])}, 95% interval {low} to {high}"
    if found["against"] != "labels":
        return (
            f"Agreement with the soft labels {figure}. How often it is right is unknown: "
            "to measure that, give true labels as --validation"
        )
    how = "Cross-validated" if found["folds"] > 1 else "Validation"
    baseline = "" if found["baseline"] is None else shown(found["baseline"])
    linear = "ridge regression" if found["metric"] == "spearman" else "linear SVM"
    beside = baseline and f" (TF-IDF + {linear}: {baseline})"
    return f"{how} {_METRICS[found['metric']]} {figure}{beside}"
