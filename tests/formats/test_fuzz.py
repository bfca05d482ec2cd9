"""Seeded fuzzing. For a longer run: NUMBA_BOUNDSCHECK=1 python tests/formats/test_fuzz.py 5000"""

import contextlib
import csv
import gzip
import io
import json
import os
import random
import subprocess
import sys
import tempfile
import zipfile
from unittest import mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats import (
    Piece,
    ReadOptions,
    delimited,
    giant_cells,
    jsonl,
    read_pieces,
    snappy,
    streams,
)
from pipeline.formats.digests import digest_spans

JSON_VALUES = [
    *[
        '"a"',
        '"é\\n"',
        '""',
        '" "',
        '"\\ud83d"',
        '"\\udc00"',
        '"\\ud83d\\ude00"',
        '"7"',
        '"\\u0000"',
    ],
    *[
        "0",
        "-0",
        "7",
        "1.10",
        "1e2",
        "1e999",
        "9007199254740993",
        "9" * 20,
        "0.1234567890123456789",
    ],
    *["null", "true", "NaN", "-NaN", "Inf", "-Infinity", "[]", '[1, "a"]', "{}", '{"k": 1}'],
]
KINDS = [pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.list_(pa.int64())]


def test_fuzz_with_bounds_checks():
    # Numba reads the setting once, so it takes a process of its own.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, __file__, "60"], env=environment, check=True, timeout=300)


def outcome(name, data, parts=1, kind=KINDS[0], keep="k:string", **options):
    """Each record's position and result, in order of position. By default `kind` is fixed."""

    def opener(_):
        file = tempfile.TemporaryFile()  # noqa: SIM115 - the reader closes it
        file.write(data)
        file.seek(0)
        return file

    pieces = [Piece(name, len(data), part, parts) for part in range(parts)]
    options, kept = ReadOptions(keep=(keep,), **options), pa.schema({"k": kind})
    rows, extents = [], {}
    batches = [
        (one, batch) for one in pieces for batch in read_pieces([one], opener, options, kept)
    ]
    for piece, batch in batches:
        extents[piece] = batch.extents.get(name, extents.get(piece))
        batch.documents.validate(full=True)
        documents = zip(batch.documents.to_pylist(), batch.kept["k"].to_pylist(), strict=True)
        rows += [(row["id"], row["text"], repr(k)) for row, k in documents]
        rows += [
            (f"{name}:{row['position']}", None, repr(row)) for row in batch.rejects.to_pylist()
        ]
    if "damaged_file" not in repr(rows):
        # The parts hash all of the content between them, as a later comparison will.
        spans = {
            (one.start, one.stop): one.digest for one in extents.values() if one.stop > one.start
        }
        found = digest_spans(Piece(name, len(data)), opener, options, spans)
        edges = [0, *(edge for span in sorted(spans) for edge in span), found.length]
        assert (found.of, edges[::2]) == (spans, edges[1::2])
    return sorted(rows, key=repr)


def positions(rows):
    return sorted(int(id.rpartition(":")[2]) for id, _, _ in rows)


def mutated(rng, data, alphabet, most=4):
    data = bytearray(data)
    for _ in range(rng.randint(1, most)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.randrange(3)] = rng.choices(alphabet, k=rng.randrange(3))
    return bytes(data)


def fuzz_jsonl(rng):
    def record():
        keys = ["id", "text", "k", "x"]
        values = [rng.choice(JSON_VALUES) if rng.random() < 0.2 else value for value in usual]
        pairs = [f'"{key}": {value}' for key, value in zip(keys, values, strict=True)]
        line = ("{" + ", ".join(rng.sample(pairs, rng.choice([3, 4, 4]))) + "}").encode()
        return mutated(rng, line, b'{}[]",:\\\n\r\0\xff 1e-') if rng.random() < 0.1 else line

    usual = [rng.choice(['"i"', "5"]), '"text"', rng.choice(JSON_VALUES), "1"]
    data = b'{"text": "first"}\n' * rng.randrange(2) + b"\n".join(record() for _ in range(12))
    kind = rng.choice(KINDS)
    with mock.patch.object(jsonl, "_ARROW_BYTES", 2**40):
        expected = outcome("a.jsonl", data, kind=kind)
    if "damaged_file" not in repr(expected):
        assert len(expected) == sum(bool(line.strip()) for line in data.split(b"\n"))
    with mock.patch.object(jsonl, "_ARROW_BYTES", 0):
        assert outcome("a.jsonl", data, rng.randint(1, 9), kind) == expected
        # A column that may widen labels every record that a column of any values would.
        labelled = [row[:2] for row in outcome("a.jsonl", data, 1, kind, keep="k") if row[1]]
        assert {row[:2] for row in outcome("a.jsonl", data) if row[1]} <= set(labelled)


def fuzz_delimited(rng):
    separator, newline = rng.choice(",;\t"), rng.choice(["\n", "\r\n", "\r"])
    # In TSV, tabs and line ends in one field can look exactly like unquoted records.
    letters = 'ab é"\\,;\r\n' + "\t" * (separator != "\t")
    rows = [["".join(rng.choices(letters, k=rng.randrange(9))) for _ in "abc"] for _ in range(12)]
    rows = [[first, f"{text}{index}", k] for index, (first, text, k) in enumerate(rows)]
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]) if newline == "\r\n" else csv.QUOTE_ALL
    csv.writer(file, delimiter=separator, lineterminator=newline, quoting=quoting).writerows(rows)
    header = (separator.join(["x", "text", "k"]) + newline).encode()
    body = file.getvalue().encode()
    found = outcome("a.csv", header + body, rng.randint(1, 3))
    assert sorted(row[1:] for row in found) == sorted((text, repr(k)) for _, text, k in rows)

    data = header + mutated(rng, body, b'"""\\\r\n\t,; \xff', most=20)
    assert outcome("a.csv", data, rng.randint(2, 4)) == outcome("a.csv", data)

    # However the quotes fall, every number in the file is in exactly one field or reject.
    tokens = [rng.choice(['"', '"', "\\", "\n", separator, f"<{index}>"]) for index in range(150)]
    data = (f"text{separator}k\n" + "".join(tokens)).encode()
    everything = repr(
        [(text, k.partition("'raw'")[2] or k) for _, text, k in outcome("a.csv", data)]
    )
    assert all(everything.count(token) == 1 for token in tokens if token.startswith("<"))


def fuzz_escapes(rng):
    """Written with backslashes, a file gives its own rows and no others."""
    texts = ["".join(rng.choices('ab "\\,\n', k=rng.randrange(9))) for _ in range(12)]
    rows = [[f"<{index}>", f"a{text}z"] for index, text in enumerate(texts)]
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
    dialect = {"doublequote": False, "escapechar": "\\", "lineterminator": "\n"}
    csv.writer(file, quoting=quoting, **dialect).writerows([["k", "text"], *rows])
    with mock.patch.object(delimited, "HEAD_BYTES", 2**16):
        found = outcome("a.csv", file.getvalue().encode(), rng.randint(1, 3))
    # Until a record shows that backslashes escape, those in a text stay in it.
    assert sorted((k, str(text).replace("\\", "")) for _, text, k in found) == sorted(
        (repr(k), text.replace("\\", "")) for k, text in rows
    )


def random_json(rng, depth=0):
    if depth < 3 and rng.random() < 0.5:
        items = [random_json(rng, depth + 1) for _ in range(rng.randrange(3))]
        return items if rng.random() < 0.5 else dict(zip(rng.sample("abc", 2), items, strict=False))
    text = "".join(rng.choices('a"\\[]{}, \né', k=rng.randrange(6)))
    return rng.choice([text, text, 1, 0.5, 2**53 + 1, True, None])


def fuzz_json_array(rng):
    records = [{"text": f"t{index}", "k": random_json(rng)} for index in range(rng.randint(2, 9))]
    data = json.dumps(records, indent=rng.choice([None, 0, 2]), ensure_ascii=False).encode()
    lines = "\n".join(map(json.dumps, records)).encode()
    found = outcome("a.json", data, rng.randint(1, 6))
    assert sorted(row[1:] for row in found) == sorted(row[1:] for row in outcome("a.json", lines))
    assert all(data[position:].startswith(b"{") for position in positions(found))
    data = mutated(rng, data, b'{}[]",\\\n')
    assert outcome("a.json", data, rng.randint(2, 6)) == outcome("a.json", data)


def fuzz_keep_all(rng):
    """Either parser keeps the same values, whatever the first records suggest."""
    usual = {key: random_json(rng) for key in rng.sample(["id", "a", "b"], 2)}
    records = [
        {"text": "t"} | usual | ({rng.choice(["id", "a", "c"]): random_json(rng)} if odd else {})
        for odd in rng.choices([False, True], [9, 1], k=20)
    ]
    data = "\n".join(map(json.dumps, records)).encode()

    def kept(arrow_bytes):
        with mock.patch.object(jsonl, "_ARROW_BYTES", arrow_bytes):
            options, piece = ReadOptions(keep_all=True), Piece("a.jsonl", len(data))
            [batch] = read_pieces([piece], lambda _: io.BytesIO(data), options, pa.schema([]))
        for column in batch.kept.values():
            column.validate(full=True)
        return {name: [one is None for one in c.to_pylist()] for name, c in batch.kept.items()}

    names = {name for record in records for name in record}
    expected = {name: [record.get(name) is None for record in records] for name in names}
    assert kept(0) == kept(2**40) == expected


def fuzz_workbook(rng):
    book, file, spoilt = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in [["text", "k"], *([f"text {row}", row] for row in range(5))]:
        book.active.append(row)
    book.save(file)
    assert positions(outcome("a.xlsx", file.getvalue(), 2)) == list(range(2, 7))
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(spoilt, "w") as target:
        chosen = rng.choice([*source.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
        for name in source.namelist():
            part = source.read(name)
            target.writestr(name, mutated(rng, part, b'<>"09ers', 2) if name == chosen else part)
    outcome("a.xlsx", spoilt.getvalue())
    found = outcome("a.xlsx", mutated(rng, file.getvalue(), range(256), most=1))
    assert positions(found) == list(range(2, 7)) or "damaged_file" in repr(found)


def fuzz_snappy(rng):
    words = [rng.randbytes(rng.choice([1, 5, 70, 70_000])) for _ in range(5)]
    content = b"".join(word * rng.choice([1, 1, 20]) for word in rng.choices(words, k=4))
    data = pa.compress(content, "snappy", asbytes=True)
    assert b"".join(snappy.decompress(io.BytesIO(data).read)) == content
    with contextlib.suppress(ValueError):
        list(snappy.decompress(io.BytesIO(mutated(rng, data, range(256))).read))


def fuzz_giant_cells(rng):
    texts = [rng.choice([None, "a", f"{row}" * 40, "é" * 9000]) for row in range(9)]
    pq.write_table(
        pa.table({"text": pa.array(texts, pa.string()), "k": range(9)}),
        file := io.BytesIO(),
        compression=rng.choice(["none", "snappy", "zstd", "brotli", "lz4"]),
        use_dictionary=rng.random() < 0.5,
        data_page_version=rng.choice(["1.0", "2.0"]),
        write_page_checksum=rng.random() < 0.5,
        write_batch_size=2,
        data_page_size=rng.choice([1, 2**20]),
    )
    data, options = bytearray(file.getvalue()), {"max_document_bytes": 4000}
    expected = outcome("a.parquet", bytes(data), **options)
    with mock.patch.object(giant_cells, "LARGE_BYTES", 0):
        assert outcome("a.parquet", bytes(data), rng.randint(1, 3), **options) == expected
        data[rng.randrange(len(data) - 8 - int.from_bytes(data[-8:-4], "little"))] ^= (
            1 << rng.randrange(8)
        )
        found = outcome("a.parquet", bytes(data), **options)
    assert positions(found) == list(range(9)) or "damaged_file" in repr(found)


def fuzz_gzip(rng):
    lines = [f"{rng.getrandbits(rng.randint(1, 200))}" for _ in range(30)]
    text = "\n".join(lines).encode()
    cut, file = rng.randrange(len(text)), io.BytesIO()
    for member in (text[:cut], text[cut:]):
        with gzip.GzipFile("name" * rng.randrange(40), "wb", fileobj=file, mtime=0) as writer:
            writer.write(member)
    clean = outcome("a.gz", file.getvalue(), format="lines")
    assert sorted(row[1] for row in clean) == sorted(lines)
    data = mutated(rng, file.getvalue(), range(256), most=1)
    found = outcome("a.gz", data, format="lines")
    assert found == clean or repr(found).count("damaged_file") == 1
    assert outcome("a.gz", data, 3, format="lines") == found


def fuzz_parquet(rng):
    file = io.BytesIO()
    table = pa.table({"text": [f"text {row}" for row in range(9)], "k": list(range(9))})
    pq.write_table(table, file, row_group_size=4, store_schema=False, compression="none")
    data = bytearray(file.getvalue())
    data[rng.randrange(len(data))] = rng.randrange(256)
    found = outcome("a.parquet", bytes(data), rng.randint(1, 4), rng.choice(KINDS))
    assert positions(found) == list(range(9)) or "damaged_file" in repr(found)


def fuzz(seeds):
    for seed in seeds:
        for target in [one for name, one in globals().items() if name.startswith("fuzz_")]:
            rng = random.Random(seed)
            streams.BLOCK_BYTES = delimited.BLOCK_BYTES = rng.choice([16, 64, 200, 2**20])
            delimited.HEAD_BYTES = rng.choice([1, 8, 2**16])
            try:
                target(rng)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise


if __name__ == "__main__":
    fuzz(range(int(sys.argv[1])))
