"""docs/curation.md, from its own commands."""

import dataclasses
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from han_model import Classifier
from tests.guide import follow
from tests.support import CUES, document, random_checkpoint, read_rows

TONES = ["A wonderful, excellent film. I loved it.", "An awful, terrible waste. I hated it."]


def even_scorer(texts):
    """An untrained model, shifted so that it scores half of these texts over 3."""
    checkpoint = dataclasses.replace(random_checkpoint("15"), scored=True)
    low, high = np.log(Classifier(checkpoint, "cpu").predict_proba(texts)).T
    checkpoint.weights["head.bias"][0] += float(np.median(high - low))
    return dataclasses.replace(checkpoint)  # with a new hash


def test_score_and_filter_a_corpus(han, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)

    def text(grade):
        return f"{document(rng, grade)} {rng.choice(TONES)}"

    corpus = [
        {"id": n, "text": text(grade), "label": grade, "tags": [n % 3], "lang": lang}
        for n, (lang, grade) in enumerate([(a, b) for a in ("en", "fr") for b in CUES] * 40)
    ]
    pq.write_to_dataset(pa.Table.from_pylist(corpus), "corpus", ["lang"])

    even_scorer([row["text"] for row in corpus]).save(tmp_path / "quality")

    steps = follow("curation.md", han)
    rows = [len(read_rows("out")) for arguments, _ in steps if arguments[0] == "label"]
    assert rows == [100, 240]

    found = pq.read_table("good.parquet").to_pylist()
    columns = {"id": "input_id", "label": "input_label"}
    kept = [{name: row[columns.get(name, name)] for name in corpus[0]} for row in found]
    assert all(row == corpus[row["id"]] for row in kept)
    positive = [r for r in read_rows("out") if (r["tone_label"], r["lang"]) == ("pos", "en")]
    wanted = [row["input_id"] for row in positive if row["quality_score"] >= 3]
    assert sorted(row["id"] for row in kept) == sorted(wanted)
    assert 0 < len(wanted) < len(positive) < 120
