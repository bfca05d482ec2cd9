"""However a file is cut into stripes and laps, and whichever are left to read, the rows agree."""

import gzip
import io
import itertools
import json
import random

import pyarrow as pa
import pytest

from pipeline.formats import Piece, ReadOptions, read_pieces, sharing
from pipeline.formats.digests import digest_spans

OPTIONS = ReadOptions(max_document_bytes=100)


def made_up(rng, tmp_path):
    texts = [" ".join(["word"] * rng.choice([1, 3, 8, 40])) for _ in range(rng.randrange(80))]
    if rng.random() < 0.5:
        name, lines = "a.jsonl.gz", [json.dumps({"text": text}) + "\n" for text in texts]
    else:
        name, lines = "a.csv.gz", ["text,n\n", *(f'"{text}\nand more",1\n' for text in texts)]
    content = "".join(lines).encode()
    stored = gzip.compress(content[: rng.choice([None, -1, -9])], 0)
    stored = stored[: rng.choice([None, None, rng.randrange(len(stored))])]
    return Piece(str(tmp_path / name), (tmp_path / name).write_bytes(stored)), len(content)


def read(pieces):
    """For each piece of one pass: its records' positions, its extent, and its damage."""
    found = [[[], None, None]]
    for batch in read_pieces(pieces, io.FileIO, OPTIONS, pa.schema([])):
        positions, extent, damage = found[-1]
        positions += [*batch.positions.to_pylist(), *batch.rejects["position"].to_pylist()]
        source = pieces[0].source
        found[-1][1:] = batch.extents.get(source, extent), batch.damaged.get(source, damage)
        found += [[[], None, None]] * batch.ends_lap
    assert len(found) == len(pieces)
    return found


@pytest.mark.parametrize("seed", range(60))
def test_laps_hold_each_record_once_and_can_be_read_apart(
    seed, tmp_path, small_blocks, monkeypatch
):
    monkeypatch.setattr(sharing, "_WAIT_TO_START", 0)
    rng = random.Random(seed)
    file, length = made_up(rng, tmp_path)
    ((expected, whole, damage),) = read([file])
    stripes, laps = rng.randint(1, 3), rng.randint(2, 6)
    lap_bytes = max(1, int(length / laps * rng.choice([0.05, 0.5, 1, 2])))
    planned = file._replace(parts=stripes * laps, laps=laps, lap_bytes=lap_bytes)
    pieces = [planned._replace(part=part) for part in range(stripes * laps)]
    parts = [one for first in range(0, len(pieces), laps) for one in read(pieces[first:][:laps])]

    assert sorted(at for positions, *_ in parts for at in positions) == sorted(expected)
    assert parts[-1][2] == damage
    spans = {(one.start, one.stop): one.digest for _, one, _ in parts if one.stop > one.start}
    edges = [0, *itertools.chain(*sorted(spans)), whole.stop]
    assert edges[::2] == edges[1::2]
    assert digest_spans(file, io.FileIO, OPTIONS, spans).of == spans
    for positions, extent, _ in parts:  # what may be read again is in the lap that knows it
        assert extent.settled == whole.settled or max(positions, default=-1) < whole.settled

    if not damage:  # a damaged file is never resumed
        left = sorted(rng.sample(range(laps), rng.randint(1, laps)))
        assert read([pieces[lap] for lap in left]) == [parts[lap] for lap in left]
