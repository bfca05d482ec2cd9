"""What object stores have in common: folders and patterns over flat keys, and files as objects."""

import abc
import contextlib
import errno
import functools
import os
import re
import tempfile
from collections.abc import Iterator
from typing import BinaryIO, cast

from han_model.errors import UsageError
from pipeline.storage.patterns import MATCHED, enter, parse
from pipeline.storage.ranges import decoded, ranged_file
from pipeline.storage.store import File, Present

# A larger file waits for its upload on the worker's disk.
_SPOOLED_BYTES = 32 << 20
_BUCKET = re.compile(r"[A-Za-z0-9][-\w.]*", re.ASCII)
# A URL's query or user can hold a signature, an upload token or a password.
_SECRET_URL_PARTS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s:]+")
_ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}


class ObjectStore(abc.ABC):
    """A `Store`, given six requests. Each retries passing errors, and may raise its client's."""

    @abc.abstractmethod
    def _head(self, bucket: str, key: str) -> Present: ...

    @abc.abstractmethod
    def _list(self, bucket: str, prefix: str) -> Iterator[tuple[str, Present]]:
        """The keys that start so, fetched a page at a time."""

    @abc.abstractmethod
    def _get(self, bucket: str, key: str, version: str, start: int, stop: int) -> bytes:
        """A range of the stored bytes. Fails with status 412 if the version has changed."""

    @abc.abstractmethod
    def _put(self, bucket: str, key: str, content: BinaryIO, size: int) -> None: ...

    @abc.abstractmethod
    def _copy(self, bucket: str, key: str, target_bucket: str, target_key: str) -> None: ...

    @abc.abstractmethod
    def _delete(self, bucket: str, key: str) -> None: ...

    @abc.abstractmethod
    def _failure(self, error: Exception) -> tuple[int | None, str] | None:
        """The HTTP status and the message of an error of the client's. None for any other."""

    def canonical(self, path: str) -> str:
        _split(path)
        return path.rstrip("/")

    def find(self, wanted: str) -> Iterator[File]:
        path, is_folder = self.canonical(wanted), False
        # The folder goes first, since some tools mark one with an empty object of its name.
        for name, file in self._under(f"{path}/"):
            is_folder = True
            if functools.reduce(enter, name.split("/"), MATCHED):
                yield file
        if is_folder or not _split(path)[1]:
            return
        with contextlib.suppress(FileNotFoundError):
            yield File(path, self.stat(path))
            return
        if wildcard := re.search(r"[*?[]", wanted):
            prefix = wanted[: wildcard.start()]
            root = prefix.rindex("/") + 1
            patterns = parse(wanted[root:])
            for _, file in self._under(prefix):
                if () in functools.reduce(enter, file.path[root:].split("/"), patterns):
                    yield file

    def names(self, folder: str) -> Iterator[str]:
        return (name for name, _ in self._under(f"{self.canonical(folder)}/"))

    def stat(self, path: str) -> Present:
        with self._as_os_error(path):
            return self._head(*_split(path))

    def open(self, path: str) -> BinaryIO:
        size, version, gzip_encoded = self.stat(path)
        file = ranged_file(functools.partial(self._read, path, version), size)
        return decoded(file, path) if gzip_encoded else file

    @contextlib.contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        # Sent only when whole, so that a failed upload can be repeated.
        with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
            file = cast(BinaryIO, spool)
            yield file
            size = file.tell()
            file.seek(0)
            with self._as_os_error(path):
                self._put(*_split(path), file, size)

    def move(self, source: str, target: str) -> None:
        with self._as_os_error(source):
            self._copy(*_split(source), *_split(target))
        self.delete(source)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._as_os_error(path):
            self._delete(*_split(path))

    def lock(self, path: str) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def _read(self, path: str, version: str, start: int, stop: int) -> bytes:
        with self._as_os_error(path):
            data = self._get(*_split(path), version, start, stop)
        if len(data) != stop - start:
            raise OSError(errno.EIO, f"asked for {stop - start} bytes and got {len(data)}", path)
        return data

    def _under(self, prefix: str) -> Iterator[tuple[str, File]]:
        """The objects whose paths start so, each with the rest of its path."""
        bucket, start = _split(prefix)
        with self._as_os_error(prefix):
            for key, state in self._list(bucket, start):
                if not key.endswith("/"):  # a console's mark of an empty folder
                    name = key[len(start) :]
                    yield name, File(prefix + name, state)

    @contextlib.contextmanager
    def _as_os_error(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (failure := self._failure(error)):
                raise
            status, message = failure
            number = _ERRNOS.get(status or 0, errno.EIO)
            if status == 412:
                message = "the file changed while it was being read"
            message = _SECRET_URL_PARTS.sub("", " ".join(message.split())) or os.strerror(number)
            raise OSError(number, message, path) from None


def _split(path: str) -> tuple[str, str]:
    scheme, _, rest = path.partition("://")
    bucket, _, key = rest.partition("/")
    if not _BUCKET.fullmatch(bucket):  # not shown, since it may be key:secret@bucket
        raise UsageError(
            f"write {scheme}://BUCKET/PATH, with a bucket's plain name: no pattern, no credentials"
        )
    return bucket, key
