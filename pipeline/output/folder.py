"""An output folder's layout, and the one way that a file gets into it.

A run takes the folder by writing its id to the owner file and then deleting all staged files. To
publish, a run stages a file, checks that it is still the owner, and moves the file into place. So
an earlier run that is still alive either publishes before the new one looks, or fails: its check
sees the new owner, or its staged file has gone. That needs no lock and no atomic rename. On an
object store a move is a copy, which may land just after the new run has looked; that run's commit
deletes such a stray.
"""

import contextlib
import json
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pipeline.storage import read_bytes, store_for, write_bytes
from pipeline.storage.store import Store

LABELS, REJECTS, RUNS, SUCCESS = "labels", "rejects", "runs", "_SUCCESS"
LEDGER, LOCK, DAMAGED = "_han/ledger", "_han/lock", "_han/damaged"
_OWNER, _STAGING = "_han/owner", "_han/staging"

_RUN_ID = r"\d{8}T\d{6}Z-[0-9a-f]{8}"
_UNIT_FILE = re.compile(rf"({_RUN_ID}-\d{{5,}})\.(parquet|json)")
_RUN_FILE = re.compile(rf"({_RUN_ID})\.json")


class SupersededError(RuntimeError):
    """A later run has taken the folder."""


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}Z-{secrets.token_hex(4)}"


@dataclass(frozen=True)
class Folder:
    """Reads an output folder. Files that are not named as ours are never listed."""

    path: str

    @property
    def store(self) -> Store:
        return store_for(self.path)

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def units(self, subfolder: str) -> set[str]:
        return set(self._matches(subfolder, _UNIT_FILE))

    def run_ids(self) -> list[str]:
        return sorted(self._matches(RUNS, _RUN_FILE))

    def read_json(self, name: str) -> Any:
        return json.loads(read_bytes(self / name))

    def has(self, name: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return bool(self.store.stat(self / name))
        return False

    def records(self, latest: int | None = None) -> dict[str, dict[str, Any] | None]:
        """The runs' records by id, with None for one that is damaged."""
        found: dict[str, dict[str, Any] | None] = {}
        for run_id in self.run_ids()[-(latest or 0) :]:
            try:
                record = self.read_json(f"{RUNS}/{run_id}.json")
            except (FileNotFoundError, ValueError):
                record = None
            found[run_id] = record if isinstance(record, dict) and "drift" in record else None
        return found

    def _matches(self, subfolder: str, pattern: re.Pattern[str]) -> Iterator[str]:
        names = self.store.names(self / subfolder)
        return (match[1] for match in map(pattern.fullmatch, names) if match)


@dataclass(frozen=True)
class OwnedFolder(Folder):
    """A folder as one run writes to it."""

    run_id: str

    def take(self) -> None:
        write_bytes(self / _OWNER, self.run_id.encode())
        self.clear(_STAGING)
        self.store.delete(self / SUCCESS)

    def staging_path(self) -> str:
        return self / f"{_STAGING}/{secrets.token_hex(12)}"

    def publish(self, staged: str, name: str) -> None:
        self.check_owner()
        try:
            self.store.move(staged, self / name)
        except FileNotFoundError:
            self.check_owner()
            raise

    def publish_bytes(self, name: str, content: bytes) -> None:
        write_bytes(staged := self.staging_path(), content)
        self.publish(staged, name)

    def check_owner(self) -> None:
        if read_bytes(self / _OWNER) != self.run_id.encode():
            raise SupersededError(
                f"a later run has taken over {self.path}, and will finish the job"
            )

    def clear(self, subfolder: str) -> None:
        for name in list(self.store.names(self / subfolder)):
            self.store.delete(self / f"{subfolder}/{name}")


class WaitingFolder(OwnedFolder):
    """Inside an output folder, where one run's files wait until it takes that folder."""

    def check_owner(self) -> None:
        """It is named after its run, so no other can take it."""
