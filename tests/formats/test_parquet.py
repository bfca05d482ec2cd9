import datetime
import decimal
import hashlib
import io
import json
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from han_model.errors import UsageError
from pipeline.formats import Piece, ReadOptions, giant_cells, parquet, read_pieces


def stored(columns, **settings):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, **settings)
    return file.getvalue()


@pytest.mark.parametrize(
    "kind", [pa.string(), pa.large_string(), pa.binary(), pa.dictionary(pa.int32(), pa.string())]
)
def test_text_of_any_string_type(read, kind):
    result = read({"a.parquet": stored({"Text": pa.array(["é", None, " ", "b"], kind)})})
    assert (result.texts, result.ids) == (["é", "b"], ["a.parquet:0", "a.parquet:3"])
    assert [(row["position"], row["raw"]) for row in result.rejects] == [
        (1, '{"Text": null}'),
        (2, '{"Text": " "}'),
    ]


def test_invalid_utf8_in_a_string_column_costs_its_row(read):
    result = read({"a.parquet": stored({"text": pa.array([b"a", b"\xff"]).view(pa.string())})})
    assert (result.texts, result.reasons) == (["a"], ["bad_encoding"])


def test_kept_and_nested_fields(read):
    day = datetime.date(2020, 1, 2)
    columns = {
        "id": pa.array([2**64 - 1], pa.uint64()),
        "review": [{"body": "b", "stars": 5}],
        "day": [day],
        "small": pa.array([3], pa.int8()),
        "tags": [["a", "b"]],
        "soft": [{"pos": 0.25}],
    }
    keep = ("review.stars", "day", "small", "tags:string", "soft:string")
    result = read({"a.parquet": stored(columns)}, text_fields=("review.body",), keep=keep)
    assert (result.ids, result.texts) == ([str(2**64 - 1)], ["b"])
    assert result.schema.types == [pa.int64(), pa.date32(), pa.int8(), pa.string(), pa.string()]
    assert list(result.kept.values()) == [[5], [day], [3], ['["a", "b"]'], ['{"pos": 0.25}']]


def test_a_later_file_with_another_type(read):
    files = {
        "a.parquet": stored({"text": ["a"], "n": pa.array([1], pa.int8())}),
        "b.parquet": stored({"text": ["b", "c"], "n": [2, 300]}),
        "c.parquet": stored({"text": ["d"]}),
    }
    result = read(files, checked=["a.parquet"], keep=("n",))
    assert (result.kept, result.reasons) == ({"n": [1, 2, 300, None]}, [])
    assert read(files, keep=("n",)).kept == {"n": [1, 2, 300, None]}


@pytest.mark.parametrize("group_rows", [7, 25, 50])
@pytest.mark.parametrize("parts", [1, 2, 5, 13])
def test_parts_share_row_groups_and_their_batches(read, monkeypatch, group_rows, parts):
    monkeypatch.setattr(parquet, "_MOST_ROWS", 4)
    data = stored({"text": [str(row) for row in range(50)]}, row_group_size=group_rows)
    result = read({"a.parquet": data}, parts=parts)
    assert sorted(result.texts, key=int) == [str(row) for row in range(50)]
    assert result.ids == [f"a.parquet:{text}" for text in result.texts]


def test_other_columns_are_not_read():
    class Counted(io.BytesIO):
        total = 0

        def read(self, size=-1):
            Counted.total += len(data := super().read(size))
            return data

    data = stored({"blob": [bytes(3_000_000)], "text": ["a"]}, compression="none")
    pieces = [Piece("a.parquet", len(data))]
    [batch] = read_pieces(pieces, lambda _: Counted(data), ReadOptions(), pa.schema([]))
    assert len(batch.documents) == 1
    assert 0 < Counted.total < 200_000


@pytest.mark.parametrize("parts", [1, 2, 4])
def test_rows_before_a_corrupt_page_are_kept(read, parts):
    settings = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    data = stored({"text": ["good", "spoilt"]}, row_group_size=1, **settings)
    result = read({"a.parquet": data.replace(b"spoilt", b"sp0ilt"), "b.parquet": data[:-9]}, parts)
    assert (result.texts, list(result.damaged)) == (["good"], ["a.parquet", "b.parquet"])
    assert [row["position"] for row in result.rejects] == [1, 0]


def test_no_change_to_a_byte_of_the_footer_crashes_or_loses_a_row_in_silence(read):
    data = stored({"text": ["a", "b", "c"]}, row_group_size=2, store_schema=False)
    footer = range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data))
    files = {f"{at}.parquet": data[:at] + b"\0" + data[at + 1 :] for at in footer}
    result = read(files | {"a.parquet": data}, checked=["a.parquet"])
    sources = [id.partition(":")[0] for id in result.ids]
    sources += [row["source"] for row in result.rejects]
    assert all(name in result.damaged or sources.count(name) == 3 for name in files)


def test_wrong_fields_are_named(read):
    data = stored({"n": [1], "r": [{"body": "b"}]})
    with pytest.raises(UsageError, match=r"takes one of 'n', 'r\.body'"):
        read({"a.parquet": data})
    with pytest.raises(UsageError, match="holds int64"):
        read({"a.parquet": data}, text_fields=("n",))


def kept_column(result, name):
    return pa.chunked_array(batch.kept[name] for batch in result.batches).combine_chunks()


def test_kept_values_of_every_type_are_unaltered(read):
    columns = {
        "id": pa.array([2**64 - 1], pa.uint64()),
        "text": pa.array(["a"]),
        "half": pa.array([0.1], pa.float32()),
        "money": pa.array([decimal.Decimal("1.10")], pa.decimal128(38, 2)),
        "when": pa.array([1], pa.timestamp("ns", "Europe/Paris")),
        "far": pa.array([datetime.date(9999, 12, 31)]),
        "span": pa.array([1], pa.duration("ns")),
        "bytes": pa.array([b"\xff"]),
        "uuid": pa.array([bytes(range(16))], pa.uuid()),
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "vector": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
        "nested": pa.array([[{"a.b": [None, b"\xff"]}]]),
        "a.b": pa.array([""]),
    }
    data = stored(columns)
    for checked in "a.parquet", "b.csv":
        result = read({"b.csv": "text\n", "a.parquet": data}, checked=[checked], keep_all=True)
        assert all(kept_column(result, name).equals(column) for name, column in columns.items())


@pytest.mark.parametrize(
    ("values", "unit"),
    [([253402300799999999, None, -400_000 * 86_400 * 10**6], "us"), ([1, None, 2], "ns")],
)
def test_int96_keeps_its_range_and_its_precision(read, values, unit):
    times = pa.array(values * 100, pa.timestamp(unit, "UTC"))
    columns = {"text": ["a"] * 300, "t": times, "in": pa.StructArray.from_arrays([times], ["t"])}
    columns["map"] = pa.MapArray.from_arrays(range(301), ["k"] * 300, times)
    columns["list"] = pa.ListArray.from_arrays(range(301), times)
    data = stored(columns, use_deprecated_int96_timestamps=True, store_schema=False)
    result = read({"a.parquet": data}, keep=("t", "in.t", "map", "list"))
    assert kept_column(result, "map").items.equals(times)
    assert kept_column(result, "list").flatten().equals(times)
    assert kept_column(result, "t").equals(times)
    assert kept_column(result, "in.t").equals(times)


def test_int96_fits_a_column_that_has_no_zone(read):
    def file(zone, **settings):
        return stored({"text": ["a"], "t": pa.array([1], pa.timestamp("us", zone))}, **settings)

    old_style = file("UTC", use_deprecated_int96_timestamps=True, store_schema=False)
    result = read({"a.parquet": file(None), "b.parquet": old_style}, keep=("t",))
    assert kept_column(result, "t").equals(pa.array([1, 1], pa.timestamp("us")))


def test_binary_ids(read):
    hashes = [hashlib.md5(b"1").digest(), b"sixteen  letters", hashlib.md5(b"2").digest()]
    for ids, expected in [
        (pa.array(hashes), [one.hex() for one in hashes]),
        (pa.array(hashes, pa.binary(16)), [one.hex() for one in hashes]),
        (pa.array(hashes, pa.uuid()), [str(uuid.UUID(bytes=one)) for one in hashes]),
        (pa.array([b"a", "é".encode(), b"\xff"]), ["a", "é", "ff"]),
    ]:
        assert read({"a.parquet": stored({"id": ids, "text": list("abc")})}).ids == expected


def test_the_index_of_pandas_is_a_field(read):
    import pandas

    frame = pandas.DataFrame({"text": list("abc")}, pandas.RangeIndex(7, 13, 2, name="id"))
    result = read({"a.parquet": frame.to_parquet(row_group_size=2)}, parts=2, keep_all=True)
    assert (result.ids, result.kept["id"]) == (["7", "9", "11"], [7, 9, 11])
    filtered = stored(pa.Table.from_pandas(frame)[1:])
    assert read({"a.parquet": filtered}).ids == ["a.parquet:0", "a.parquet:1"]


def test_class_names_from_hugging_face(read):
    label = {"_type": "ClassLabel", "names": ["neg", "pos"]}
    features = {"one": label, "many": {"_type": "List", "feature": label}, "in": {"old": [label]}}
    table = pa.table(
        {
            "text": ["a", "b"],
            "one": [1, -1],
            "many": [[1, 0], []],
            "in": [{"old": [0]}, {"old": [-1]}],
        },
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    files, keep = {"a.parquet": stored(table)}, ("one:string", "many:string", "in.old")
    assert read(files, keep=keep, as_labels=True).kept == {
        "one": ["pos", None],
        "many": ['["pos", "neg"]', "[]"],
        "in.old": [["neg"], None],
    }
    assert read(files, keep=("one",)).kept == {"one": [1, -1]}


@pytest.mark.parametrize("compliant", [True, False])
def test_a_chat_is_a_message_a_paragraph(read, compliant):
    chats = [[{"role": "u", "content": "a"}, {"role": "m", "content": "b"}], None]
    files = {"a.parquet": stored({"messages": chats}, use_compliant_nested_type=compliant)}
    result = read(files, text_fields=("messages.content",), keep=("messages.role",))
    assert (result.texts, result.reasons) == (["a\n\nb"], ["empty_text"])
    assert result.kept == {"messages.role": [["u", "m"]]}


def test_batches_stay_small_when_rows_turn_long(read):
    texts = ["short"] * 300 + ["x" * 50_000] * 400
    result = read({"a.parquet": stored({"text": texts})})
    assert result.texts == texts
    assert max(batch.documents.nbytes for batch in result.batches) < 3 * 2**20


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"use_dictionary": False, "write_page_checksum": True},
        {"use_dictionary": False, "data_page_version": "2.0"},
    ],
    ids=["dictionary", "plain", "version 2"],
)
def test_a_giant_cell_is_rejected_without_being_held(read, monkeypatch, compression, settings):
    monkeypatch.setattr(giant_cells, "LARGE_BYTES", 2**16)
    noise = random.Random(0).randbytes(40_000).hex()
    texts = ["a", None, "é" + noise + "é words" * 400_000, "b", *map(str, range(2000))]
    data = stored({"text": texts, "n": range(len(texts))}, compression=compression, **settings)
    sizes, raw = [], parquet._raw
    monkeypatch.setattr(parquet, "_raw", lambda *row: sizes.append(len(raw(*row))) or raw(*row))
    result = read({"a.parquet": data}, parts=2, max_document_bytes=5000, keep=("n",))
    assert (result.texts, result.kept["n"][:3]) == (["a", "b", *texts[4:]], [0, 3, 4])
    assert result.reasons == ["empty_text", "too_large"]
    assert noise[:900] in result.rejects[1]["raw"]
    assert max(sizes) < 6000
