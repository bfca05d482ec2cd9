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


ESCAPED = [
    ["1", 'They call it "a masterpiece", and it is.'],
    ["2", 'A 5"\nscreen, and no more'],
    ["3", 'C:\\dir\\, "quoted"'],
    ["4", 'ends with "'],
    ["5", "ends with \\"],
]


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
@pytest.mark.parametrize("before", [0, 12_000])
def test_backslash_escapes(read, delimiter, quoting, before):
    rows = [["0", "plain"]] * before + ESCAPED
    dialect = {"delimiter": delimiter, "quoting": quoting, "lineterminator": "\n"}
    data = table(rows, ("id", "text"), doublequote=False, escapechar="\\", **dialect)
    result = read({"a.csv": data})
    assert (list(map(list, zip(result.ids, result.texts, strict=True))), result.rejects) == (
        rows,
        [],
    )


@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
def test_backslashes_are_text_where_quotes_are_doubled(read, quoting):
    rows = [*ESCAPED, ["6", ',then \\"'], ["7", 'a \\"\nb, c'], ["8", "\\\\"]]
    result = read({"a.csv": table(rows, ("id", "text"), quoting=quoting) + "9,too,many\r\n"})
    assert (result.texts, result.reasons) == ([text for _, text in rows], ["bad_row"])


def test_quotes_escaped_by_a_writer_that_leaves_backslashes_alone(read):
    texts = ['print("a\\"b")\nx, y', "c\\\\d, e"]
    data = "id,text\n" + "".join('1,"{}"\n'.format(text.replace('"', '\\"')) for text in texts)
    assert read({"a.csv": data}).texts == texts


@pytest.mark.parametrize(("plain", "ids"), [("", []), ('3,bare\n1,"a"\n', ["3", "x"])])
def test_unquoted_lines_beside_a_broken_row_are_rows_only_if_some_texts_are_unquoted(
    read, plain, ids
):
    good = '1,"a"\n' * 20
    result = read({"a.csv": f'id,text\n{good}{plain}2,"A 5" disc\nx, y\nand "so" on"\n{good}'})
    assert [id for id in result.ids if id != "1"] == ids


def test_two_broken_rows_do_not_swallow_the_many_between(read):
    data = 'id,text\n1,"A "b" c\n' + "2,two\n" * 20 + '3,ends with 5"\n'
    result = read({"a.csv": data})
    assert (len(result.ids), result.reasons) == (21, ["bad_row"])


def test_an_escape_that_looks_like_the_end_of_a_record_makes_no_row(read, small_blocks):
    for padding in range(40, 60):
        text = "x" * padding + '"\nscreen, good'
        data = 'id,text\n1,"' + text.replace('"', '\\"') + '"\n2,two\n'
        assert sorted(read({"a.csv": data}, parts=2).texts) == ["two", text]


def test_the_lines_of_a_text_whose_quotes_were_not_escaped_make_no_rows(read):
    data = 'id,text\n1,"A "comedy".\nToo long, too loud,\nand, dull."\n2,two\n'
    result = read({"a.csv": data})
    assert (result.ids, result.reasons) == (["2"], ["bad_row"])


@pytest.mark.parametrize(
    "data",
    [
        "id,text\n1,a,\n2,b,\n",
        '"id";"text"\n"1";"a";;\n"2";"b"\n',
        "id,text\n1,a\nid,text\n2,b,,\n",
        "id,text,,\n1,a\n2,b,,\n",
        '"id"\t"text"\n"x"\t1\t"a"\n"y"\t2\t"b"\n',
        "id,text\n5,1,a\n6,2,b\n",
        '"id" "text"\n"x" 1 "a"\n"y" 2 "b"\n',
        'id,text\n1,a\nid,text\r\n\ufeff"ID","Text"\n2,b\n',
        "sep=:\nid:text\n1:a\n2:b\n",
    ],
)
def test_rows_that_differ_from_the_header_by_habit(read, data):
    result = read({"a.csv": data})
    assert (result.ids, result.texts, result.rejects) == (["1", "2"], ["a", "b"], [])


def test_unquoted_separators_are_not_taken_for_a_habit(read):
    assert read({"a.csv": "id,text\n1,Dull, long\n2,Fine, short\n"}).reasons == ["bad_row"] * 2
    assert read({"a.tsv": "id\ttext\n1\tDull\t1\n2\tFine\t5\n"}).reasons == ["bad_row"] * 2
    data = "id,text,tag\n1,a,x\n2,b,y\n3,cut,short,\n"
    assert read({"a.csv": data}).reasons == ["bad_row"]


@pytest.mark.parametrize("first", ["", "sep=;\n"])
def test_a_single_column_has_no_separator(read, first):
    result = read({"a.csv": first + 'text\nDull, long; loud\n"Fine, ""short"""\ntext\n'})
    assert result.texts == ["Dull, long; loud", 'Fine, "short"', "text"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", '1,"Dull, long"\n0,Fine\n'),
        ("a.csv", "\ufeff1;Dull, long;\r0;Fine;\r"),
        ("a.csv", '1, "Dull, long"\n0, Fine\n'),
        ("a.txt", "1\tDull, long\r\n0\tFine"),
    ],
)
def test_a_table_without_a_header(read, name, data):
    with pytest.raises(UsageError, match=r"looks like data.*columns='c1,text"):
        read({"a.csv": data})
    result = read({name: data}, columns=("label", "text"), keep=("label",))
    assert (result.texts, result.kept) == (["Dull, long", "Fine"], {"label": ["1", "0"]})
    with pytest.raises(UsageError, match="columns has 4 names"):
        read({name: data}, columns=("a", "b", "c", "text"))
    with pytest.raises(UsageError, match="columns must name the text"):
        read({name: data}, columns=("label", "body"))


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ('"text","k"\n"a",NA\n"b","NA"\n"c",1\n', [None, "NA", "1"]),
        ('text,k\na,NA\nb,"x"\n', [None, "x"]),
        ("text,k\na,NA\nb,EU\n", ["NA", "EU"]),
    ],
)
def test_a_bare_na_among_quoted_labels_is_no_label(read, data, labels):
    assert read({"a.csv": data}, keep=("k:string",), as_labels=True).kept == {"k": labels}
    assert read({"a.csv": data}, keep=("k",)).kept["k"][0] == "NA"
