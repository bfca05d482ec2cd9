"""Knowing a compressed file by its first bytes, and decompressing as much of it as is sound."""

import bz2
import contextlib
import functools
import itertools
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
from isal import igzip_lib

from han_model.errors import Setting, UsageError
from han_model.runtime.threads import usable_cores

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ERRORS = (igzip_lib.IsalError, zstd.ZstdError, lzma.LZMAError)

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<bzip2>BZh[1-9]1AY&SY)|(?P<xz>\xfd7zXZ\0)"
)
# A decompressor copies the input left over after each member, so it is fed less than a block.
_FEED_BYTES = 2**17
# ISA-L misreads a gzip header with several optional parts unless it comes in one piece.
_MEMBER_HEADER_BYTES = 1024
_USUAL_WINDOW_BITS, _LONGEST_WINDOW_BITS = 27, 31  # zstd's
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=2**28),
}


def compression_of(start: bytes) -> str | None:
    return found.lastgroup if (found := _MAGIC.match(start)) else None


def decompress(
    chunks: Iterator[bytes], compression: str, block: int, readers: int
) -> Iterator[bytes]:
    """The content, at most a `block` at a time, for one of the file's `readers`."""
    if compression != "zstd":
        yield from _members(chunks, compression, _DECOMPRESSORS[compression], block)
        return
    # Between them, the readers on this machine may fill half of its memory with their windows.
    share = _memory() // 2 // (min(readers, usable_cores()) if readers > 1 else 1)
    bits = min(max(share.bit_length() - 1, _USUAL_WINDOW_BITS), _LONGEST_WINDOW_BITS)
    limits: Any = {zstd.DecompressionParameter.window_log_max: bits}
    try:
        yield from _members(chunks, "zstd", lambda: zstd.ZstdDecompressor(options=limits), block)
    except zstd.ZstdError as error:
        if "memory" not in str(error):
            raise
        raise UsageError(
            "the file has a long zstd window, for which each worker needs up to 2 GiB, in half of "
            "the machine's memory: pass fewer ",
            Setting("workers"),
            ", or compress it again with a usual window",
        ) from None


def _members(
    chunks: Iterator[bytes], compression: str, decompressor: Callable[[], Any], block: int
) -> Iterator[bytes]:
    # The libraries' file objects drop the good data in the read that meets a cut.
    feeds = (
        chunk[start : start + _FEED_BYTES]
        for chunk in chunks
        for start in range(0, len(chunk), _FEED_BYTES)
    )
    member, data = None, b""
    for feed in itertools.chain(feeds, [b""]):
        data += feed
        while data:
            if member is None or member.eof:
                data = data.lstrip(b"\0")  # tapes and xz pad between members
                if not data or (feed and len(data) < _MEMBER_HEADER_BYTES):
                    break
                member = decompressor()
            yield (text := member.decompress(data, block))
            while not member.eof and (len(text) == block or not member.needs_input):
                yield (text := member.decompress(b"", block))
            data = member.unused_data if member.eof else b""
    if member is None or not member.eof:
        raise EOFError(f"the {compression} data is truncated")


@functools.cache
def _memory() -> int:
    """The machine's, or its container's."""
    size: int = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size
