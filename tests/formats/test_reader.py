"""What holds for every format: names, splitting, compression, damage, encodings and limits."""

import bz2
import gzip
import io
import lzma
import pickle
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pyarrow as pa
import pytest

from han_model.errors import UsageError
from pipeline.formats import REJECT_SCHEMA, Piece, ReadOptions, compression, layout, read_pieces
from pipeline.formats.records import reject_wordless

COMPRESS = {
    ".gz": gzip.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".bz2": bz2.compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
}
TEXTS = [f"café {row} " + "x" * (row * 7 % 90) for row in range(40)]


def written(format, texts=TEXTS):
    line = {"jsonl": '{{"text": "{}"}}\n', "csv": '1,"{}"\n', "lines": "{}\r\n"}[format]
    return "n,text\n" * (format == "csv") + "".join(map(line.format, texts))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("gs://b/A.NDJSON", {}, ("jsonl", None, "range")),
        ("a.json.GZ", {}, ("jsonl", "gzip", "stripe")),
        ("a.jsonl", {"encoding": "cp1252"}, ("jsonl", None, "stripe")),
        ("a.jsonl", {"encoding": "UTF8"}, ("jsonl", None, "range")),
        ("a.tsv", {}, ("tsv", None, "stripe")),
        ("a.md.xz", {}, ("text", "xz", "whole")),
        ("a.parquet.gz", {}, ("parquet", None, "rows")),
        ("a.parquet.gzip", {}, ("parquet", None, "rows")),
        ("a.parquet.snappy", {}, ("parquet", None, "rows")),
        ("a.PARQ", {}, ("parquet", None, "rows")),
        ("a.txt", {"columns": ("label", "text")}, ("tsv", None, "stripe")),
        ("cooking.valid", {"as_labels": True}, ("fasttext", None, "range")),
        ("part-0.zst", {"format": "lines"}, ("lines", "zstd", "stripe")),
    ],
)
def test_layout(name, options, expected):
    assert layout(name, ReadOptions(**options))[:3] == expected


@pytest.mark.parametrize("name", ["a.png", "csv", "a.gz", "a.csv/b", "csv.gz", "a.test"])
def test_unknown_extensions_have_no_layout(name):
    assert layout(name, ReadOptions()) is None


@pytest.mark.parametrize(
    "options",
    [
        {"text_fields": ()},
        {"text_fields": "text"},
        {"id_field": ""},
        {"keep": ("a", "a:int")},
        {"keep": (":int",)},
        {"format": "xml"},
        {"columns": ("text", "text")},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"max_document_bytes": 0},
    ],
)
def test_bad_options(options):
    with pytest.raises(UsageError):
        ReadOptions(**options)


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
@pytest.mark.parametrize("extension", ["", *COMPRESS])
def test_parts_give_each_record_once(read, small_blocks, format, extension):
    data = ("\ufeff" + written(format)).encode()
    if extension:  # several members, one of them empty, and padding
        data = b"".join(map(COMPRESS[extension], [data[:501], b"", data[501:]])) + bytes(4)
    files = {"a [1]" + extension: data}
    whole = read(files, format=format)
    assert (whole.texts, whole.rejects) == (TEXTS, [])
    for parts in (2, 7, 100):
        split = read(files, parts, format=format)
        assert sorted(zip(split.ids, split.texts, strict=True)) == sorted(
            zip(whole.ids, TEXTS, strict=True)
        )


def test_a_range_may_start_at_any_byte(read):
    data = "\ufeffa\n\nbc\r\nd".encode()
    result = read({"a": data}, parts=2 * len(data), format="lines")
    assert (result.ids, result.texts) == (["a:3", "a:6", "a:10"], ["a", "bc", "d"])


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
@pytest.mark.parametrize("extension", COMPRESS)
@pytest.mark.parametrize("parts", [1, 3])
def test_rows_before_a_cut_are_kept(read, small_blocks, format, extension, parts):
    compress = COMPRESS[extension]
    data = compress(written(format).encode()[:-5]) + compress(b"the rest")[:8]
    result = read({"a" + extension: data}, parts, format=format)
    assert sorted(result.texts) == sorted(TEXTS[:-1])
    assert result.reasons == ["damaged_file"]
    assert result.rejects[0]["position"] == len(written(format, TEXTS[:-1]).encode())
    assert "truncated" in result.damaged["a" + extension]


@pytest.mark.parametrize("extension", COMPRESS)
def test_every_cut_is_noticed(read, extension):
    data = COMPRESS[extension](b'{"text": "one"}\n{"text": "two"}\n')
    files = {f"{size}.jsonl{extension}": data[:size] for size in range(len(data))}
    assert read(files).damaged.keys() == files.keys()


def test_a_gzip_header_may_straddle_two_reads(read, small_blocks):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x02\0ab" + b"name\0" + b"comment\0"
    header += (zlib.crc32(header) & 0xFFFF).to_bytes(2, "little")
    data = (header + gzip.compress(b"line\n")[10:]) * 100
    assert read({"a.gz": data}, format="lines").texts == ["line"] * 100


def test_damaged_files_are_not_a_wrong_call(read):
    good = gzip.compress(b'{"text": "a"}\n')
    files = {
        "missing.jsonl": None,
        "checksum.jsonl.gz": good[:-8] + bytes(8),
        "plain.jsonl.gz": "not gzip at all",
        "cut.txt.gz": good[:-3],
        "empty.jsonl": "",
        "empty.csv": "",
    }
    result = read(
        files, parts=2, keep=("x",), checked=[name for name in files if "txt" not in name]
    )
    assert list(result.damaged) == list(files)[:4]
    assert (result.texts, result.reasons) == ([], ["damaged_file"] * 4)
    assert result.schema == pa.schema({"x": pa.string()})


def test_a_disk_that_fails_in_mid_file(small_blocks):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() >= 64:
                raise ConnectionResetError("reset")
            return super().read(size)

    data = b"123456789\n" * 20
    options = ReadOptions(format="lines")
    [batch] = read_pieces([Piece("a", 200)], lambda _: Failing(data), options, pa.schema([]))
    assert batch.documents["text"].to_pylist() == ["123456789"] * 6
    assert (batch.damaged, batch.rejects["position"].to_pylist()) == ({"a": "reset"}, [60])


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_another_encoding_is_named_and_then_read(read, small_blocks, format, encoding):
    files = {"a": written(format).encode(encoding)}
    with pytest.raises(UsageError, match=f"encoding='{encoding}'$"):
        read(files, format=format)
    assert sorted(read(files, 3, format=format, encoding=encoding).texts) == sorted(TEXTS)


def test_a_bad_byte_in_another_encoding_costs_its_record(read):
    data = "a\n\ud83d!\nb".encode("utf-16", "surrogatepass")
    result = read({"a": data}, format="lines", encoding="utf-16")
    assert (result.texts, result.reasons) == (["a", "b"], ["bad_encoding"])


@pytest.mark.parametrize("format", ["jsonl", "csv"])
@pytest.mark.parametrize("extension", COMPRESS)
@pytest.mark.parametrize(("name", "parts"), [("part-0", 1), ("part-0", 9), ("a.gz", 2)])
def test_compression_that_the_name_hides(read, small_blocks, format, extension, name, parts):
    result = read({name: COMPRESS[extension](written(format).encode())}, parts, format=format)
    assert (sorted(result.texts), result.rejects) == (sorted(TEXTS), [])


def test_a_long_zstd_window_needs_the_memory_for_it(read, monkeypatch):
    window = {compression.zstd.CompressionParameter.window_log: 31}
    writer = compression.zstd.ZstdCompressor(options=window)
    files = {"a.jsonl.zstd": writer.compress(written("jsonl").encode()) + writer.flush()}
    monkeypatch.setattr(compression, "usable_cores", lambda: 4)
    monkeypatch.setattr(compression, "_memory", lambda: 2**33)
    assert sorted(read(files, parts=2).texts) == sorted(TEXTS)
    assert "fewer workers" in read(files, parts=3).damaged["a.jsonl.zstd"]
    monkeypatch.setattr(compression, "_memory", lambda: 2**31)
    with pytest.raises(UsageError, match="fewer workers"):
        read(files)


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
def test_a_wrong_encoding_is_no_matter_of_a_few_bad_records(read, format):
    def mixed(plain, accented):
        return written(format, ["plain"] * plain + ["£5"] * accented).encode("cp1252")

    with pytest.raises(UsageError, match="encoding='cp1252'"):
        read({"a": mixed(500, 5)}, format=format)
    [batch] = read({"a": mixed(500, 2)}, format=format).batches
    assert batch.miscoded == {"a": 2}
    stray = written(format, [*TEXTS, *"@@@@@"]).encode().replace(b"@", b"\xc3")
    [batch] = read({"a": stray}, format=format).batches
    assert (len(batch.rejects), batch.miscoded) == (5, {})


def test_utf8_is_not_read_as_another_encoding(read):
    with pytest.raises(UsageError, match="is UTF-8: leave out encoding"):
        read({"a.csv": written("csv")}, encoding="latin-1")
    assert read({"a.csv": "\ufeff" + written("csv")}, encoding="latin-1").texts == TEXTS


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
def test_an_endless_line_takes_bounded_memory(read, format):
    read({"warm": written(format)}, format=format)
    start, end = written(format, ["a", "@", "b"]).encode().split(b"@")
    data = gzip.compress(start) + gzip.compress(b"x" * 2**22) * 16 + gzip.compress(end)
    tracemalloc.start()
    result = read({"a.gz": data}, parts=2, format=format, max_document_bytes=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sorted(result.texts), result.reasons) == (["a", "b"], ["too_large"])
    assert peak < 2**24


@pytest.mark.parametrize("format", ["jsonl", "csv", "lines"])
def test_a_document_of_several_blocks(read, format):
    texts = ["a", "." * 2_500_000, "b"]
    result = read({"a": written(format, texts)}, parts=4, format=format)
    assert (sorted(result.texts), result.rejects) == (sorted(texts), [])


def test_a_document_a_file(read):
    files = {"a.txt": "\ufeffOne.\r\nTwo.\n", "b.txt": "", "c.txt": b"\xff", "d.txt": "x" * 12}
    result = read(files, parts=2, max_document_bytes=11)
    assert (result.ids, result.texts) == (["a.txt:0"], ["One.\r\nTwo.\n"])
    assert result.reasons == ["empty_text", "bad_encoding", "too_large"]
    with pytest.raises(UsageError, match="keep does not apply to plain text"):
        read(files, keep=("stars",))


def test_a_file_name_that_is_not_utf8():
    pieces = [Piece("\udce9.txt", 1)]
    [batch] = read_pieces(pieces, lambda _: io.BytesIO(b"a"), ReadOptions(), pa.schema([]))
    assert batch.documents["source"].to_pylist() == ["\\udce9.txt"]


def test_batches_merge_small_files_and_divide_large_ones(read):
    files = {f"{row}.jsonl": written("jsonl", ["a"]) for row in range(200)}
    assert len(read(files).batches) == 1
    batches = read({"a.jsonl": written("jsonl", ["x" * 1000] * 8000)}).batches
    assert len(batches) == 4
    for batch in batches:
        assert 1_600_000 < batch.progress < 2_400_000
        assert len(pickle.dumps(batch)) < 2_400_000
        assert batch.rejects.schema == REJECT_SCHEMA


def test_wordless_documents_join_the_rejects(read):
    [batch] = read({"a.csv": "id,text,k\n1,\u200b,x\n2,,y\n3,c,z\n"}, keep=("k",)).batches
    batch = reject_wordless(batch, np.array([True, False]))
    assert (batch.documents["id"].to_pylist(), batch.kept["k"].to_pylist()) == (["3"], ["z"])
    assert batch.rejects.select(["position", "id", "raw"]).to_pylist() == [
        {"position": 18, "id": "2", "raw": "2,,y"},
        {"position": 10, "id": "1", "raw": "\u200b"},
    ]


def test_importing_is_light():
    heavy = "{'numba', 'torch', 'apache_beam'}"
    code = f"import sys, pipeline.formats; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
