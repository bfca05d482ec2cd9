"""A Flink worker that is killed as it ends a unit, once some units are done and a fuse is laid."""

import contextlib
import os
import runpy
import signal
from pathlib import Path

from pipeline.planning import units
from pipeline.storage.local import LocalStore

DONE_BEFORE = 4
real_move = LocalStore.move


def move(store, source, target):
    folder = Path(target).parent
    if target.endswith(".receipt") and len(list(folder.glob("*.receipt"))) >= DONE_BEFORE:
        with contextlib.suppress(FileNotFoundError):
            (folder.parents[1] / "fuse").unlink()  # only one process can
            os.kill(os.getpid(), signal.SIGKILL)
    real_move(store, source, target)


if __name__ == "__main__":
    LocalStore.move = move
    units.SMALLEST_UNIT = units.USUAL_UNIT = units.LARGEST_UNIT = 12_000  # a worker plans them
    runpy.run_path(f"{Path(__file__).parents[2]}/deploy/flink_worker.py", run_name="__main__")
