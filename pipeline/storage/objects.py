"""What object stores have in common: folders and patterns over flat keys, and files as objects."""

import abc
import contextlib
import errno
import functools
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

from han_model.errors import UsageError
from pipeline.storage.patterns import MATCHED, enter, parse
from pipeline.storage.ranges import decoded, ranged_file
from pipeline.storage.store import File, NewFile, Present, StoreOutage, StoreRefusal

# A larger file waits for its upload on the worker's disk.
_SPOOLED_BYTES = 32 << 20
_BUCKET = re.compile(r"[A-Za-z0-9][-\w.]*", re.ASCII)
# A URL's query or user can hold a signature, an upload token or a password.
_SECRET_URL_PARTS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s:]+")
# As long as Google's client waits by itself, so that both stores ride out the same outage.
RETRY_SECONDS = 120.0
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 10.0
# As statuses, for failures that have none of their own.
NO_CREDENTIALS, NO_CONNECTION = 401, 503
# Each worker thread has up to ten requests under way. A pool opens only the connections it needs.
CONNECTIONS = 1024

_Answer = TypeVar("_Answer")
Page = tuple[list[tuple[str, Present]], str | None]


class Bucket(NamedTuple):
    """A bucket, and how a request to it is made."""

    name: str
    signed: bool
    paid: bool  # the requester pays


class ObjectStore(abc.ABC):
    """A `Store`, given six requests. Each may raise its client's errors, and be repeated."""

    def __init__(self, paid: frozenset[str]) -> None:
        self._paid = paid
        self._public: set[str] = set()  # the buckets that refused a signed read, but not a bare one
        self._allowed: set[tuple[Bucket, str]] = set()  # the requests that each bucket has answered

    @abc.abstractmethod
    def _head(self, bucket: Bucket, key: str) -> Present: ...

    @abc.abstractmethod
    def _list(self, bucket: Bucket, prefix: str, token: str | None) -> Page:
        """A page of the keys that start so, and the token of the next page."""

    @abc.abstractmethod
    def _get(self, bucket: Bucket, key: str, version: str, start: int, stop: int) -> bytes:
        """A range of the stored bytes. Fails with status 412 if the version has changed."""

    @abc.abstractmethod
    def _put(self, bucket: Bucket, key: str, content: BinaryIO, size: int) -> None: ...

    @abc.abstractmethod
    def _copy(self, bucket: Bucket, key: str, target_bucket: Bucket, target_key: str) -> None: ...

    @abc.abstractmethod
    def _delete(self, bucket: Bucket, key: str) -> None: ...

    @abc.abstractmethod
    def _failure(self, error: Exception) -> tuple[int, str] | None:
        """The HTTP status and the message of an error of the client's. None for any other."""

    def canonical(self, path: str) -> str:
        _split(path)
        return path.rstrip("/")

    def find(self, wanted: str) -> Iterator[File]:
        path, is_folder = self.canonical(wanted), False
        # The folder goes first, since some tools mark one with an empty object of its name.
        for name, state in self._under(f"{path}/"):
            is_folder = True
            if functools.reduce(enter, name.split("/"), MATCHED):
                yield File(f"{path}/{name}", state)
        if is_folder or not _split(path)[1]:
            return
        with contextlib.suppress(FileNotFoundError):
            yield File(path, self.stat(path))
            return
        if wildcard := re.search(r"[*?[]", wanted):
            prefix = wanted[: wildcard.start()]
            root = prefix.rindex("/") + 1
            patterns = parse(wanted[root:])
            for name, state in self._under(prefix):
                if () in functools.reduce(enter, (prefix[root:] + name).split("/"), patterns):
                    yield File(prefix + name, state)

    def sizes(self, folder: str) -> dict[str, int]:
        return {name: state.size for name, state in self._under(f"{self.canonical(folder)}/")}

    def stat(self, path: str) -> Present:
        return self._ask_to_read(self._head, path)

    def open(self, path: str) -> BinaryIO:
        size, version, gzip_encoded = self.stat(path)
        file = ranged_file(functools.partial(self._ask_to_read, self._read, path, version), size)
        file = decoded(file, path) if gzip_encoded else file
        vars(file)["version"] = version  # every range is of this one
        return file

    def version(self, file: BinaryIO) -> str:
        return str(vars(file)["version"])

    def create(self, path: str) -> NewFile:
        # Sent only when whole, so that a failed upload can be repeated.
        file = cast(BinaryIO, tempfile.SpooledTemporaryFile(_SPOOLED_BYTES))  # noqa: SIM115
        return NewFile(file, lambda: self._ask(self._send, path, file, file.tell()))

    def move(self, source: str, target: str) -> None:
        self._ask(self._copy, source, *self._locate(target))
        self.delete(source)

    def delete(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._ask(self._delete, path)

    def lock(self, path: str) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def _read(self, bucket: Bucket, key: str, version: str, start: int, stop: int) -> bytes:
        if len(data := self._get(bucket, key, version, start, stop)) != stop - start:
            raise ConnectionError(f"asked for {stop - start} bytes and got {len(data)}")
        return data

    def _send(self, bucket: Bucket, key: str, content: BinaryIO, size: int) -> None:
        content.seek(0)
        self._put(bucket, key, content, size)

    def _under(self, prefix: str) -> Iterator[tuple[str, Present]]:
        """The objects whose paths start so, each with the rest of its path."""
        known, token = len(_split(prefix)[1]), None
        while True:
            page, token = self._ask_to_read(self._list, prefix, token)
            # A final slash is a console's mark of an empty folder.
            yield from ((key[known:], state) for key, state in page if not key.endswith("/"))
            if not token:
                return

    def _locate(self, path: str, signed: bool = True) -> tuple[Bucket, str]:
        name, key = _split(path)
        return Bucket(name, signed, name in self._paid), key

    def _ask_to_read(self, request: Callable[..., _Answer], path: str, *arguments: Any) -> _Answer:
        """A public bucket needs no credentials, and may refuse those that there are."""
        if (name := _split(path)[0]) in self._public:
            return self._ask(request, path, *arguments, signed=False)
        try:
            return self._ask(request, path, *arguments)
        except StoreRefusal as refusal:
            try:
                answer = self._ask(request, path, *arguments, signed=False)
            except OSError:  # even "not found", which is what some servers tell a stranger
                raise refusal from None
        self._public.add(name)
        return answer

    def _ask(
        self, request: Callable[..., _Answer], path: str, *arguments: Any, signed: bool = True
    ) -> _Answer:
        """Make a request until it is answered, or until the fault has lasted too long."""
        bucket, key = self._locate(path, signed)
        kind, deadline, wait = (
            (bucket, request.__name__),
            time.monotonic() + RETRY_SECONDS,
            _FIRST_WAIT,
        )
        while True:
            try:
                answer = request(bucket, key, *arguments)
            except Exception as error:
                lost = (NO_CONNECTION, str(error)) if isinstance(error, ConnectionError) else None
                if not (failure := self._failure(error) or lost):
                    raise
                status = failure[0]
                # A right that was there a moment ago may come back. One that never was will not.
                passing = status in (401, 403) and kind in self._allowed
                if (
                    not (passing or status in (408, 429) or status >= 500)
                    or time.monotonic() > deadline
                ):
                    raise _os_error(*failure, path) from None
                time.sleep(random.uniform(wait / 2, wait))
                wait = min(2 * wait, _LONGEST_WAIT)
            else:
                self._allowed.add(kind)
                return answer


def _os_error(status: int, message: str, path: str) -> OSError:
    message = _SECRET_URL_PARTS.sub("", " ".join(message.split())) or f"status {status}"
    if status == 404:
        return FileNotFoundError(errno.ENOENT, message, path)
    if status == 412:
        return OSError(errno.EIO, "the file changed while it was being read", path)
    if status in (401, 403):
        return StoreRefusal(errno.EACCES, message, path)
    # A conflict is with the object's own state: it has been archived, say.
    return (OSError if status == 409 else StoreOutage)(errno.EIO, message, path)


def _split(path: str) -> tuple[str, str]:
    scheme, _, rest = path.partition("://")
    bucket, _, key = rest.partition("/")
    if not _BUCKET.fullmatch(bucket):  # not shown, since it may be key:secret@bucket
        raise UsageError(
            f"write {scheme}://BUCKET/PATH, with a bucket's plain name: no pattern, no credentials"
        )
    return bucket, key
