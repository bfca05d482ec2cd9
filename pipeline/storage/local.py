"""The local file system."""

import contextlib
import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from filelock import FileLock, Timeout

from pipeline.storage.patterns import MATCHED, Patterns, enter, parse
from pipeline.storage.store import File, NewFile, Present, Unknown


class LocalStore:
    """On any system, the paths that it gives have forward slashes, as a bucket's do."""

    def canonical(self, path: str) -> str:
        return PurePath(os.path.realpath(os.path.expanduser(path))).as_posix()

    def find(self, wanted: str) -> Iterator[File]:
        path = PurePath(os.path.expanduser(wanted))
        # The part that exists is no pattern.
        root = next((one for one in (path, *path.parents) if os.path.lexists(one.as_posix())), path)
        ending = "/" if wanted.endswith(("/", os.sep)) else ""  # which asks for folders only
        patterns = MATCHED if root == path else parse(path.relative_to(root).as_posix() + ending)
        return self._walk(self.canonical(root.as_posix()), patterns, set(), root.as_posix())

    def _walk(
        self, path: str, left: Patterns, seen: set[tuple[str, Patterns]], name: str
    ) -> Iterator[File]:
        """`name` is what led to `path`: a link, perhaps."""
        try:
            status = os.stat(path)
            is_new_folder = stat.S_ISDIR(status.st_mode) and (path, left) not in seen
            entries = sorted(os.scandir(path), key=lambda one: one.name) if is_new_folder else []
        except OSError as error:
            # A file that has gone since its folder was read is simply not there.
            if os.path.islink(name) or not isinstance(error, FileNotFoundError):
                # Either may be the name of earlier rows: the link could have replaced a file.
                names = sorted({self._unfollowed(name), path})
                yield from (File(one, Unknown(str(error.strerror))) for one in names)
            return
        if is_new_folder:
            seen.add((path, left))  # links can lead in a circle
        elif stat.S_ISREG(status.st_mode) and () in left:
            renamed = name != path and os.path.basename(name) != os.path.basename(path)
            yield File(path, _present(status), self._unfollowed(name) if renamed else "")
        for entry in entries:
            if below := enter(left, entry.name):
                own = f"{path.rstrip('/')}/{entry.name}"
                inner = self.canonical(own) if entry.is_symlink() else own
                yield from self._walk(inner, below, seen, own)

    def _unfollowed(self, link: str) -> str:
        return posixpath.join(self.canonical(os.path.dirname(link)), os.path.basename(link))

    def sizes(self, folder: str) -> dict[str, int]:
        found: dict[str, int] = {}
        with contextlib.suppress(FileNotFoundError):
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    found |= {f"{entry.name}/{k}": n for k, n in self.sizes(entry.path).items()}
                    continue
                with contextlib.suppress(FileNotFoundError):  # another run has just moved it
                    found[entry.name] = entry.stat().st_size
        return found

    def stat(self, path: str) -> Present:
        return _present(os.stat(path))

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def version(self, file: BinaryIO) -> str:
        return _present(os.fstat(file.fileno())).version

    def create(self, path: str) -> NewFile:
        def sync() -> None:
            file.flush()
            os.fsync(file.fileno())

        os.makedirs(os.path.dirname(path), exist_ok=True)
        file = open(path, "wb")  # noqa: SIM115
        return NewFile(file, sync)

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
