"""A JSON array, or indented objects, as JSON Lines in which every byte keeps its place."""

import re
from collections.abc import Iterator

import numpy as np

# Each is one unless what follows shows it to be only a bad first line.
_ARRAY = re.compile(rb"(?=\[)(?![^\r\n]*[^,\[\s][ \t]*[\r\n]\s*\{)\[\s*[{\]]")
_OPEN_OBJECT = re.compile(rb'[{\[,][ \t\r]*\n\s*(?:"|[ \t]\{)')
_WHOLE_LINE = re.compile(rb'\n\{".*\}\r?\n')
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_WITHIN = bytes.maketrans(b"\r\n", b"  ")
_BETWEEN = np.frombuffer(bytes.maketrans(b"[], \t", b"\n" * 5), np.uint8)


def is_not_lines(head: bytes) -> bool:
    if not (head := head.lstrip()).startswith(b"{"):
        return bool(_ARRAY.match(head))
    last = len(head[: max(head.find(b"\n"), 1)].rstrip()) - 1  # of the first line
    return bool(_OPEN_OBJECT.match(head, last) and not _WHOLE_LINE.search(head))


def as_lines(chunks: Iterator[bytes], in_array: bool) -> Iterator[bytes]:
    """Line ends within a record become spaces, and all that parts two records becomes line ends."""
    depth, in_string, escaping = 0, 0, False
    for chunk in filter(None, chunks):
        # With the escapes blanked out, every quote begins or ends a string.
        plain = b"_" + chunk[1:] if escaping else chunk
        plain = plain.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        view, escaping = np.frombuffer(plain, np.uint8), plain.endswith(b"\\")
        quotes = np.flatnonzero(view == ord('"'))
        folded = view | 0x20  # `[` differs from `{` in that bit, and `]` from `}`
        brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        brackets = brackets[(in_string + np.searchsorted(quotes, brackets)) % 2 == 0]
        steps = _STEPS[view[brackets]]
        depths = np.append(depth, depth + np.cumsum(steps))  # of the stretches that they bound
        edges = np.concatenate([[0], brackets + (steps < 0), [len(view)]])
        between = np.repeat(depths <= in_array, np.diff(edges))
        lines = np.frombuffer(chunk.translate(_WITHIN), np.uint8).copy()
        lines[between] = _BETWEEN[lines[between]]
        depth, in_string = int(depths[-1]), (in_string + len(quotes)) % 2
        yield lines.tobytes()
    if depth or in_string:
        raise EOFError("the JSON is truncated, or its quotes or brackets do not pair up")
