import pytest

from pipeline import label_corpus
from pipeline.formats import delimited, records, streams
from pipeline.planning import units


@pytest.fixture
def small_units(monkeypatch):
    """Makes a few kilobytes behave as a large corpus: several units, of several batches."""
    for name in ("SMALLEST_UNIT", "USUAL_UNIT", "LARGEST_UNIT"):
        monkeypatch.setattr(units, name, 12_000)
    for module in (streams, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 2048)
    monkeypatch.setattr(records, "BATCH_BYTES", 4000)


@pytest.fixture
def corpus(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def label(corpus, output, tiny_model):
    def run(inputs=corpus, output=output, model=tiny_model, **options):
        return label_corpus(inputs, model, output, **{"workers": 2, "device": "cpu", **options})

    return run
