"""Labelled documents for training and evaluation, through the parsers that labelling uses."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from han_model.errors import UsageError
from pipeline.formats import ReadOptions, Records
from pipeline.planning.listing import Listing, Paths, list_inputs


class LabelledFiles:
    """Call it for (texts, labels) a batch at a time. `rows` and `rejected` are of the last pass."""

    def __init__(
        self, inputs: Paths, options: ReadOptions, label_field: str, unlabelled: Paths = ()
    ) -> None:
        labelled = dataclasses.replace(options, keep=(f"{label_field}:string",))
        sources = (inputs, labelled), (unlabelled, options)
        self._sources = [(list_inputs(paths, options), how) for paths, how in sources if paths]
        for files, file_options in self._sources:
            files.check(file_options, kept_by="label_field")
        self.passed_over = [name for files, _ in self._sources for name in files.passed_over]
        self.rejected: Counter[str] = Counter()
        self.rows = 0

    def __call__(self) -> Iterator[tuple[pa.StringArray, list[str | None]]]:
        self.rejected.clear()
        self.rows = 0
        for files, options in self._sources:
            for records in read_whole(files, options):
                self.rejected.update(records.rejects["reason"].to_pylist())
                self.rows += len(records.documents) + len(records.rejects)
                if len(texts := records.documents["text"]):
                    labels = next(iter(records.kept.values()), pa.nulls(len(texts)))
                    yield texts, labels.to_pylist()

    def notes(self) -> Iterator[str]:
        """What was left out, for a person to read."""
        if reasons := [f"{reason} {count:,}" for reason, count in self.rejected.most_common()]:
            yield f"Records left out: {', '.join(reasons)}"
        if self.passed_over:
            names = ", ".join(self.passed_over[:5])
            yield f"Files of no known format passed over ({len(self.passed_over):,}): {names}"


def read_whole(files: Listing, options: ReadOptions) -> Iterator[Records]:
    """Stops at a damaged file: half a corpus would give a wrong model, or score, in silence."""
    for records in files.read(options):
        for source, detail in records.damaged.items():
            raise UsageError(f"{source} cannot be read to its end ({detail}): mend or remove it")
        yield records
