import functools
from types import SimpleNamespace

import pyarrow as pa
import pytest

from pipeline.formats import (
    Piece,
    ReadOptions,
    check_input,
    delimited,
    jsonl,
    read_pieces,
    streams,
)
from pipeline.formats.reader import NothingReadable


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write files, check them and read them in `parts`. A file whose data is None is missing."""
    monkeypatch.chdir(tmp_path)
    opener = functools.partial(open, mode="rb")

    def read(files, parts=1, checked=None, **options):
        sizes = {}
        for name, data in files.items():
            data = data.encode() if isinstance(data, str) else data
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            sizes[name] = 100 if data is None else (tmp_path / name).write_bytes(data)
        options = ReadOptions(**options)
        heads = [Piece(name, sizes[name]) for name in checked or files]
        try:
            kept = check_input(heads, opener, options)
        except NothingReadable:  # a job would stop here, unless it had other files
            kept = check_input([], opener, options)
        pieces = [Piece(name, sizes[name], part, parts) for name in files for part in range(parts)]
        batches = list(read_pieces(pieces, opener, options, kept))
        assert sum(batch.progress for batch in batches) == pytest.approx(sum(sizes.values()))
        documents = [row for batch in batches for row in batch.documents.to_pylist()]
        rejects = [row for batch in batches for row in batch.rejects.to_pylist()]
        rejects.sort(key=lambda row: (row["source"], row["position"]))
        return SimpleNamespace(
            batches=batches,
            schema=kept,
            ids=[row["id"] for row in documents],
            texts=[row["text"] for row in documents],
            kept={
                name: [
                    value
                    for batch in batches
                    for value in batch.kept.get(name, pa.nulls(len(batch.documents))).to_pylist()
                ]
                for name in dict.fromkeys(name for batch in batches for name in batch.kept)
            },
            rejects=rejects,
            reasons=[row["reason"] for row in rejects],
            damaged={source: why for batch in batches for source, why in batch.damaged.items()},
        )

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """Tiny files then cross many block ends."""
    for module in (streams, delimited):
        monkeypatch.setattr(module, "BLOCK_BYTES", 64)


@pytest.fixture(params=["arrow", "by line"])
def either_json_parser(request, monkeypatch):
    monkeypatch.setattr(jsonl, "_ARROW_BYTES", 0 if request.param == "arrow" else 2**40)
