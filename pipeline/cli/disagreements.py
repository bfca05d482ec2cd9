"""The file of `han evaluate --errors`. It is a review sheet, so a wrong label is mended there."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from han_model.classifier import Classifier
from han_model.evaluation.scoring import Judgement
from han_model.summary.options import SummaryOptions
from pipeline.cli.examples import LabelledFiles
from pipeline.output.export.flat import sheet_cells
from pipeline.output.export.sheet import SEVERAL
from pipeline.output.export.writers import Target


def write_disagreements(
    target: Target,
    examples: LabelledFiles,
    names: Sequence[str],
    classifiers: Sequence[Classifier],
    judgements: Sequence[Judgement],
) -> int:
    """One model's after another's. Returns the number of rows."""
    tables = [_table(examples, *pair) for pair in zip(classifiers, judgements, strict=True)]
    if len(tables) > 1:
        tables = [
            table.add_column(0, "model", pa.repeat(name, len(table)))
            for name, table in zip(names, tables, strict=True)
        ]
    choices = sorted({label for classifier in classifiers for label in classifier.labels})
    return target.write_sheet(pa.concat_tables(tables), choices)


def _table(examples: LabelledFiles, classifier: Classifier, judgement: Judgement) -> pa.Table:
    numbers = np.array([one.document for one in judgement.disagreements], np.int64)
    rising, first, batches = np.sort(numbers), 0, list[pa.RecordBatch]()
    for documents, _ in examples.documents():
        rows = rising[slice(*rising.searchsorted([first, first + len(documents)]))] - first
        first += len(documents)
        if len(rows) or not batches:
            batches.append(_explained(classifier, documents.take(rows)))
    table = pa.Table.from_batches(batches).take(numbers.argsort().argsort())
    given = pa.array([SEVERAL.join(one.labels) for one in judgement.disagreements], pa.string())
    return table.add_column(2, "input_label", given)


def _explained(classifier: Classifier, documents: pa.RecordBatch) -> pa.RecordBatch:
    segments = classifier.segment(documents["text"])
    found = classifier.summarise(segments, classifier.infer(segments.batch), SummaryOptions())
    model = dict(zip(found.schema.names, found.columns, strict=True))
    cells = sheet_cells(documents["id"], documents["text"], model)
    return pa.record_batch({**cells, "source": documents["source"]})
