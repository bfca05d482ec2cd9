import csv
import io

import pytest

from han_model.errors import UsageError

ROWS = [["007", 'He said "no", twice; café', "NA"], ["1.10", "two\nlines\n", ""]]


def table(rows=ROWS, header=("id", "text", "tag"), **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *rows])
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        table(),
        "\ufeff" + table(lineterminator="\n").removesuffix("\n"),
        table(lineterminator="\r", quoting=csv.QUOTE_ALL),
        table(delimiter=";"),
        table(delimiter="\t"),
        table(delimiter="|", quoting=csv.QUOTE_ALL),
        table(header=(" ID", "Text ", "TAG")),
        table([[], ROWS[0], ["", "", ""], ROWS[1], [" "]]),
        "sep=;\r\n" + table(delimiter=";"),
        'Reviews of 5" screens,,\n"March\n' + table(),
        "Exported,today,by,me\n\n" + table(),
        "# one, two, three, four\n" + table(),
        'id, text, tag\n007, "He said ""no"", twice; café", NA\n1.10, "two\nlines\n", \n',
    ],
)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_files_as_they_are_saved(read, name, data):
    result = read({name: data}, keep=("tag",))
    assert list(map(list, zip(result.ids, result.texts, result.kept["tag"], strict=True))) == ROWS
    assert not result.rejects


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'2,"never closed,b', "bad_row"),
        (b'2,"closed" early,b', "bad_row"),
        (b"2,too,many,b", "bad_row"),
        (b"2,few", "bad_row"),
        (b'2,"few\nand, on, two lines"', "bad_row"),
        (b"2" + b"," * 40, "bad_row"),
        (b"2,caf\xe9,b", "bad_encoding"),
        (b'2,"",b', "empty_text"),
    ],
)
@pytest.mark.parametrize("third", [b"3,three,c", b'3,"three",c'])
def test_a_bad_row_costs_only_itself(read, line, reason, third):
    before = b'id,text,tag\n1,5" disc,a\n'
    result = read({"a.csv": before + line + b"\n" + third + b"\n"}, keep=("tag",))
    assert (result.texts, result.reasons) == (['5" disc', "three"], [reason])
    assert result.rejects[0]["position"] == len(before)
    assert result.rejects[0]["raw"] == line.decode(errors="backslashreplace")


def test_bad_bytes_in_a_kept_field_cost_a_label_only_if_its_type_is_fixed(read):
    files = {"a.csv": b"text,tag\nfine,caf\xe9\n"}
    assert read(files, keep=("tag",)).kept == {"tag": [r"caf\xe9"]}
    assert read(files, keep=("tag:string",)).reasons == ["bad_encoding"]


def test_two_stray_quotes_do_not_swallow_the_rows_between(read):
    result = read({"a.csv": 'id,text,tag\n1,"one,a\n2,two,b\n3,three,5"\n'})
    assert (result.ids, result.reasons) == (["2", "3"], ["bad_row"])


@pytest.mark.parametrize(
    "texts",
    [
        ['"Jaws" is good', "plain"],
        ['"Never closed', "plain", 'ends with 5"'],
        ['"Never closed', "plain"],
        ['a "b" c', 'd "e"', '"All of it"', "plain"],
    ],
)
def test_tsv_written_with_no_quoting(read, texts):
    data = "id\ttext\n" + "".join(f"{row}\t{text}\n" for row, text in enumerate(texts))
    assert read({"a.tsv": data}).texts == texts


@pytest.mark.parametrize("text", ["ends with a line end\n", 'a "b"\n' * 20_000], ids=len)
def test_tsv_written_with_quoting(read, text):
    data = table([["1", text]], header=("id", "text"), delimiter="\t")
    assert read({"a.tsv": data}).texts == [text]


def test_a_quote_that_is_open_past_the_record_limit_costs_its_line(read):
    data = 'id,text\n1,"open\n' + f"2,{'x' * 999}\n" * 2500 + '3,closes"\n'
    result = read({"a.csv": data}, max_document_bytes=1000, parts=2)
    assert (len(result.ids), result.reasons) == (2501, ["bad_row"])


def test_kept_fields_with_a_fixed_type(read):
    data = "text,n,f,b\na,5,1e3,TRUE\nb, 6.0 ,.5,0\nc,,,\nd,007,1,1\ne,1,1e999,1\nf,1,1,maybe\n"
    result = read({"a.csv": data}, keep=("n:int", "f:float", "b:bool"))
    assert result.kept == {"n": [5, 6, None], "f": [1000, 0.5, None], "b": [True, False, None]}
    assert result.reasons == ["wrong_type"] * 3


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Title\nid;body\n1;a\n", "takes one of 'id', 'body'"),
        ("id,kind\n1,image\n2,text\n3,video\n", "takes one of 'id', 'kind'"),
        ("text,text\na,b\n", "several columns"),
        ("Text,TEXT\na,b\n", "several columns"),
    ],
)
def test_a_header_that_does_not_suit_is_named(read, data, message):
    with pytest.raises(UsageError, match=message):
        read({"a.csv": data})
    result = read({"a.csv": data, "b.csv": "text\nb\n", "c.csv": "text"}, parts=2)
    assert (result.texts, result.reasons) == (["b"], ["damaged_file"])
    assert list(result.damaged) == ["a.csv"]
