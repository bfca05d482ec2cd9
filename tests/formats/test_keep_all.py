import json

import pyarrow as pa
import pytest

from pipeline.formats import ReadOptions, check_input, jsonl, values


def lines(*records):
    return "".join(json.dumps({"text": "t"} | record) + "\n" for record in records)


def test_fields_that_come_late_are_kept(read, small_blocks, either_json_parser, monkeypatch):
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", 64)
    files = {
        "a.jsonl": lines(*[{"n": 1}] * 9, {"id": 7, "o": {"a": 1}}, *[{"o": {"b": [2]}}] * 9),
        "b.csv": "Text,N,tag,,tag\nu,2,x,y,z\n",
        "c.txt": "v",
    }
    kept = read(files, checked=["a.jsonl"], keep_all=True).kept
    assert list(kept) == ["text", "n", "id", "o", "tag", "column_4", "tag_5"]
    assert kept["text"] == ["t"] * 19 + ["u", "v"]
    assert kept["n"] == [1] * 9 + [None] * 10 + [2, None]
    assert (kept["id"][9], kept["o"][9]["a"], kept["o"][18]["b"]) == (7, 1, [2])
    assert [kept[name][19] for name in ("tag", "column_4", "tag_5")] == ["x", "y", "z"]


def test_nested_records_need_not_go_line_by_line(read, monkeypatch):
    monkeypatch.setattr(jsonl, "_ARROW_BYTES", 0)
    monkeypatch.delattr(jsonl, "_read_by_line")
    result = read({"a.jsonl": lines({"id": 1, "o": {"a": [0.5]}})}, keep_all=True)
    assert result.kept == {"text": ["t"], "id": [1], "o": [{"a": [0.5]}]}


def test_keys_without_end_share_a_column(read):
    kept = read({"a.jsonl": lines(*({f"k{n}": n} for n in range(400)))}, keep_all=True).kept
    assert len(kept) < 300
    for n, others in enumerate(kept["other_fields"]):
        assert (kept[f"k{n}"][n] if others is None else json.loads(others)[f"k{n}"]) == n


def test_a_folders_fields_come_first_and_keep_their_types():
    known = {"b": pa.int8(), "a": pa.string()}
    assert check_input([], open, ReadOptions(keep_all=True), known=known) == pa.schema(known)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.txt"])
def test_partition_values_are_fields(read, name):
    data = {"a.jsonl": lines({}), "a.csv": "text\nt\n", "a.txt": "t"}[name]
    folders = ["year=2026/m=01/id=a%2Fb", "year=2027/m=12/id=__HIVE_DEFAULT_PARTITION__"]
    files = {f"{folder}/{name}": data for folder in folders}
    result = read(files, keep_all=True)
    assert result.kept == {
        "text": ["t", "t"],
        "year": [2026, 2027],
        "m": ["01", "12"],
        "id": ["a/b", None],
    }
    assert result.ids[0].startswith(folders[0])  # it is no id unless the call says so
    assert read(files, keep=("Year:string",)).kept == {"Year": ["2026", "2027"]}


def test_a_files_own_value_comes_before_its_paths(read):
    files = {"k=1/a.jsonl": lines({"k": 2}, {}), "k=3/a.csv": "text,k\nt,4\n"}
    assert read(files, keep=("k:int",)).kept == {"k": [2, 1, 4]}


@pytest.mark.parametrize(
    "shape",
    [
        lambda n: {f"k{n}": 1},
        lambda n: {f"a{n % 200}": {f"b{n}": 1}},
        lambda n: {f"k{m}": 1 for m in (range(2000) if n == 0 else [n])},
        lambda n: [{f"k{n}": 1}],
    ],
)
def test_an_object_whose_keys_vary_is_text_without_a_type_for_each_row(read, monkeypatch, shape):
    merges, merge = [], values.common_type
    monkeypatch.setattr(values, "common_type", lambda *two: merges.append(1) or merge(*two))
    objects = [shape(n) for n in range(2000)]
    kept = read({"a.jsonl": lines(*({"x": one} for one in objects))}, keep=("x",)).kept["x"]
    assert [
        json.loads(one) if type(one) is str else [*map(json.loads, one)] for one in kept
    ] == objects
    assert len(merges) < 3 * len(objects)
