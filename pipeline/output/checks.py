"""What a call must have in common with the earlier runs into its folder."""

import json
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import pyarrow as pa

from han_model.checkpoint import shipped_models
from han_model.errors import Setting, UsageError
from pipeline.formats import ReadOptions
from pipeline.output.folder import LABELS, Folder
from pipeline.output.inventory import Stored, check_described, read_ledger
from pipeline.output.schema import SCORE, columns_of
from pipeline.planning.ledger import LIMIT, Ledger, by_name, options_of
from pipeline.planning.listing import Listing, no_match
from pipeline.planning.settings import Settings
from pipeline.planning.tables import is_in
from pipeline.storage import is_local, store_for

_FILES_LOOKED_UP = 1000  # a spread of the listing: one of them in the ledger is enough


class Checked(NamedTuple):
    kept: pa.Schema
    new_releases: list[str]  # shipped models, if what they are is all that has changed
    stored: Stored


def check_call(
    folder: Folder,
    listing: Listing,
    settings: Settings,
    paths: Mapping[str, str],
    scored: bool,
    may_differ: bool,
) -> Checked:
    """Refuses a wrong call. It only reads, so a refusal leaves the folder as it was.

    `paths` are the models', by name, and `scored` is whether a model makes the column `score`.
    """
    stored = read_ledger(folder)
    ledger, options = stored.ledger, settings.options
    if settings.limit:
        check_free_for_trial(folder, ledger)
    if not may_differ:
        check_described(folder, ledger)
    for wanted in listing.unmatched:
        if settings.limit or not (ledger.run_id and _is_inbox(wanted, ledger)):
            raise no_match(wanted)

    before, now = {} if LIMIT in ledger.labelling else ledger.labelling, settings.labelling
    known = {} if settings.overwrite else _kept_types(ledger, options)
    # A call that has worked on one of these files is right, whatever has become of the file since.
    proven = before == now and known.keys() >= options.kept_types().keys()
    proven = proven and _knows_any(ledger, listing)
    kept = (Listing() if proven else listing).check(options, known=known)

    if may_differ and not settings.overwrite:
        _check_score_column(ledger, SCORE in kept.names, scored)
    differing = [name for name in before | now if before and before.get(name) != now.get(name)]
    if may_differ or not differing or not folder.units(LABELS):
        return Checked(kept, [], stored)
    if differing == ["model"] and by_name(ledger.model) == paths:
        old, new = by_name(before["model"]), by_name(now["model"])
        changed = [path for name, path in paths.items() if old[name] != new[name]]
        if set(changed) <= set(shipped_models()):
            return Checked(kept, changed, stored)
    said = (f"{n} {json.dumps(before.get(n))}, not {json.dumps(now.get(n))}" for n in differing)
    raise UsageError(
        f"{folder.path} holds labels made with {'; '.join(said)}: repeat those settings, or use "
        "these for new files with ",
        Setting("relabel", "none"),
        ", or for every file with ",
        Setting("relabel", "all"),
    )


def check_free_for_trial(folder: Folder, ledger: Ledger) -> None:
    """A trial's rows would double those of a full run, finished or not."""
    trials = {unit for unit, output in ledger.outputs.items() if output.is_trial}
    has_work = len(ledger.entries) or len(ledger.pending) or len(ledger.planned)
    if has_work or folder.units(LABELS).keys() - trials:
        raise UsageError(
            f"{folder.path} holds a full run's work, which a trial would double: drop ",
            Setting("limit"),
            ", or choose another output folder",
        )


def _check_score_column(ledger: Ledger, keeps_score: bool, scored: bool) -> None:
    """It is a score model's own, or else a kept field's, and one folder cannot have both."""
    schema, options = ledger.published_schema(), options_of(ledger.labelling)
    was_kept = columns_of(schema).kept.get(SCORE) == SCORE
    was_kept &= options.keep_all or SCORE in options.kept_types()
    if SCORE in schema.names and (was_kept if scored else keeps_score and not was_kept):
        raise UsageError(
            f"the column {SCORE} would hold both a kept field and a model's scores: choose "
            "another output folder, or start afresh with ",
            Setting("overwrite", True),
        )


def _kept_types(ledger: Ledger, options: ReadOptions) -> dict[str, pa.DataType]:
    columns = columns_of(schema := ledger.published_schema()).kept
    wanted = options.kept_types().keys()
    fields = (one for one in columns if options.keep_all or one in wanted)
    return {field: schema.field(columns[field]).type for field in fields}


def _knows_any(ledger: Ledger, listing: Listing) -> bool:
    sources = listing.files["source"][:: len(listing.files) // _FILES_LOOKED_UP + 1].to_pylist()
    sources += map(os.fsencode, listing.unreadable)
    return any(is_in(table["source"], sources).any() for table in (ledger.entries, ledger.planned))


def _is_inbox(wanted: str, ledger: Ledger) -> bool:
    """Whether an input that gives no file is only empty tonight, and not a mistake."""
    wanted = os.path.expanduser(wanted)
    if is_local(wanted) and os.path.isdir(wanted):
        return True
    fixed = re.split(r"[*?[]", wanted)[0]
    if is_local(wanted) and not os.path.isdir(os.path.dirname(fixed) or os.curdir):
        return False  # a disk that is not mounted, say
    # A bucket has no empty folders, so there only the files that were once in one can tell.
    pattern = store_for(wanted).canonical(wanted).replace("**/", "*")
    patterns = [pattern, *([] if is_local(wanted) and fixed == wanted else [f"{pattern}/*"])]
    known = (one for table in (ledger.entries, ledger.planned) for one in table["source"])
    return any(fnmatchcase(os.fsdecode(one.as_py()), p) for one in known for p in patterns)
