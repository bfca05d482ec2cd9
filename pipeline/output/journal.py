"""A commit as a list of moves and deletions, written down before the first is made.

Once its journal is published, a commit will happen: whoever takes the folder next finishes it. Any
step can be repeated, since a file that has been moved is no longer there to move, and a name that
is deleted is never used again.
"""

import contextlib
import json

from pipeline.output.folder import JOURNALS, OwnedFolder
from pipeline.storage import in_parallel

# A file and where it goes, or None to delete it.
Step = tuple[str, str | None]


def carry_out(folder: OwnedFolder, phases: list[list[Step]]) -> None:
    """The steps of a phase run together, once those of the phase before are done."""
    folder.publish(name := f"{JOURNALS}/{folder.run_id}", json.dumps(phases).encode())
    _follow(folder, name, phases)


def finish_earlier(folder: OwnedFolder) -> None:
    for name in folder.names(JOURNALS):
        with contextlib.suppress(FileNotFoundError):  # its own run has just finished it
            _follow(folder, name, json.loads(folder.read(name)))


def _follow(folder: OwnedFolder, journal: str, phases: list[list[Step]]) -> None:
    def make(step: Step) -> None:
        source, target = step
        if target is None:
            folder.store.delete(folder / source)
            return
        with contextlib.suppress(FileNotFoundError):
            folder.store.move(folder / source, folder / target)

    last: list[Step] = [(journal, None)]
    for steps in filter(None, [*phases, last]):
        folder.check_owner()
        in_parallel(make, steps)
