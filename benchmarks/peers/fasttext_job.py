"""datatrove's JSONL reader, a regex tokenising step, its fastText filter and its Parquet writer."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fasttext

from benchmarks.harness import Row, scratch

# Chinese is split into characters, since fastText takes words to be what lies between spaces.
_TOKEN = re.compile(r"[^\W\u4e00-\u9fff]+|\S")
_PREFIX = "__label__"


def tokenise(text: str) -> str:
    return " ".join(_TOKEN.findall(text.lower().replace("<br />", " ")))


def line(text: str, labels: list[str]) -> str:
    return " ".join([*(_PREFIX + name for name in labels), tokenise(text)]) + "\n"


def train(texts: list[str], labels: list[list[str]], **settings: Any) -> Any:
    """The examples must be shuffled already: fastText reads them in order."""
    with scratch() as folder:
        (folder / "train.txt").write_text("".join(map(line, texts, labels)))
        # With fewer threads than this, fastText leaves part of its matrix uninitialised.
        return fasttext.train_supervised(
            str(folder / "train.txt"), thread=12, verbose=0, **settings
        )


def predict(model: Any, texts: list[str], threshold: float | None = None) -> list[set[str]]:
    """The best label of each text, and with a threshold, the others that pass it."""
    found = zip(*model.predict(list(map(tokenise, texts)), k=-1 if threshold else 1), strict=True)
    return [
        {name.removeprefix(_PREFIX) for name in names[: max(1, (scores >= (threshold or 0)).sum())]}
        for names, scores in found
    ]


def train_for_speed(rows: list[Row]) -> Any:
    """The small, quick setting of the fastText paper: ten dimensions, with bigrams."""
    texts, labels = [row["text"] for row in rows], [[str(row["label"])] for row in rows]
    return train(texts, labels, dim=10, wordNgrams=2, epoch=10, lr=0.5)


def label(model_file: Path, corpus: Path, output: Path) -> None:
    from datatrove.pipeline.filters import FastTextClassifierFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.writers import ParquetWriter
    from loguru import logger

    logger.remove()

    def tokenised(documents: Iterator[Any]) -> Iterator[Any]:
        for document in documents:
            document.text = tokenise(document.text)
            yield document

    classifier = FastTextClassifierFilter(str(model_file))
    classifier._model = fasttext.load_model(str(model_file))  # or it would be copied to a cache
    # Like ours, its output leaves out the text.
    columns = classifier.model.labels
    writer = ParquetWriter(
        str(output), adapter=lambda _, one: {"id": one.id, **{c: one.metadata[c] for c in columns}}
    )
    documents = JsonlReader(str(corpus.parent), glob_pattern=corpus.name).run()
    for _ in writer.run(classifier.run(tokenised(documents))):
        pass
