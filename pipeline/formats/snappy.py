"""Snappy's raw format as a stream, which no library offers: they all make the whole at once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from han_model.runtime.compiling import compiled

_WINDOW = 2**16  # compressors work in blocks of this size, so nothing refers further back
_STEP = 2**20


def decompress(read: Callable[[int], bytes]) -> Iterator[bytes]:
    while read(1) >= b"\x80":  # the length, as a varint
        pass
    data, history = b"", b""
    while data := data + read(_STEP - len(data)):
        out = np.empty(_WINDOW + _STEP, np.uint8)
        out[: len(history)] = np.frombuffer(history, np.uint8)
        used, size = _decode(np.frombuffer(data, np.uint8), out, len(history))
        if not used:
            raise ValueError("not Snappy with a usual window")
        yield out[len(history) : size].tobytes()
        data, history = data[used:], out[:size][-_WINDOW:].tobytes()


@compiled
def _decode(data: np.ndarray, out: np.ndarray, size: int) -> tuple[int, int]:
    """Add the whole elements that fit to the `size` bytes in `out`. Returns (used, size)."""
    kind: Any
    rest: Any
    number: Any
    used = 0
    while used < len(data):
        kind, rest = np.int64(data[used] & 3), np.int64(data[used] >> 2)
        at = used + 1 + (max(rest - 59, 0) if kind == 0 else 1 << (kind - 1))
        if at > len(data):
            break
        number = 0
        for index in range(at - 1, used, -1):
            number = number << 8 | np.int64(data[index])
        if kind == 0:  # a literal
            length = (rest if rest < 60 else number) + 1
            if at + length > len(data) or size + length > len(out):
                break
            out[size : size + length] = data[at : at + length]
            at += length
        else:  # a copy, which may overlap itself
            length = (rest & 7) + 4 if kind == 1 else rest + 1
            back = number | (rest >> 3 << 8) if kind == 1 else number
            if not 0 < back <= size or size + length > len(out):
                break
            for index in range(size, size + length):
                out[np.uint64(index)] = out[np.uint64(index - back)]
        used, size = at, size + length
    return used, size
