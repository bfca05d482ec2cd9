"""One export, from checking the call to the file."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import Setting, UsageError
from pipeline.output.export import flat, review, workbook
from pipeline.output.export.rows import Rows
from pipeline.output.export.texts import Texts
from pipeline.output.export.writers import Target
from pipeline.output.folder import LABELS, REJECTS, SUCCESS
from pipeline.output.schema import columns_of
from pipeline.planning.ledger import LIMIT
from pipeline.planning.models import prefixed

Model = Mapping[str, str]  # its columns, by their plain names


class Exported(NamedTuple):
    written: int
    total: int  # in the folder
    notes: list[str]


def export(
    output: str,
    to: str,
    where: str | None = None,
    least_confident: int | None = None,
    model: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> Exported:
    """`least_confident` makes a review sheet of so many rows, for the `model` of that name."""
    if least_confident is not None and least_confident < 1:
        raise UsageError(Setting("least_confident"), " takes a number of rows, such as 200")
    if model is not None and least_confident is None:
        raise UsageError(
            Setting("model"),
            " says whose labels to review, so it needs ",
            Setting("least_confident"),
        )
    target, rows = Target(to), Rows(output, where, progress)
    texts, notes = Texts(rows), []
    _check_target(target, rows, texts)
    if least_confident:
        chosen = _model_named(model, rows)
        numbers, labels = review.choose(rows, texts, chosen, least_confident)
        written = target.write_sheet(_sheet(rows, texts, chosen, numbers), labels)
        if written < least_confident:
            notes.append("No more rows were found that are not near copies of these")
    elif target.for_people:
        written = _write_flat(rows, texts, target)
    else:
        written = target.write(rows.schema, _read(rows, rows.schema.names))
    if texts.missing:
        notes.append(
            f"Rows {'passed over' if least_confident else 'written'} without their text, which was "
            f"not kept and whose file has gone or changed: {texts.missing:,}"
        )
    if LIMIT in texts.ledger.labelling:
        notes.append("The folder holds only a trial, and not the whole corpus")
    if not rows.folder.has(SUCCESS):
        notes.append("The folder's latest run has not finished, so its rows are not among these")
    return Exported(written, rows.total, [*target.notes, *notes])


def _check_target(target: Target, rows: Rows, texts: Texts) -> None:
    if target.path.startswith(tuple(rows.folder / f"{one}/" for one in (LABELS, REJECTS))):
        raise UsageError(f"{target.name} would be read as part of the folder: choose another place")
    if pc.equal(texts.ledger.entries["source"], os.fsencode(target.path)).to_numpy().any():
        raise UsageError(f"{target.name} is one of the folder's inputs: choose another name")


def _model_named(name: str | None, rows: Rows) -> Model:
    models = columns_of(rows.schema).models
    if name in models:
        return models[name]
    if len(models) == 1 and (name is None or "" in models):
        return next(iter(models.values()))
    listed = ", ".join(one or "''" for one in models)
    raise UsageError("say whose labels to review: ", Setting("model"), f" takes one of {listed}")


def _read(rows: Rows, columns: list[str]) -> Iterator[pa.RecordBatch]:
    yield from (batch for _, batch in rows.read(columns))
    rows.check_unchanged()


def _write_flat(rows: Rows, texts: Texts, target: Target) -> int:
    models = columns_of(rows.schema).models

    def flatten(batch: pa.RecordBatch) -> pa.RecordBatch:
        cells = {"id": batch["id"], "text": (text := texts.of(batch))}
        for name, model in models.items():
            own = flat.model_cells(_values(batch, model), text)
            cells |= {prefixed(name, plain): column for plain, column in own.items()}
        return _with_kept(cells, batch, rows, texts)

    schema = flatten(pa.RecordBatch.from_pylist([], rows.schema)).schema
    if target.format == "xlsx":
        workbook.check_size(rows.count(), len(schema))
    texts.fetch()
    return target.write(schema, map(flatten, _read(rows, _shown(rows))))


def _sheet(rows: Rows, texts: Texts, model: Model, numbers: np.ndarray) -> pa.Table:
    def flatten(batch: pa.RecordBatch) -> pa.RecordBatch:
        cells = flat.sheet_cells(batch["id"], texts.of(batch), _values(batch, model))
        return _with_kept(cells, batch, rows, texts)

    batches = [batch for _, batch in rows.read(_shown(rows), np.sort(numbers))]
    rows.check_unchanged()
    table = pa.Table.from_batches(
        map(flatten, batches or [pa.RecordBatch.from_pylist([], rows.schema)])
    )
    return table.take(numbers.argsort().argsort())


def _shown(rows: Rows) -> list[str]:
    models, kept = columns_of(rows.schema)
    used = [model[plain] for model in models.values() for plain in flat.USED if plain in model]
    return ["id", "source", *used, *kept.values()]


def _values(batch: pa.RecordBatch, model: Model) -> flat.Cells:
    return {plain: batch[model[plain]] for plain in flat.USED if plain in model}


def _with_kept(
    cells: flat.Cells, batch: pa.RecordBatch, rows: Rows, texts: Texts
) -> pa.RecordBatch:
    for column in (*columns_of(rows.schema).kept.values(), "source"):
        name = column
        while name.lower() in map(str.lower, cells):
            name = f"input_{name}"
        if [column] != texts.kept:
            cells[name] = batch[column]
    return pa.record_batch(cells)
