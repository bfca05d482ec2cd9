"""Spark writes a corpus, we label it with every column kept, and Spark reads what we wrote."""

import pyarrow.parquet as pq
import pytest
import regex

from tests.support import read_rows, write_jsonl

FLAT = """
    id string, text string, at timestamp, wall_clock timestamp_ntz, day date, price decimal(9, 2),
    exact decimal(38, 18), tiny tinyint, count bigint, ratio float, liked boolean,
    `price ($)` string, lang string, year int
"""
NESTED = """
    review struct<stars: int, tags: array<string>, seen: timestamp>, votes map<string, int>,
    edits array<struct<at: timestamp, cost: decimal(5, 1)>>, grid array<array<int>>, raw binary
"""
PARTITIONS = ["lang", "year"]
RECORDS = [
    {
        "id": "007",
        "text": 'A "superb" film, and\nquite moving \\ très.',
        "at": "2026-03-01T12:34:56.789012Z",
        "wall_clock": "2026-03-29T02:30:00",
        "day": "2026-03-01",
        "price": "1234567.89",
        "exact": "12345678901234567890.123456789012345678",
        "tiny": -128,
        "count": 2**63 - 1,
        "ratio": 0.1,
        "liked": True,
        "price ($)": 'say "1,5"',
        "lang": "pt/BR 100%=é",
        "year": 2026,
        "review": {"stars": 5, "tags": ["a", None], "seen": "9999-12-30T23:59:59.999999Z"},
        "votes": {"up": 3, "down": None},
        "edits": [{"at": "1950-01-01T00:00:00.000001Z", "cost": "0.5"}, None],
        "grid": [[1, 2], [], None],
        "raw": "/wD+",
    },
    {
        "id": "late",
        "text": "A dull story.",
        "at": "9999-12-30T00:00:00Z",  # past the range of nanoseconds
        "price": "-0.01",
        "lang": "en",
        "year": 2025,
        "review": {"tags": []},
        "votes": {},
    },
    *({"id": f"bare{n}", "text": "The ending was clever."} for n in range(8)),
    {"id": "blank", "text": " ", "lang": "en", "year": 2025},
]


@pytest.fixture
def frame(spark, tmp_path):
    source = str(write_jsonl(tmp_path / "records.jsonl", RECORDS))
    return spark.read.schema(f"{FLAT}, {NESTED}").json(source, mode="FAILFAST")


@pytest.fixture
def label(han, spark, tiny_model, tmp_path):
    def run(*flags):
        places = "--input", tmp_path / "in", "--output", tmp_path / "out"
        status, printed, errors = han("label", *places, "--model", tiny_model, *flags)
        assert (status, errors) == (0, ""), printed
        return [spark.read.parquet(f"{tmp_path}/out/{name}") for name in ("labels", "rejects")]

    return run


def rows(frame):
    return sorted((row.asDict(True) for row in frame.collect()), key=lambda row: row["id"])


def assert_kept(labels, written):
    expected = written.where("id != 'blank'").withColumnRenamed("price ($)", "price ___")
    found = labels.select(*(f"`{name}`" for name in expected.columns))
    assert found.dtypes == expected.dtypes
    assert rows(found) == rows(expected)


def test_partitioned_parquet_comes_back_with_its_types(frame, label, tmp_path):
    frame.write.partitionBy(*PARTITIONS).parquet(str(tmp_path / "in"))
    labels, rejects = label("--keep_all", "--attention=full")
    assert_kept(labels, frame.withColumn("year", frame.year.cast("bigint")))
    ours = [name for name in labels.columns if name not in frame.columns or name == "id"]
    by_arrow = [{name: row[name] for name in ours} for row in read_rows(tmp_path / "out")]
    assert rows(labels.select(*ours)) == by_arrow
    assert rows(rejects) == read_rows(tmp_path / "out", "rejects")
    assert [(row.id, row.reason) for row in rejects.collect()] == [("blank", "empty_text")]


def test_partitioned_csv_comes_back_as_spark_reads_it(spark, frame, label, tmp_path):
    flat = frame.drop("review", "votes", "edits", "grid", "raw")
    flat.write.partitionBy(*PARTITIONS).csv(corpus := str(tmp_path / "in"), header=True)
    labels, rejects = label("--keep_all")
    written = spark.read.csv(corpus, header=True, multiLine=True)
    assert rows(written)[0]["text"] == RECORDS[0]["text"]
    written = written.withColumn("year", written.year.cast("bigint"))
    # In a CSV file an empty cell is an empty string to us, and null to Spark.
    assert_kept(labels.replace("", None), written)
    assert [(row.id, row.reason) for row in rejects.collect()] == [("blank", "empty_text")]


def test_a_column_that_widens_on_a_later_night_is_one_column(frame, label, tmp_path):
    """Spark takes a folder's schema from any one file."""
    first = frame.where("id = '007'").select("id", "text", "price", "tiny")
    later = frame.where("id = 'late'").selectExpr(
        "id", "text", "day", "cast(300 as int) as tiny", "cast(price as decimal(20, 4)) as price"
    )
    for night, written in enumerate([first, later]):
        written.write.parquet(str(tmp_path / "in" / str(night)))
        labels, rejects = label("--keep_all")
    both = first.unionByName(later, allowMissingColumns=True)
    assert rows(labels.select(*both.columns)) == rows(both)
    assert rejects.count() == 0


def test_the_output_keeps_bigquerys_rules(frame, label, tmp_path):
    """Those of its page on loading Parquet: for names, for lists, and for a wildcard."""
    frame.write.partitionBy(*PARTITIONS).parquet(str(tmp_path / "in"))
    label("--keep=review.stars", "--keep=price ($)", "--keep=review.tags", "--attention=full")
    for folder in ("labels", "rejects"):
        schema, *others = (pq.ParquetFile(one).schema for one in tmp_path.glob(f"out/{folder}/*"))
        assert all(schema.equals(other) for other in others)
        names = schema.to_arrow_schema().names
        assert len({name.lower() for name in names}) == len(names)
        for name in names:
            assert regex.fullmatch(r"[\p{L}\p{M}\p{N}\p{Pc}\p{Pd}\s&%=+:'<>#|]{1,300}", name)
        for column in schema:
            # The standard form of a list, and none directly inside another.
            assert column.path.count(".list.element") == column.max_repetition_level
            assert ".element.list." not in column.path
