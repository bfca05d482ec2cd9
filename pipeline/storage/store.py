"""What the pipeline needs from a file system or an object store."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, Protocol


class StoreFault(OSError):
    """Says nothing about the file that was asked for."""


class StoreOutage(StoreFault):
    """The store has failed, or cannot be reached."""


class StoreRefusal(StoreFault, PermissionError):
    """The credentials are missing, have expired, or lack a right."""


class Present(NamedTuple):
    size: int
    version: str  # changes whenever the content does
    # Stored with Content-Encoding: gzip. Its size is not its content's, so it has no ranges.
    gzip_encoded: bool = False


class Unknown(NamedTuple):
    """Something has this name, but cannot be examined: a broken link, or a closed folder."""

    reason: str


class Gone(NamedTuple):
    """The store says that nothing has this name."""


class File(NamedTuple):
    path: str  # canonical: one file has one path, however it was reached
    state: Present | Unknown
    link: str = ""  # the symbolic link that led to it, if that has another name


@dataclass(frozen=True)
class NewFile:
    """A file that is being written. As a context, it is finished unless there was an error."""

    file: BinaryIO
    _make_durable: Callable[[], None]

    def finish(self) -> None:
        with self.file:
            self._make_durable()

    def abort(self) -> None:
        """Nothing is uploaded. On a disk, what was written is left."""
        self.file.close()

    def __enter__(self) -> BinaryIO:
        return self.file

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        (self.abort if error else self.finish)()


class Store(Protocol):
    """Failures are OSErrors, and a missing file is a FileNotFoundError."""

    def canonical(self, path: str) -> str:
        """The one spelling of a path, which need not exist, without a final slash."""

    def find(self, wanted: str) -> Iterator[File]:
        """The file of this name, or else the visible files under this folder or pattern."""

    def sizes(self, folder: str) -> dict[str, int]:
        """Of every file under the folder, by its path from there. A missing folder has none."""

    def stat(self, path: str) -> Present: ...

    def open(self, path: str) -> BinaryIO:
        """A seekable file."""

    def version(self, file: BinaryIO) -> str:
        """The version, by now, of a file that `open` gave, even if it has been moved away."""

    def create(self, path: str) -> NewFile: ...

    def move(self, source: str, target: str) -> None:
        """The target appears whole, in place of any file there. Fails if the source was gone."""

    def delete(self, path: str) -> None:
        """A missing file is no error."""

    def lock(self, path: str) -> AbstractContextManager[object]:
        """Exclude other holders until exit or death, if the store can. Raises BlockingIOError."""
