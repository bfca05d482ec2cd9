"""Sorting the listed files into those that are done, new, or in need of a closer look."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.planning.comparing import Comparison, related_contents
from pipeline.planning.entries import (
    FILES_SCHEMA,
    Content,
    Entry,
    contents_of,
    from_table,
    to_table,
    with_defaults,
)
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import Listing
from pipeline.planning.moves import Moves, find_moves
from pipeline.planning.settings import Settings
from pipeline.planning.tables import first_index, is_in, take, where
from pipeline.planning.units import text_bytes

Comparisons = Mapping[bytes, Comparison]


class Changes:
    """Only the files that need a closer look become Python objects: the others may be millions."""

    def __init__(self, listing: Listing, ledger: Ledger, settings: Settings) -> None:
        entries, listed = ledger.entries, listing.files
        self._entries, self._options = entries, settings.options
        self._redone = {unit for unit, output in ledger.outputs.items() if settings.redoes(output)}
        listed_at = first_index(entries["source"], listed["source"])
        self.unlisted = listed_at < 0  # of the ledger's entries
        entries_each = np.bincount(listed_at[~self.unlisted], minlength=len(listed))
        self.new = where(listed, entries_each == 0)

        # The usual file is done, in one entry, of the version that is listed.
        versions = listed["version"].take(pa.array(listed_at, mask=self.unlisted))
        usual = pc.equal(versions, entries["version"]).fill_null(False).to_numpy().astype(bool)
        usual &= np.append(entries_each, 0)[listed_at] == 1
        usual &= (entries["parts"].to_numpy() == 1) & (entries["offset"].to_numpy() == 0)
        usual &= pc.is_valid(entries["digest"]).to_numpy() & ~is_in(entries["unit"], self._redone)
        unusual = ~(usual | self.unlisted)
        contents = contents_of(where(entries, unusual))
        files = from_table(take(listed, np.unique(listed_at[unusual])))
        self.files = {
            one.source: one for one in files if not self._is_done(one, contents[one.source])
        }
        self.contents = {source: contents[source] for source in self.files}
        self.changed = {s for s, file in self.files.items() if contents[s].version != file.version}

    def __bool__(self) -> bool:
        return bool(len(self.new) or self.files)

    def work(self) -> float:
        """In bytes of text, at most: a file that has changed may only have moved or grown."""
        tables = with_defaults(self.new), to_table(self.files.values())
        return sum(text_bytes(files, self._options) for files in tables)

    def needs_redoing(self, content: Content) -> bool:
        return any(entry.unit in self._redone for entry in content.entries)

    def suspects(self) -> tuple[pa.Table, pa.Table]:
        """The files to compare before planning, and the entries to compare them with."""
        unhashed = {s for s, one in self.contents.items() if not one.hashed and one.is_whole()}
        known = self.changed | unhashed
        files = to_table(map(self.files.__getitem__, sorted(known))).select(FILES_SCHEMA.names)
        if self.changed or self.unlisted.any():  # else there is no content that could have moved
            files = pa.concat_tables([files, self.new])
        return files, where(self._entries, self.unlisted | is_in(self._entries["source"], known))

    def moves(self, comparisons: Comparisons, gone: frozenset[bytes] | None = None) -> Moves:
        """Without `gone`, the moves there would be if every file that is not listed had gone."""
        new = from_table(where(self.new, is_in(self.new["source"], comparisons)))
        files = self.files | {file.source: file for file in new}
        heads = {source: found.heads for source, found in comparisons.items()}
        unlisted = where(self._entries, self.unlisted)
        others = related_contents(unlisted, map(files.__getitem__, heads), heads)
        free = self.changed | (others.keys() if gone is None else others.keys() & gone)
        return find_moves(files, comparisons, self.contents | others, free, self._options)

    def _is_done(self, file: Entry, content: Content) -> bool:
        known = content.version == file.version and content.hashed and content.is_whole()
        return known and not self.needs_redoing(content)
