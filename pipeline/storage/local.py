"""The local file system."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from pipeline.storage.patterns import MATCHED, Patterns, enter, parse
from pipeline.storage.store import File, Present, Unknown


class LocalStore:
    def canonical(self, path: str) -> str:
        return os.path.realpath(os.path.expanduser(path))

    def find(self, wanted: str) -> Iterator[File]:
        root = wanted = os.path.expanduser(wanted)
        while root and not os.path.exists(root):  # the part that exists is no pattern
            root = os.path.dirname(root)
        patterns = MATCHED if root == wanted else parse(wanted[len(root) :])
        return self._walk(self.canonical(root), patterns, set())

    def _walk(self, path: str, left: Patterns, seen: set[tuple[str, Patterns]]) -> Iterator[File]:
        try:
            status = os.stat(path)
        except OSError as error:
            yield from [File(path, Unknown(str(error.strerror)))] if () in left else []
            return
        if stat.S_ISREG(status.st_mode) and () in left:
            yield File(path, _present(status))
        elif stat.S_ISDIR(status.st_mode) and (path, left) not in seen:
            seen.add((path, left))  # links can lead in a circle
            for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
                if below := enter(left, entry.name):
                    inner = self.canonical(entry.path) if entry.is_symlink() else entry.path
                    yield from self._walk(inner, below, seen)

    def names(self, folder: str) -> Iterator[str]:
        def unless_missing(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        for parent, _, names in os.walk(folder, onerror=unless_missing):
            inner = Path(parent).relative_to(folder)
            yield from ((inner / name).as_posix() for name in names)

    def stat(self, path: str) -> Present:
        return _present(os.stat(path))

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def move(self, source: str, target: str) -> None:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(source, target)

    def delete(self, path: str) -> None:
        Path(path).unlink(missing_ok=True)

    @contextlib.contextmanager
    def lock(self, path: str) -> Iterator[None]:
        try:
            held = FileLock(path).acquire(blocking=False)
        except Timeout:
            raise BlockingIOError(path) from None
        with held:
            yield


def _present(status: os.stat_result) -> Present:
    return Present(status.st_size, f"{status.st_size}-{status.st_mtime_ns}")
