import datetime
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from han_model.errors import UsageError
from pipeline.formats import Piece, ReadOptions, parquet, read_pieces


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
