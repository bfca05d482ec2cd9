"""Stripes that run at once pass over their file once, and get what they would get alone."""

import functools
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from pipeline.formats import Piece, ReadOptions, read_pieces, sharing
from pipeline.formats.streams import Stream

STRIPES, ROWS = 4, 3000
LINES = "".join(json.dumps({"id": n, "text": f"word {n * n}"}) + "\n" for n in range(ROWS)).encode()


@pytest.fixture
def stripes(tmp_path, monkeypatch, small_blocks):
    """Reads each stripe through `consume`, on a thread of its own. Also counts the passes."""
    monkeypatch.setattr(sharing, "_BYTES_A_STRIPE", 1000)
    monkeypatch.setattr(sharing, "_WAIT_TO_START", 60)
    monkeypatch.setattr(sharing, "_PATIENCE", 60)
    monkeypatch.setattr("pipeline.formats.records.BATCH_BYTES", 2000)
    passed, skip = [], Stream.skip
    monkeypatch.setattr(Stream, "skip", lambda self, size: passed.append(size) or skip(self, size))

    def read(
        stored, consume=lambda part, batches: list(batches), threads=STRIPES, name="a.jsonl.gz"
    ):
        size, opener = (
            (tmp_path / name).write_bytes(stored),
            functools.partial(open, mode="rb"),
        )

        def one(part):
            piece = Piece(str(tmp_path / name), size, part, STRIPES)
            batches = consume(part, read_pieces([piece], opener, ReadOptions(), pa.schema([])))
            ids = [int(id) for batch in batches for id in batch.documents["id"].to_pylist()]
            return ids, batches[-1].extents, batches[-1].damaged

        passed.clear()
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(one, range(STRIPES))), round(sum(passed) / len(LINES))

    return read


def ids_of(parts):
    return sorted(id for ids, *_ in parts for id in ids)


def test_stripes_that_run_together_decompress_once(stripes):
    parts, passes = stripes(gzip.compress(LINES))
    assert (ids_of(parts), passes) == (list(range(ROWS)), 1)


def test_they_split_a_csv_file_once(stripes):
    rows = "".join(f'{n},"a text\\" of two lines,\nwith {n * n}"\n' for n in range(ROWS))
    parts, passes = stripes(f"id,text\n{rows}".encode(), name="a.csv")
    assert (ids_of(parts), passes) == (list(range(ROWS)), 1)


@pytest.mark.parametrize("when", [3, 4, 5])
def test_a_fault_that_only_one_meets_harms_no_other(stripes, monkeypatch, when):
    expected, _ = stripes(gzip.compress(LINES))
    read, unlucky = Stream._read, []

    def failing(stream):
        for number, chunk in enumerate(read(stream)):
            if number == 40 * when and not unlucky:
                unlucky.append(stream.piece.part)
                raise OSError("bad sector")
            yield chunk

    monkeypatch.setattr("pipeline.formats.streams.HEAD_BYTES", 64)
    monkeypatch.setattr("pipeline.formats.jsonl.HEAD_BYTES", 64)
    monkeypatch.setattr(Stream, "_read", failing)
    found, _ = stripes(gzip.compress(LINES))
    assert found.pop(unlucky[0])[2]
    assert found == [one for part, one in enumerate(expected) if part != unlucky[0]]


@pytest.mark.parametrize("kept", [1, 0.6], ids=["whole", "cut"])
def test_they_get_what_they_would_one_after_another(stripes, monkeypatch, kept):
    stored = gzip.compress(LINES)
    together, _ = stripes(stored := stored[: int(kept * len(stored))])
    assert all(bool(damaged) == (kept < 1) for *_, damaged in together)
    monkeypatch.setattr(sharing, "_WAIT_TO_START", 0)
    assert stripes(stored, threads=1)[0] == together


@pytest.mark.parametrize("quitter", range(STRIPES))
def test_the_others_go_on_when_one_fails(stripes, quitter):
    expected, _ = stripes(gzip.compress(LINES))

    def consume(part, batches):
        return list(batches) if part != quitter else [next(batches), batches.close()][:1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharing, "_PATIENCE", 0.05)
        patch.setattr(sharing, "_WAIT_TO_START", 0.05)
        found, _ = stripes(gzip.compress(LINES), consume)
    assert len(found.pop(quitter)[0]) < len(expected.pop(quitter)[0])
    assert found == expected


def test_a_stalled_stripe_holds_nobody_up_and_loses_nothing(stripes, monkeypatch):
    monkeypatch.setattr(sharing, "_PATIENCE", 0.05)
    finished = threading.Semaphore(0)

    def consume(part, batches):
        first = next(batches)
        assert part or all(finished.acquire(timeout=60) for _ in range(STRIPES - 1))
        rest = list(batches)
        finished.release()
        return [first, *rest]

    assert ids_of(stripes(gzip.compress(LINES), consume)[0]) == list(range(ROWS))
