"""A trial labels the first few records. No entry describes its rows, so they stand for no file.

The next run into the folder, trial or not, starts as if they were not there, and its commit takes
them out.
"""

import os
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import Records
from pipeline.formats.values import printable
from pipeline.planning.entries import with_defaults
from pipeline.planning.listing import Listing
from pipeline.planning.settings import Settings
from pipeline.planning.units import Unit


def trial_unit(listing: Listing, settings: Settings) -> Unit:
    files = with_defaults(listing.files)
    return Unit.of(f"{settings.run_id}-00000", files, settings.limit or 1, settings.limit)


def first_records(
    batches: Iterable[Records], limit: int, sources: list[bytes]
) -> Iterator[Records]:
    """Documents and rejects both count, so a wrong call ends too. `progress` is in records."""
    names = pa.array([printable(os.fsdecode(source)) for source in sources], pa.string())
    for records in batches:
        count = len(records.documents) + len(records.rejects)
        if count > limit:
            records, count = _first(records, limit, names), limit
        yield records._replace(progress=count)
        if not (limit := limit - count):
            return


def _first(records: Records, count: int, sources: pa.Array) -> Records:
    documents, rejects = records.documents, records.rejects
    files = pc.index_in(pa.concat_arrays([documents["source"], rejects["source"]]), sources)
    positions = pa.concat_arrays([records.positions, rejects["position"]])
    is_first = np.zeros(len(files), bool)
    is_first[np.lexsort((positions.to_numpy(), files.to_numpy()))[:count]] = True
    stays = is_first[: len(documents)]
    return records._replace(
        documents=documents.filter(stays),
        kept={name: column.filter(stays) for name, column in records.kept.items()},
        rejects=rejects.filter(is_first[len(documents) :]),
        positions=records.positions.filter(stays),
    )
