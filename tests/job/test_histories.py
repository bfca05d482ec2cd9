"""Random histories of an input folder, with kills and faults, against the oracle in world.py.

HISTORIES sets how many.
"""

import errno
import itertools
import os
import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

from han_model import UsageError
from pipeline import job, storage
from pipeline.formats import records, streams
from pipeline.planning import units
from pipeline.storage.local import LocalStore
from pipeline.storage.store import StoreFault
from tests.job.inline import run_without_beam
from tests.job.world import World
from tests.support import random_checkpoint, read_rows, run_records, snapshot

NIGHTS = 8
FLAGS = [*[{}] * 6, {"prune": True}, {"relabel": "all"}, {"overwrite": True}]
TRIAL_SIZES = [1, 10, 1000]


class Killed(Exception):
    pass


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    found = {}
    for seed in (1, 2):
        (checkpoint := random_checkpoint(seed=seed)).save(folder := tmp_path_factory.mktemp("m"))
        found[checkpoint.hash] = folder
    return found


@pytest.fixture
def faults(monkeypatch, corpus, output):
    """Set `changes` or `reads` to the number that succeed. Checks what a reader sees at each."""
    left = {"changes": None, "reads": None}

    def spend(kind, error):
        if left[kind] is not None:
            left[kind] -= 1
            if left[kind] < 0:
                raise error

    def changing(name):
        real = getattr(LocalStore, name)

        def change(store, *paths):
            spend("changes", Killed())
            result = real(store, *paths)
            if any(path.startswith(f"{output}/labels") for path in paths):
                files = output.glob("labels/*")
                ids = [
                    id for one in files for id in pq.ParquetFile(one).read(["id"])["id"].to_pylist()
                ]
                assert len(ids) == len(set(ids))
            return result

        return change

    def reading(store, path):
        if path.startswith(str(corpus)):
            spend("reads", StoreFault(errno.EIO, "503", path))
        return open(path, "rb")

    for name in ("create", "move", "delete"):
        monkeypatch.setattr(LocalStore, name, changing(name))
    monkeypatch.setattr(LocalStore, "open", reading)
    return left


@pytest.fixture
def quick_and_repeatable(monkeypatch):
    run_without_beam(monkeypatch)
    ids = (f"20270101T{n // 60:04}{n % 60:02}Z-00000000" for n in itertools.count())
    monkeypatch.setattr(job, "new_run_id", lambda: next(ids))
    monkeypatch.setattr(storage, "_REQUESTS_AT_ONCE", 1)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for name in ("SMALLEST_UNIT", "USUAL_UNIT", "LARGEST_UNIT"):
        monkeypatch.setattr(units, name, 7000)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 2048)
    monkeypatch.setattr("pipeline.formats.delimited.BLOCK_BYTES", 2048)
    monkeypatch.setattr(records, "BATCH_BYTES", 6000)


def try_out(label, model, limit, output):
    """The oracle never hears of a trial: finished, killed or refused, it must leave no trace."""
    before = snapshot(output)
    try:
        record = label(model=model, limit=limit)
    except UsageError:
        assert snapshot(output) == before
    except Killed:
        pass
    else:
        assert record["rows"]["total"] == record["counts"]["labelled"] == len(read_rows(output))
        assert record["counts"]["read"] <= limit


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 25))))
def test_no_row_is_lost_or_doubled(
    seed, quick_and_repeatable, faults, models, label, corpus, output
):
    rng, trials = random.Random(seed), random.Random(f"trials {seed}")
    world, model, disturbed = World(corpus, rng), next(iter(models)), False
    several, kept = seed % 5 == 0, {"keep": ("text", "stars")} if seed % 3 else {"keep_all": True}
    for night in range(NIGHTS):
        changes = [world.change() for _ in range(rng.randint(0 if night else 3, 4))]
        while trials.random() < (0.2 if night else 0.5):
            faults.update(changes=trials.choice([None, trials.randrange(25)]), reads=None)
            try_out(label, trials.choice(list(models.values())), trials.choice(TRIAL_SIZES), output)
            if not night and trials.random() < 0.5:
                changes.append(world.change())
        flags = rng.choice(FLAGS)
        if rng.random() < 0.2:
            model = rng.choice(list(models))
        fault = (
            rng.choice([None, None, None, "changes", "changes", "reads"])
            if night < NIGHTS - 1
            else None
        )
        faults.update(
            {"changes": None, "reads": None}
            | ({fault: rng.randrange(40 if fault == "changes" else 6)} if fault else {})
        )
        print(changes, flags, faults)
        call = {"relabel": None if "overwrite" in flags else "none", **flags}
        chosen = {"a": models[model], "b": models[min(models)]} if several else models[model]
        try:
            record = label(model=chosen, workers=rng.randint(1, 3), **kept, **call)
        except (Killed, StoreFault):
            world.note_killed_run(**flags)
            disturbed = True
            continue
        except UsageError:
            assert not any(file.state == "fine" for file in world.files)
            continue

        rows = read_rows(output) if (output / "labels").exists() else []
        fine = [file for file in world.files if file.state == "fine"]
        if not (disturbed or flags.keys() - {"prune"}):
            troubled = sum(file.state == "corrupt" for file in world.files)
            empty = sum(file.state == "empty" for file in world.files)
            assert (
                record["counts"]["read"] <= sum(file.unread for file in fine) + 2 * troubled + empty
            )
        world.check_finished_run(rows, **flags)
        assert len(rows) == len({row["id"] for row in rows}) == record["rows"]["total"]
        if flags.keys() - {"prune"}:
            own = tuple(f"{file.number}-" for file in fine)
            column = "a_model" if several else "model"
            assert {row[column] for row in rows if row["id"].startswith(own)} <= {model}
        rejects = Counter(row["id"] for row in read_rows(output, "rejects") if row["id"])
        assert set(rejects.values()) <= {1}
        assert rejects.keys() >= {r["id"] for file in fine for r in file.records if not r["text"]}
        for file in world.files:
            if file.state in ("empty", "corrupt") and file.rows:
                assert str(corpus / file.name) in record["damaged_files"]
        totals = [one["rows"] for one in run_records(output)]
        for before, after in itertools.pairwise(totals):
            assert before["total"] + after["added"] - after["removed"] == after["total"]
        assert not list(output.glob("_han/waiting/*"))
        disturbed = False
