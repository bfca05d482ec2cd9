import gzip
import io
import json
import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline import label_corpus
from pipeline.output.folder import SupersededError
from pipeline.planning import units
from pipeline.storage import ranges, read_bytes, store_for, write_bytes
from pipeline.storage.objects import ObjectStore
from tests.cloud.proxy import PAGE
from tests.cloud.remote import contents, names, put, put_jsonl
from tests.cloud.servers import KEY, SECRET
from tests.support import random_checkpoint, records, write_jsonl


@pytest.fixture
def label(root, tiny_model, small_units, monkeypatch):
    monkeypatch.setattr(units, "_REMOTE_FILE_COST", 100)
    monkeypatch.setattr(ranges, "FIRST_RANGE", 4000)

    def run(inputs=f"{root}/in", model=tiny_model, output=f"{root}/out", **options):
        return label_corpus(inputs, model, output, **{"workers": 2, **options}, device="cpu")

    return run


def ids(output):
    return [row["id"] for row in contents(output)[0]]


def ids_of(*groups):
    return sorted(row["id"] for group in groups for row in group)


def test_a_job_a_resume_and_a_second_night(root, proxy, label, local_rows, tmp_path):
    corpus = tmp_path / "in"

    def upload(*files):
        for file in files:
            put(f"{root}/in/{file.name}", file.read_bytes())

    random_checkpoint().save(model := f"{root}/model/", write_bytes)
    write_jsonl(corpus / "large.jsonl", [*records(300, prefix="large"), {"id": "bad", "text": ""}])
    write_jsonl(corpus / "packed.jsonl.gz", records(100, prefix="packed"))
    table = pa.Table.from_pylist(records(200, prefix="table"))
    pq.write_table(table, corpus / "table.parquet", row_group_size=50)
    for name in "abc":
        write_jsonl(corpus / f"{name}.jsonl", records(3, prefix=name))
    upload(*corpus.iterdir())

    allowed = iter(range(2))

    def third_unit_fails(method, path):
        is_move = method == "PUT" or "rewriteTo" in path
        return 403 if is_move and ".receipt" in path and next(allowed, -1) < 0 else None

    proxy.fault = third_unit_fails
    with pytest.raises(Exception, match="Errno 13"):
        label(model=model, workers=1)
    proxy.reset()
    assert "_SUCCESS" not in names(f"{root}/out")
    record = label(model=model)
    assert 0 < record["counts"]["labelled"] < record["rows"]["added"] == 609
    assert contents(f"{root}/out") == local_rows(corpus)

    upload(write_jsonl(corpus / "b.jsonl", records(2, seed=1, prefix="b")))
    upload(write_jsonl(corpus / "new.jsonl", records(4, prefix="new")))
    assert label(model=model)["counts"]["read"] == 6
    assert contents(f"{root}/out") == local_rows(corpus)
    assert "_SUCCESS" in names(f"{root}/out")
    assert names(f"{root}/out/_han") == ["ledger", "owner"]

    upload(
        write_jsonl(
            corpus / "large.jsonl",
            [*records(300, prefix="large"), {"id": "bad", "text": ""}, *records(2, prefix="more")],
        )
    )
    store_for(root).move(f"{root}/in/table.parquet", f"{root}/in/old/table.parquet")
    assert label(model=model)["counts"]["read"] == 2
    assert contents(f"{root}/out") == local_rows(corpus)


def test_a_night_with_nothing_new_costs_a_request_a_page(root, proxy, label):
    requests = []
    for pages in (1, 4):
        inputs, output = f"{root}/{pages}/in", f"{root}/{pages}/out"
        for number in range(pages * PAGE):
            put(f"{inputs}/{number}.txt", b"A dull film.")
        assert label(inputs, output=output)["counts"]["labelled"] == pages * PAGE
        proxy.reset()
        assert label(inputs, output=output)["counts"]["read"] == 0
        requests.append(len(proxy.requests))
    assert requests[1] - requests[0] == 3


@pytest.mark.parametrize("scheme", ["s3"])
def test_many_threads_share_one_load_of_the_model(root, proxy, label, local_rows):
    random_checkpoint().save(model := f"{root}/model", write_bytes)
    put_jsonl(f"{root}/in/a.jsonl", records(800))
    proxy.reset()
    assert label(model=model, workers=8)["counts"]["units"] >= 8
    loads = [path for method, path, _ in proxy.requests if method == "GET" and "config" in path]
    assert len(loads) == 2  # the launcher's check, and the workers' load
    assert contents(f"{root}/out") == local_rows(f"{root}/in")


def test_a_run_overtaken_while_it_publishes(root, label, monkeypatch):
    """The worst moment: the copy has read its source, and lands once the next run has ended."""
    put_jsonl(f"{root}/in/a.jsonl", rows := records(5))
    real_move, late = ObjectStore.move, []

    def move(store, source, target):
        if "/labels/" in target and not late:
            late.append((target, read_bytes(source)))
            label()
            put(*late[0])
        real_move(store, source, target)

    monkeypatch.setattr(ObjectStore, "move", move)
    with pytest.raises((SupersededError, RuntimeError), match="a later run has taken over"):
        label()
    assert ids(f"{root}/out") == ids_of(rows)
    assert label()["counts"]["read"] == 0


def test_a_commit_that_was_cut_short_is_finished_whatever_is_listed(root, proxy, label):
    put_jsonl(f"{root}/in/a.jsonl", same := records(2, prefix="a"))
    put_jsonl(f"{root}/in/b.jsonl", records(2, prefix="b"))
    label()
    put_jsonl(f"{root}/in/b.jsonl", changed := records(3, prefix="b"))
    proxy.fault = lambda method, path: (
        403 if "/labels/2" in path and method in ("PUT", "POST") else None
    )
    with pytest.raises(Exception, match="Errno 13"):
        label()
    proxy.reset()
    label(f"{root}/in/a.jsonl")
    assert ids(f"{root}/out") == ids_of(same, changed)


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("scheme", ["s3"])
def test_a_fault_of_the_store_is_no_fault_of_the_file(root, proxy, han, tiny_model, status):
    command = "label", "--input", f"{root}/in", "--model", tiny_model, "--output", f"{root}/out"
    put_jsonl(f"{root}/in/a.jsonl", records(2, prefix="a"))
    proxy.fault = lambda _, path: status if "/in/a.jsonl" in path else None
    assert (han(*command)[0], names(f"{root}/out")) == ({403: 2, 503: 1}[status], [])
    proxy.reset()
    han(*command)

    put_jsonl(f"{root}/in/b.jsonl", records(2, prefix="b"))
    proxy.fault = lambda _, path: status if "/in/b.jsonl" in path else None
    failed, _, errors = han(*command)
    assert (failed, "b.jsonl" in errors, "_SUCCESS" in names(f"{root}/out")) == (1, True, False)

    proxy.reset()
    assert han(*command)[0] == 0
    assert ids(f"{root}/out") == ["a0", "a1", "b0", "b1"]


def test_an_emptied_folder_in_a_bucket_is_no_error(root, label):
    put_jsonl(f"{root}/in/a.jsonl", records(2))
    label()
    store_for(root).delete(f"{root}/in/a.jsonl")
    assert label()["rows"]["total"] == 2
    assert label(prune=True)["rows"]["total"] == 0
    assert contents(f"{root}/out") == ([], [])


@pytest.mark.parametrize("scheme", ["gs"])
@pytest.mark.parametrize(("name", "layers"), [("a.jsonl", 1), ("a.jsonl.gz", 1), ("a.jsonl.gz", 2)])
def test_a_gzip_encoded_object_is_read_whole(root, label, name, layers):
    store = store_for(root)

    def upload(content):
        blob = store._blob(*store._locate(f"{root}/in/{name}"))
        blob.content_encoding, blob.chunk_size = "gzip", 1 << 20
        blob.upload_from_file(io.BytesIO(content))

    content = "".join(json.dumps(row) + "\n" for row in records(1200)).encode()
    for _ in range(layers):
        content = gzip.compress(content)
    assert len(content) > units.LARGEST_UNIT
    upload(content)
    record = label()
    assert ids(f"{root}/out") == ids_of(records(1200))
    stripes, laps = (2, 4) if name.endswith(".gz") else (1, 1)
    assert record["counts"]["units"] == stripes * laps

    upload(content[: len(content) // 2])
    assert list(label()["damaged_files"]) == [f"{root}/in/{name}"]


@pytest.mark.parametrize("scheme", ["s3"])
def test_keys_in_flags_are_used_and_never_written(root, proxy, han, caplog, monkeypatch):
    put_jsonl(f"{root}/in/a.jsonl", records(3))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    flags = [f"--s3_access_key_id={KEY}", f"--s3_secret_access_key={SECRET}"]
    command = ["label", "--input", f"{root}/in", "--model", "sentiment", "--output", f"{root}/out"]
    status, _, errors = han(*command)
    assert (status, "credentials" in errors) == (2, True)

    with caplog.at_level(logging.INFO):
        status, *printed = han(*command, *flags, "--verbose")
    assert status == 0
    written = [read_bytes(f"{root}/out/{name}") for name in names(f"{root}/out")]
    status, *refusal = han(*command, *flags, "--runner=FlinkRunner")
    assert (status, "worker's log" in refusal[1]) == (2, True)
    everything = repr([printed, refusal, caplog.text, written, contents(f"{root}/out")])
    assert KEY not in everything
    assert SECRET not in everything


def test_a_report_reads_from_and_writes_to_a_bucket(root, label, han):
    put_jsonl(f"{root}/in/a.jsonl", records(5, prefix="shown"))
    label()
    assert han("report", f"{root}/out")[0] == 0
    assert b"shown4" in read_bytes(f"{root}/out/report.html")


def test_a_missing_bucket_is_a_wrong_call(root, scheme, han, tiny_model):
    put_jsonl(real := f"{root}/a.jsonl", records(1))
    missing = f"{scheme}://no-such-bucket/x"
    for source, model, output in [
        (missing, tiny_model, f"{root}/out"),
        (real, missing, f"{root}/out"),
        (real, tiny_model, missing),
    ]:
        status, _, errors = han("label", "--input", source, "--model", model, "--output", output)
        assert (status, missing in errors) == (2, True)
