"""An output folder's layout, and the one way that a run changes it.

Workers write only under `_han/waiting/`, and under names of their own. All else is published: a run
takes the folder by writing its id to the owner file and then deleting all staged files. To publish,
it stages a file, checks that it is still the owner, and moves the file into place. So an earlier
run that is still alive either publishes before the new one looks, or fails: its check sees the new
owner, or its staged file has gone. That needs no lock and no atomic rename.
"""

import contextlib
import json
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pipeline.storage import read_bytes, store_for, write_bytes
from pipeline.storage.store import Store

LABELS, REJECTS, RUNS, SUCCESS = "labels", "rejects", "runs", "_SUCCESS"
LEDGER, LOCK, WAITING = "_han/ledger", "_han/lock", "_han/waiting"
JOURNALS, SET_ASIDE = "_han/journals", "_han/set_aside"
_OWNER, _STAGING = "_han/owner", "_han/staging"

_RUN_ID = r"\d{8}T\d{6}Z-[0-9a-f]{8}"
_UNIT_FILE = re.compile(rf"({_RUN_ID}-\d{{5,}})\.parquet")
_RUN_FILE = re.compile(rf"({_RUN_ID})\.json")


class SupersededError(RuntimeError):
    """A later run has taken the folder."""


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}Z-{secrets.token_hex(4)}"


def run_of(unit: str) -> str:
    return unit.rpartition("-")[0]


def unit_file(subfolder: str, unit: str) -> str:
    return f"{subfolder}/{unit}.parquet"


def waiting_name(run_id: str, ending: str) -> str:
    """A name that no other try at the same work can have."""
    return f"{WAITING}/{run_id}.{secrets.token_hex(12)}.{ending}"


def run_of_waiting(name: str) -> str:
    return name.removeprefix(f"{WAITING}/").partition(".")[0]


@dataclass(frozen=True)
class Folder:
    """Reads an output folder. Files that are not named as ours are never listed."""

    path: str

    @property
    def store(self) -> Store:
        return store_for(self.path)

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def units(self, subfolder: str) -> dict[str, int]:
        """With the sizes of their files."""
        return self._matches(subfolder, _UNIT_FILE)

    def run_ids(self) -> list[str]:
        return sorted(self._matches(RUNS, _RUN_FILE))

    def names(self, subfolder: str) -> list[str]:
        return sorted(f"{subfolder}/{name}" for name in self.store.sizes(self / subfolder))

    def has(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return bool(self.store.stat(self / name))
        return False

    def read(self, name: str) -> bytes:
        return read_bytes(self / name)

    def records(self, latest: int | None = None) -> dict[str, dict[str, Any] | None]:
        """The runs' records by id, with None for one that is damaged."""
        found: dict[str, dict[str, Any] | None] = {}
        for run_id in self.run_ids()[-(latest or 0) :]:
            try:
                record = json.loads(self.read(f"{RUNS}/{run_id}.json"))
            except (FileNotFoundError, ValueError):
                record = None
            found[run_id] = record if isinstance(record, dict) and "drift" in record else None
        return found

    def put(self, name: str, content: bytes, by_way_of: str = WAITING) -> None:
        """The file appears whole, or not at all."""
        write_bytes(partial := self / f"{by_way_of}/{secrets.token_hex(12)}", content)
        self.check_owner()
        try:
            self.store.move(partial, self / name)
        except FileNotFoundError:
            self.check_owner()
            raise

    def check_owner(self) -> None:
        """Whoever only adds waiting files needs no claim on the folder."""

    def _matches(self, subfolder: str, pattern: re.Pattern[str]) -> dict[str, int]:
        sizes = self.store.sizes(self / subfolder)
        return {
            match[1]: size for name, size in sizes.items() if (match := pattern.fullmatch(name))
        }


@dataclass(frozen=True)
class OwnedFolder(Folder):
    """A folder as one run writes to it."""

    run_id: str

    def take(self) -> None:
        write_bytes(self / _OWNER, self.run_id.encode())
        for name in (*self.names(_STAGING), SUCCESS):
            self.store.delete(self / name)

    def publish(self, name: str, content: bytes) -> None:
        self.put(name, content, _STAGING)

    def check_owner(self) -> None:
        if self.read(_OWNER) != self.run_id.encode():
            raise SupersededError(
                f"a later run has taken over {self.path}, and will finish the job"
            )
