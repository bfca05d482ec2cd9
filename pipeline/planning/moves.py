"""Which labelled content has passed to another file.

Content passes only from a file that has gone or no longer has it, and to one file at most. Small
files can be equal by chance, and a lost row is worse than a doubled one, so they need more proof.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pipeline.formats.options import ReadOptions, layout
from pipeline.planning.comparing import Comparison, plain_name
from pipeline.planning.entries import Content, Entry
from pipeline.storage import is_local

# From here on, content is taken to be equal for a reason: in bytes of text, and in Parquet's rows.
_TELLING_BYTES, _TELLING_ROWS = 1024, 10


class Moves(NamedTuple):
    sure: dict[bytes, Content]  # by the file that has it now
    doubtful: dict[bytes, bytes]  # a file that is labelled as new, and the one that it is like


def find_moves(
    files: Mapping[bytes, Entry],
    comparisons: Mapping[bytes, Comparison],
    contents: Mapping[bytes, Content],
    free: Iterable[bytes],
    options: ReadOptions,
) -> Moves:
    """`free` are the files that have gone or changed. The others keep their `contents`."""

    def own_length(source: bytes) -> int:
        own, found = contents.get(source), comparisons.get(source)
        return own.length if own and found and own.fingerprint in found.matches else -1

    # Each content stands under its fingerprint alone, and with each thing that would prove a move.
    offered: dict[tuple[str | None, object], list[Content]] = defaultdict(list)
    for content in (contents[one] for one in sorted(free, reverse=True) if own_length(one) < 0):
        if any(entry.rows or entry.rejects for entry in content.entries):
            for proof in (None, *_proofs(content.source, content.version)):
                offered[content.fingerprint, proof].append(content)
    moves, taken = Moves({}, {}), set[bytes]()

    def best_offer(file: Entry, proofs: Iterable[object]) -> tuple[Content, bool] | None:
        found = []
        for fingerprint, exact in comparisons[file.source].matches.items():
            for waiting in (offered.get((fingerprint, proof), []) for proof in proofs):
                while waiting and waiting[-1].source in taken:
                    waiting.pop()
                if waiting and (exact or waiting[-1].settled_records()):
                    found.append((waiting[-1], exact))
        longer = [offer for offer in found if offer[0].length > own_length(file.source)]
        return max(longer, key=lambda offer: offer[0].length, default=None)

    for proven in (True, False):
        for source in sorted(comparisons.keys() - moves.sure.keys()):
            file = files[source]
            if offer := best_offer(file, _proofs(source, file.version) if proven else [None]):
                if proven or _is_telling(*offer, options):
                    moves.sure[source] = offer[0]
                    taken.add(offer[0].source)
                else:
                    moves.doubtful[source] = offer[0].source
    return moves


def _proofs(source: bytes, version: str | None) -> list[object]:
    """The same name but for compression; or, on a disk, the time stamp that renaming keeps."""
    return [plain_name(source), *([version] if version and is_local(os.fsdecode(source)) else [])]


def _is_telling(content: Content, exact: bool, options: ReadOptions) -> bool:
    if not content.hashed:
        return content.entries[0].size >= _TELLING_BYTES
    how = layout(os.fsdecode(content.source), options)
    enough = _TELLING_ROWS if how and how.format == "parquet" else _TELLING_BYTES
    return (content.length if exact else content.last.settled) >= enough
