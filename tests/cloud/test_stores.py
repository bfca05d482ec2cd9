import io
import random
import sys

import pytest

from han_model import UsageError
from pipeline.storage import open_file, ranges, read_bytes, s3, store_for
from pipeline.storage.store import StoreFault
from tests.cloud.proxy import PAGE
from tests.cloud.remote import names, put
from tests.cloud.servers import BUCKET

CONTENT = random.Random(0).randbytes(300_000)
TREE = [
    *("a.jsonl", "ab.csv", "x[1].txt", "x1.txt", "_SUCCESS", ".dot.jsonl", "é +%41&.jsonl"),
    *("day/b.jsonl", "day/deep/c.jsonl", "day/_tmp/d.jsonl", "day2/e.jsonl", "_old/f.jsonl"),
    "y[1]/g.jsonl",
]
WANTED = [
    *("", "day", "day/", "a.jsonl", "_SUCCESS", "x[1].txt", "x[0-9].txt", "none", "*", "a*", "d?y"),
    *("*.jsonl", "*/*.jsonl", "**/*.jsonl", "day/**", "_*/*", "*/_tmp", "y[1]", "y[1]/*.jsonl"),
    *("*/", "**", "a*/**", "**/deep", "**/_tmp/*"),
]


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(ranges, "FIRST_RANGE", 10_000)
    monkeypatch.setattr(ranges, "LARGEST_RANGE", 80_000)


def ranges_asked(proxy):
    asked = [one.removeprefix("bytes=").split("-") for *_, one in proxy.requests if one]
    return [(int(first), int(last) + 1) for first, last in asked]


def test_folders_and_patterns_mean_what_they_do_on_disk(root, tmp_path):
    def found(folder, wanted):
        files = store_for(folder).find(f"{folder}/{wanted}")
        return sorted({(file.path.removeprefix(folder), file.state.size) for file in files})

    for name in TREE:
        put(f"{root}/{name}", name.encode())
        put(f"{tmp_path}/{name}", name.encode())
    assert len(found(root, "")) == 9
    for wanted in WANTED:
        assert found(root, wanted) == found(str(tmp_path), wanted), wanted
    assert names(root) == sorted(TREE)
    assert all(read_bytes(f"{root}/{name}") == name.encode() for name in TREE)


def test_listings_are_paged_and_agree_with_stat(root, proxy):
    for number in range(2 * PAGE + 1):
        put(f"{root}/{number}", b"")
    proxy.reset()
    files = list(store_for(root).find(root))
    assert (len(files), proxy.count(root[-32:])) == (2 * PAGE + 1, 3)
    assert store_for(root).stat(files[0].path) == files[0].state
    put(files[0].path, b"new")
    assert store_for(root).stat(files[0].path).version != files[0].state.version


def test_missing_and_unfinished_files(root):
    store, path = store_for(root), f"{root}/file"
    with pytest.raises(ZeroDivisionError), store.create(path) as file:
        file.write(b"half")
        file.write(1 / 0)
    for operation in (store.open, store.stat, lambda path: store.move(path, f"{root}/other")):
        with pytest.raises(FileNotFoundError):
            operation(path)
    store.delete(path)
    (new := store.create(path)).file.write(b"half")
    new.abort()
    assert names(root) == []


def test_a_move_replaces_its_target(root):
    put(f"{root}/source", large := CONTENT * 30)  # enough for a resumable upload
    put(f"{root}/target", b"old")
    store_for(root).move(f"{root}/source", f"{root}/target")
    assert names(root) == ["target"]
    assert read_bytes(f"{root}/target") == large


@pytest.mark.parametrize("scheme", ["s3"])
def test_a_file_too_large_for_one_request_goes_in_parts(root, proxy, monkeypatch):
    part = 5 << 20  # the least that S3 takes
    monkeypatch.setattr(s3._TRANSFER, "multipart_threshold", part)
    monkeypatch.setattr(s3._TRANSFER, "multipart_chunksize", part)
    left = proxy.fail_once(503, "PUT", "partNumber=2")
    put(f"{root}/source", large := CONTENT * 20)
    store_for(root).move(f"{root}/source", f"{root}/target")
    assert (left, read_bytes(f"{root}/target")) == ([], large)


def test_reads_fetch_only_what_is_near(root, proxy, small_ranges):
    put(path := f"{root}/file", CONTENT)
    with open_file(path) as file:
        assert file.seek(-8, io.SEEK_END) == len(CONTENT) - 8
        assert (file.read(100), file.read(1)) == (CONTENT[-8:], b"")
        file.seek(100_000)
        assert file.read(50) == CONTENT[100_000:100_050]
    assert ranges_asked(proxy) == [(299_992, 300_000), (100_000, 110_000)]

    proxy.reset()
    with open_file(path) as file:
        assert b"".join(iter(lambda: file.read(5000), b"")) == CONTENT
    sizes = [stop - start for start, stop in ranges_asked(proxy)]
    assert (sum(sizes), max(sizes)) == (len(CONTENT), 80_000)


def test_any_seeks_and_reads_match_a_file(root, small_ranges):
    put(path := f"{root}/file", CONTENT)
    rng, oracle = random.Random(1), io.BytesIO(CONTENT)
    with open_file(path) as file:
        for _ in range(60):
            if rng.random() < 0.3:
                oracle.seek(file.seek(rng.randrange(len(CONTENT) + 100)))
            size = rng.choice([0, 1, 9000, 30_000, 100_000])
            assert (file.read(size), file.tell()) == (oracle.read(size), oracle.tell())


def test_two_versions_are_never_spliced(root, small_ranges):
    put(path := f"{root}/file", CONTENT)
    with open_file(path) as file:
        file.read(10)
        put(path, CONTENT[::-1])
        with pytest.raises(OSError, match="changed while"):
            file.read()


def test_passing_errors_are_retried(root, proxy, scheme):
    store, path = store_for(root), f"{root}/file"
    upload, download = ("PUT", "/file") if scheme == "s3" else ("POST", "/download/")
    for fault, method, part, operation, result in [
        (503, upload, "", lambda: put(path, CONTENT), None),
        (500, "GET", "prefix=", lambda: names(root), ["file"]),
        (503, "GET", download, lambda: read_bytes(path), CONTENT),
        ("cut", "GET", download, lambda: read_bytes(path), CONTENT),
        (503, upload, "", lambda: store.move(path, f"{root}/moved"), None),
        (503, "DELETE", "", lambda: store.delete(f"{root}/moved"), None),
    ]:
        left = proxy.fail_once(fault, method, part)
        assert operation() == result
        assert not left
    assert names(root) == []


@pytest.mark.parametrize("status", [403, 503])
def test_a_fault_is_waited_out_but_not_for_ever(root, proxy, scheme, status):
    put(path := f"{root}/file", b"content")
    read_bytes(path)
    faults = iter([status] * 2)
    proxy.fault = lambda *_: next(faults, None)
    assert read_bytes(path) == b"content"
    if (scheme, status) != ("gs", 503):  # Google's client would itself try for two minutes
        proxy.fault = lambda *_: status
        with pytest.raises(StoreFault):
            read_bytes(path)


def test_a_refusal_is_a_permission_error_without_the_query(root, proxy):
    proxy.fault = lambda *_: 403
    with pytest.raises(PermissionError) as refusal:
        names(root)
    assert root in str(refusal.value)
    assert "?" not in str(refusal.value)
    assert proxy.count("prefix=") == 2  # with credentials and without, and neither is repeated


@pytest.mark.parametrize("path", ["s3://key:hunter2@bucket/a", "gs://*/a", "s3://", "ftp://host/a"])
def test_wrong_paths(path):
    with pytest.raises(UsageError, match="://") as refusal:
        store_for(path).canonical(path)
    assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named(proxy, scheme, monkeypatch):
    module, extra = {"s3": ("s3", "aws"), "gs": ("gcs", "gcp")}[scheme]
    monkeypatch.setitem(sys.modules, f"pipeline.storage.{module}", None)
    with pytest.raises(UsageError, match=rf"\[{extra}\]"):
        store_for(f"{scheme}://{BUCKET}")
