import pytest

from pipeline import label_corpus
from pipeline.storage import read_bytes
from tests.cloud.remote import names, put_jsonl
from tests.job.exports import read_export
from tests.support import records


@pytest.fixture
def out(root, tiny_model):
    put_jsonl(f"{root}/in/a.jsonl", records(9))
    label_corpus(f"{root}/in", tiny_model, f"{root}/out", workers=1, device="cpu")
    return f"{root}/out"


def test_an_export_from_a_bucket_to_a_bucket_is_whole_or_absent(root, out, han, tmp_path):
    for name in ("a.jsonl.gz", "a.parquet", "a.xlsx"):
        assert han("export", out, "--to", f"{root}/to/{name}", "--where", "id > 'd5'")[0] == 0
        (tmp_path / name).write_bytes(read_bytes(f"{root}/to/{name}"))
        assert [row["id"] for row in read_export(tmp_path / name)] == ["d6", "d7", "d8"]
    assert read_export(tmp_path / "a.xlsx")[0]["text"] == records(9)[6]["text"]
    assert han("export", out, "--to", f"{root}/to/b.jsonl", "--where", "id::INT > 5")[0] == 2
    assert len(names(f"{root}/to")) == 3
