"""A sequence classifier as teacher: what it says of a text becomes that text's soft label."""

import json

import numpy as np

from han_model.errors import Setting, UsageError
from han_model.evaluation.targets import Examples, Targets, make_targets
from han_model.summary.labels import probabilities
from han_model.training.data.corpus import Corpus
from han_model.training.progress import Report
from han_model.training.teachers.sample import within_budget
from han_model.training.teachers.transformer import Transformer


def label_with(
    teacher: Transformer, corpus: Corpus, examples: Examples, report: Report
) -> tuple[Targets, int]:
    """The corpus's own labels with the teacher's beside them, and how many of those."""
    config = teacher.config
    names = [config.id2label[number].strip() for number in range(config.num_labels)]
    if config.problem_type == "multi_label_classification":
        task = "multi_label"
    else:
        task = "score" if len(names) == 1 or config.problem_type == "regression" else "classify"
    if task == "score" and len(names) > 1:
        raise UsageError(Setting("teacher"), f" gives {len(names)} scores, and a model gives one")
    own = make_targets(corpus.labels, names, "classify")
    if task != "score" and (others := own.classes[len(names) :]):
        raise UsageError(
            f"the input has labels such as {others[:3]}, but the teacher gives {names[:3]}: use "
            "its names, or give the text as ",
            Setting("unlabelled"),
        )
    read = within_budget(corpus, np.flatnonzero(~own.labelled), teacher.most_tokens, teacher.device)
    if not len(read):
        raise UsageError(
            "a classifier teaches by labelling text: give some as ", Setting("unlabelled")
        )
    logits = teacher.infer(corpus.texts(examples, read), "documents", report)
    labels = list(corpus.labels)
    if task == "score":
        said = [json.dumps({str(value): 1}) for value in logits[:, 0].tolist()]
    else:
        rows = probabilities(logits, task == "multi_label").tolist()
        said = [json.dumps(dict(zip(names, row, strict=True))) for row in rows]
    for document, label in zip(read, said, strict=True):
        labels[document] = label
    return make_targets(labels, None if task == "score" else names, task), len(read)
