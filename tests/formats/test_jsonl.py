import json
import math

import pyarrow as pa
import pytest

from han_model.errors import UsageError
from pipeline.formats import jsonl

pytestmark = pytest.mark.usefixtures("either_json_parser")


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    "data",
    [
        '{"id": "a", "text": "café"}\n{"id": "b", "text": "two"}',
        '\ufeff{"id": "a", "text": "caf\\u00e9"}\r\n\r\n{"id": "b", "text": "two"}\r\n',
        '{"id": "a", "text": "café"}\r{"id": "b", "text": "two"}\r',
        ' {"id": "a", "text": "café"} \n \t\n\ufeff{"text": "two", "id": "b"}\n',
        '{"ID": "a", " Text": "café"}\n{"ID": "b", " Text": "two"}\n',
        '{"id": "a", "TEXT": "no", "text": "café"}\n{"id": "b", "text": "two"}\n',
        '{"id": "a", "text": "café", "x": [1]}\n{"id": "b", "text": "two", "x": "\\ud83d"}\n',
        '{"id": "a", "text": "café", "x": -Inf}\n{"id": "b", "text": "two", "x": -NaN}\n',
    ],
)
def test_files_as_they_are_saved(read, data):
    result = read({"a.jsonl": data})
    assert (result.ids, result.texts, result.rejects) == (["a", "b"], ["café", "two"], [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"text": "cut', "bad_json"),
        (b'{"text": "a"}{"text": "b"}', "bad_json"),
        (b"null", "bad_json"),
        (b'[{"text": "a"}]', "bad_json"),
        (b'{"text": "\xff"}', "bad_encoding"),
        (b'{"text": "a", "x": "\xff"}', "bad_encoding"),
        (b'{"text": "\\ud83d"}', "bad_encoding"),
        (b'{"text": "\\udc00"}', "bad_encoding"),
        (b'{"text": null}', "empty_text"),
        (b'{"text": ""}', "empty_text"),
        (b'{"text": " \\n\\u00a0"}', "empty_text"),
        (b"{}", "empty_text"),
        (b'{"text": 5}', "wrong_type"),
        (b'{"text": ["a"]}', "wrong_type"),
        (b'{"text": "12345678901"}', "too_large"),
        (b'{"text": "a", "x": ' + b"[" * 100 + b"]" * 100 + b"}", "too_deep"),
        (b'{"text": "a", "x": ' + b"[" * 5000 + b"]" * 5000 + b"}", "too_deep"),
    ],
    ids=lambda value: repr(value)[:40],
)
@pytest.mark.parametrize("before", [0, 1])
def test_a_bad_record_costs_only_itself(read, line, reason, before):
    good = b'{"text": "1234567890"}\n'
    data = good * before + line + b"\n" + good * (2 - before)
    result = read({"a.jsonl": data}, max_document_bytes=10)
    assert result.texts == ["1234567890"] * 2
    [reject] = result.rejects
    assert (reject["reason"], reject["position"]) == (reason, len(good) * before)
    assert reject["raw"] == line.decode(errors="backslashreplace")[:1000]
    assert not result.damaged


def test_the_deepest_allowed_record_is_read(read):
    nested = "[" * 99 + "]" * 99
    result = read({"a.jsonl": f'{{"text": "a[[", "x": {nested}}}'}, keep=("x:string",))
    assert result.kept == {"x": [nested]}


def test_objects_must_keep_to_their_lines(read):
    result = read({"a.jsonl": '{"text": "a"}\n{"text": "b"}{"text": "c"}\n{"text":\n"d"}\n'})
    assert (result.texts, result.reasons) == (["a"], ["bad_json"] * 3)


@pytest.mark.parametrize(
    "ids", [['"007"', '"8"'], ["1", "2"], ["1", "-0"], ["1.10", "1e3"], ["1", "9" * 20]]
)
def test_ids_stay_as_written(read, ids):
    data = "".join(f'{{"id": {id}, "text": "a"}}\n' for id in ids)
    assert read({"a.jsonl": data}).ids == [id.strip('"') for id in ids]


def test_a_missing_id_is_the_source_and_byte_offset(read):
    data = '\ufeff{"text":"é"}\n{"text":"b","id":""}\n{"text":"","id":"x"}\n'
    result = read({"a.jsonl": data})
    assert result.ids == ["a.jsonl:3", "a.jsonl:17"]
    assert result.rejects[0]["id"] == "x"


def test_nested_and_several_text_fields(read):
    data = lines(
        {"a.b": "T", "Review": {"body": "B", "key": 1}},
        {"a.b": " ", "Review": {"body": "B", "key": 2}},
        {"a.b": "T", "Review": None},
        {"a.b": None},
    )
    result = read({"a.jsonl": data}, text_fields=("a.b", "review.body"), id_field="review.key")
    assert result.texts == ["T\n\nB", "B", "T"]
    assert (result.ids[:2], result.reasons) == (["1", "2"], ["empty_text"])


def test_kept_types_are_inferred(read):
    columns = {
        "int": ([1, None], pa.int64()),
        "float": ([1, 2.5], pa.float64()),
        "bool": ([True, False], pa.bool_()),
        "null": ([None, None], pa.string()),
        "dc:list": ([[], ["a"]], pa.list_(pa.string())),
        "struct": ([{"a": 1}, {"a": 2}], pa.struct({"a": pa.int64()})),
    }
    records = [{"text": "t"} | {key: columns[key][0][row] for key in columns} for row in (0, 1)]
    result = read({"a.jsonl": lines(*records)}, keep=tuple(columns))
    assert result.schema == pa.schema({key: kind for key, (_, kind) in columns.items()})
    assert result.kept == {key: values for key, (values, _) in columns.items()}


@pytest.mark.parametrize("keep", ["x", "x:string"])
def test_a_string_column_takes_any_value_as_its_json_text(read, keep):
    values = ["1.10", "true", '["é", 2]', '{"pos": 0.90, "neg": null}']
    data = "".join(f'{{"text": "t", "x": {value}}}\n' for value in values)
    assert read({"a.jsonl": data}, keep=(keep,)).kept == {"x": values}


@pytest.mark.parametrize(
    ("first", "later", "kept"),
    [
        (1, 1.5, [1.0, 1.5]),
        (1, 2**63, ["1", str(2**63)]),
        (1, True, ["1", "true"]),
        (1, "007", ["1", "007"]),
        (1, "1e3", ["1", "1e3"]),
        (1, "", ["1", ""]),
        (True, 1, ["true", "1"]),
        ([1], ["2"], [["1"], ["2"]]),
        (0.5, 2**53 + 1, ["0.5", str(2**53 + 1)]),
        (2**53 + 1, 0.5, [str(2**53 + 1), "0.5"]),
        ({"a": 1}, {"b": 1}, [{"a": 1, "b": None}, {"a": None, "b": 1}]),
        ([1], [0.5], [[1.0], [0.5]]),
        ([1], 1, ["[1]", "1"]),
    ],
)
def test_a_later_value_that_does_not_fit_widens_the_column(read, first, later, kept):
    files = {
        "a.jsonl": lines({"text": "t", "x": first}),
        "b.jsonl": lines({"text": "t", "x": later}),
    }
    result = read(files, checked=["a.jsonl"], keep=("x",))
    assert (result.kept, result.reasons) == ({"x": kept}, [])


@pytest.mark.parametrize("later", [1.5, 2**63, True, "007", [1]])
def test_a_value_that_does_not_fit_a_fixed_type_is_rejected(read, later):
    result = read({"a.jsonl": lines(*({"text": "t", "x": x} for x in (1, later)))}, keep=("x:int",))
    assert (result.kept, result.reasons) == ({"x": [1]}, ["wrong_type"])


def test_an_object_with_ever_new_keys_is_kept_as_text(read):
    result = read(
        {"a.jsonl": lines(*({"text": "t", "x": {n: 1}} for n in range(300)))}, keep=("x",)
    )
    assert result.kept == {"x": [f'{{"{n}": 1}}' for n in range(300)]}


def test_infinity_is_a_float_but_not_inside_a_text(read):
    result = read({"a.jsonl": '{"text": "Inf \\" -NaN", "x": Inf}'}, keep=("x",))
    assert (result.texts, result.kept) == (['Inf " -NaN'], {"x": [math.inf]})


def test_clean_blocks_never_go_line_by_line(read, monkeypatch):
    monkeypatch.setattr(jsonl, "_ARROW_BYTES", 0)
    monkeypatch.delattr(jsonl, "_read_by_line")
    data = lines({"id": 1, "r": {"text": "a", "n": 0.5}, "x": [1]}, {"id": 2, "x": "b"})
    result = read(
        {"a.jsonl": data.replace("\n", "\r\n\r\n")}, text_fields=("r.text",), keep=("r.n",)
    )
    assert (result.ids, result.kept, result.reasons) == (["1"], {"r.n": [0.5]}, ["empty_text"])


RECORDS = [
    {"id": "a", "text": 'One, "two" ]} \\', "tags": [{"n": 1}, {"n": 2}]},
    {"id": "b", "text": "café\n[{", "tags": []},
]


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(RECORDS),
        "\ufeff\n" + json.dumps(RECORDS, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
        "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]\n",
        "[" + "\n,".join(map(json.dumps, RECORDS)) + "]",
        "\n".join(json.dumps(record, indent="\t") for record in RECORDS),
        "".join(json.dumps([record], indent=1) for record in RECORDS),
    ],
)
@pytest.mark.parametrize("parts", [1, 3, 9])
def test_arrays_and_indented_objects(read, small_blocks, data, parts):
    result = read({"a.json": data, "empty.json": "[ ]"}, parts, id_field="id")
    assert sorted(zip(result.ids, result.texts, strict=True)) == [
        (record["id"], record["text"]) for record in RECORDS
    ]
    assert not result.rejects


def test_an_array_has_its_files_positions_and_shows_a_cut(read):
    data = '[ {"text":\n"a"}, 5, {"text": "b"}, {"text": "c'
    result = read({"a.json": data})
    assert result.ids == ["a.json:2", f"a.json:{data.index('5') + 3}"]
    assert result.reasons == ["bad_json", "damaged_file"]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_a_table_in_one_object_is_named(read, orient, indent):
    import pandas

    frame = pandas.DataFrame({"id": ["a", "b"], "text": ["one", "two"]})
    with pytest.raises(UsageError, match='orient="records"'):
        read({"a.json": frame.to_json(orient=orient, indent=indent)})


def test_a_table_in_one_object_that_is_too_long_to_parse_is_named(read):
    data = json.dumps({"text": dict.fromkeys(range(3000), "x" * 1000)})
    with pytest.raises(UsageError, match='orient="records"'):
        read({"a.json": data}, max_document_bytes=10)


def test_a_lone_record_without_a_text_is_only_a_reject(read):
    result = read({"a.json": lines({"text": "a"}), "b.json": lines({"tags": [{"n": 1}]})})
    assert (result.reasons, result.damaged) == (["empty_text"], {})


def test_a_chat_is_a_message_a_paragraph(read):
    parts = [{"type": "image_url"}, {"type": "text", "text": "c"}]
    chats = [["a", None, "b"], [parts, "d"], [], [5]]
    data = lines(*({"messages": [{"role": "r", "content": x} for x in chat]} for chat in chats))
    files = {"a.jsonl": data.splitlines()[0], "b.jsonl": data}
    fields = {"text_fields": ("messages.content",), "keep": ("messages.role",)}
    result = read(files, checked=["a.jsonl"], **fields)
    assert result.texts == ["a\n\nb", "a\n\nb", "c\n\nd"]
    assert (result.kept["messages.role"][2], result.reasons) == (
        ["r", "r"],
        ["empty_text", "wrong_type"],
    )
    with pytest.raises(UsageError, match=r"such as messages\.content"):
        read(files, checked=["a.jsonl"], text_fields=("messages",))


def test_nan_is_no_id_text_or_label(read):
    data = lines({"id": math.nan, "text": "a", "k": math.nan}, {"id": 1, "text": math.nan})
    result = read({"a.jsonl": data}, keep=("k:string",), as_labels=True)
    assert (result.ids, result.kept, result.reasons) == (
        ["a.jsonl:0"],
        {"k": [None]},
        ["empty_text"],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"no field 'text'; text_fields takes one of 'n', 'r\.body', 'Tag', 'TAG'"),
        ({"text_fields": ("tag",)}, "no field 'tag'"),
        ({"text_fields": ("n",)}, "'n' holds int64"),
        ({"text_fields": ("r",)}, r"such as r\.body"),
        ({"text_fields": ("r.body",), "id_field": "id"}, "no field 'id'; id_field"),
        ({"text_fields": ("r.body",), "keep": ("z:int",)}, "no field 'z'; keep"),
    ],
)
def test_wrong_fields_are_named(read, options, message):
    with pytest.raises(UsageError, match=message):
        read({"a.jsonl": lines({"n": 1, "r": {"body": "b"}, "Tag": "a", "TAG": "b"})}, **options)
