"""Small corpora and models for the tests."""

import gzip
import json
import random
from pathlib import Path

import pyarrow.parquet as pq

EXAMPLES = Path(__file__).parent.parent / "examples" / "reviews.jsonl"
FILLER = "the a film story actor scene music ending was is and with very quite".split()  # noqa: SIM905
CUES = {
    "good": ["superb", "moving", "clever"],
    "bad": ["dull", "clumsy", "tedious"],
    "odd": ["strange", "surreal", "baffling"],
}


def sentence(rng, *extra):
    words = [*rng.choices(FILLER, k=rng.randint(3, 8)), *extra]
    rng.shuffle(words)
    return " ".join(words).capitalize() + "."


def document(rng, *labels):
    """Filler, and for each label one sentence with a word that gives it away."""
    sentences = [sentence(rng) for _ in range(rng.randint(1, 4))]
    sentences += [sentence(rng, rng.choice(CUES[label])) for label in labels]
    rng.shuffle(sentences)
    return " ".join(sentences)


def records(count, seed=0, prefix="d", labels=("good", "bad")):
    rng = random.Random(f"{seed}{prefix}")
    chosen = [labels[n * len(labels) // count] for n in range(count)]  # sorted, as files often are
    return [
        {"id": f"{prefix}{n}", "text": document(rng, label), "label": label}
        for n, label in enumerate(chosen)
    ]


def write_jsonl(path, rows):
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def example_texts():
    return [json.loads(line)["text"] for line in EXAMPLES.read_text("utf-8").splitlines()]


def read_rows(output, subfolder="labels"):
    rows = pq.read_table(Path(output, subfolder)).to_pylist()
    return sorted(rows, key=lambda row: (row["id"] or "", row["source"]))


def read_ids(output):
    return sorted(pq.read_table(Path(output, "labels"), columns=["id"])["id"].to_pylist())


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def unfinished_files(output):
    """Waiting files that no finished unit accounts for, in a run without rejects."""
    rows, receipts = (list(output.glob(f"_han/waiting/*.{one}")) for one in ("rows", "receipt"))
    return len(rows) - len(receipts)


def run_records(output):
    found = [json.loads(path.read_text()) for path in Path(output, "runs").glob("*.json")]
    return sorted(found, key=lambda record: record["started"])


def random_checkpoint(labels=("bad", "good"), seed=0, multi_label=False, **shape):
    import torch

    from han_model.checkpoint import Checkpoint, Shape
    from han_model.network import Han
    from han_model.text.punkt import Punkt

    vocabulary = [*FILLER, *(cue for cues in CUES.values() for cue in cues), "."]
    shape = Shape(len(vocabulary) + 1, len(labels), **{"embedding": 8, "hidden": 16, **shape})
    torch.manual_seed(seed)
    weights = {name: 3 * tensor for name, tensor in Han(shape).state_dict().items()}
    return Checkpoint(shape, weights, vocabulary, Punkt(), list(labels), multi_label)
