"""Whole folders, as they are published."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from han_model.errors import UsageError
from pipeline.formats import ReadOptions
from pipeline.planning.listing import list_inputs

LABELS = ReadOptions(keep=("label:string",), as_labels=True)
PLAIN = ReadOptions()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*names, content=None):
    """By default each file has one document, which is its name."""
    for name in names:
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"text": [name]}), path)
        else:
            text = f'{{"text": "{name}"}}' if ".json" in name else name
            path.write_bytes(content or text.encode())


def documents(inputs, options=PLAIN):
    """Each text, with its label if one is asked for."""
    found = {}
    for records in list_inputs(inputs, options).read(options):
        texts = records.documents["text"].to_pylist()
        labels = records.kept.get("label", pa.nulls(len(texts))).to_pylist()
        assert found.keys().isdisjoint(texts)
        found.update(zip(texts, labels, strict=True))
    return found


def test_what_describes_a_dataset_is_passed_over():
    others = ["d/README.md", "d/data/LICENSE.txt", "d/data/dataset_info.json", "d/~$a.xlsx"]
    write("d/data/_dt=1/a.parquet", *others)
    assert list(documents("d")) == ["d/data/_dt=1/a.parquet"]
    assert sorted(list_inputs("d", PLAIN).passed_over) == sorted(
        str(Path(x).resolve()) for x in others
    )
    assert list(documents(["d/README.md", "d/data"])) == ["d/data/_dt=1/a.parquet"]  # from `d/*`
    for name in others[:3]:
        assert list(documents(name)) == [name]


def test_a_readme_within_a_tree_of_documents_is_one():
    write("d/README.md", "d/a/README.md", "d/b/guide.md")
    assert set(documents("d")) == {"d/a/README.md", "d/b/guide.md"}


@pytest.mark.parametrize(
    ("kind", "log", "file"),
    [
        ("Delta", "_delta_log/00000000000000000020.json", "day=1/a.parquet"),
        ("Delta", "_delta_log/00000000000000000000.json", "Xy/a.parquet"),
        ("Iceberg", "metadata/v1.metadata.json", "data/day=1/a.parquet"),
        ("Hudi", ".hoodie/hoodie.properties", "a.parquet"),
    ],
)
def test_a_table_that_keeps_superseded_files_is_refused(kind, log, file):
    write(f"lake/t/{log}", path := f"lake/t/{file}")
    for wanted in "lake", "lake/t", "lake/t/**/*.parquet", Path(path).parent:
        with pytest.raises(UsageError, match=f"{kind}.*superseded"):
            list_inputs(wanted, PLAIN)
    assert list(documents(path)) == [path]


def test_a_link_gives_its_extension_to_a_target_that_has_none():
    write("cache/blobs/3fa9", content=b"text\none\n")
    for revision in "ab":
        Path(f"cache/snapshots/{revision}").mkdir(parents=True)
        Path(f"cache/snapshots/{revision}/train.csv").symlink_to("../../blobs/3fa9")
    for wanted in "cache", "cache/snapshots/b", "cache/snapshots/a/train.csv":
        assert list(documents(wanted)) == ["one"]


@pytest.mark.parametrize("inputs", ["d", "d/train", ["d/train/neg", "d/train/pos"]])
def test_a_folder_for_each_class(inputs):
    classes = {
        "d/train/neg/1.txt": "neg",
        "d/train/pos/1.txt": "pos",
        "d/train/pos/old/1.txt": "pos",
    }
    unlabelled = {"d/train/unsup/1.txt": None, "d/train/urls.txt": None}
    write(*classes, *unlabelled)
    assert documents(inputs, LABELS) == classes | (unlabelled if type(inputs) is str else {})


def test_one_folder_of_texts_has_no_labels():
    write("d/1.txt", "d/2.txt")
    with pytest.raises(UsageError, match="does not apply to plain text"):
        documents("d", LABELS)


@pytest.mark.parametrize("name", ["a.txt", "cooking.train"])
def test_fasttext(name):
    text = "__label__a One.\r\n__label__a __label__é Two.\n\nThree. __label__b\nFour.\n"
    write(name, content=text.encode())
    assert documents(name, LABELS) == {
        "One.": "a",
        "Two.": '["a", "é"]',
        "Three.": "b",
        "Four.": None,
    }
    assert len(documents(name, ReadOptions(format="fasttext"))) == 4


def test_a_list_of_lines_that_becomes_one_document_gets_a_hint(caplog):
    write("list.txt", content=b"A line.\n" * 1500)
    write("prose.txt", content=b"A paragraph\nof lines.\n\n" * 500)
    for name, options in ("prose.txt", PLAIN), ("list.txt", ReadOptions(format="text")):
        documents(name, options)
    assert not caplog.text
    assert len(documents("list.txt")) == 1
    assert "format='lines'" in caplog.text


def test_files_in_another_encoding_stop_a_reader_that_needs_them_all():
    write(*(f"d/{number}.txt" for number in range(20)))
    write("d/1.txt", "d/2.txt", content=b"caf\xe9")
    with pytest.raises(UsageError, match="is not utf-8; name its encoding"):
        documents("d")
