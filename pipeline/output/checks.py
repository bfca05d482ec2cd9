"""What a call must have in common with the earlier runs into its folder."""

import json
import os
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

import pyarrow as pa

from han_model.checkpoint import shipped_models
from han_model.errors import Setting, UsageError
from pipeline.output.folder import LABELS, Folder
from pipeline.output.inventory import load_ledger
from pipeline.output.schema import SCORE, kept_fields
from pipeline.planning.ledger import Ledger, State, options_of
from pipeline.planning.listing import Listing, no_match
from pipeline.planning.settings import Settings
from pipeline.planning.tables import is_in
from pipeline.storage import is_local, store_for

_FILES_LOOKED_UP = 1000  # a spread of the listing: one of them in the ledger is enough


class Checked(NamedTuple):
    kept: pa.Schema
    new_release: bool  # all that differs from the folder's settings is what a shipped model is


def check_call(
    folder: Folder, listing: Listing, settings: Settings, model: str, scored: bool, may_differ: bool
) -> Checked:
    """Refuses a wrong call. It only reads, so a refusal leaves the folder as it was."""
    ledger = load_ledger(folder, may_differ)
    for wanted in listing.unmatched:
        if not (ledger.run_id and _is_inbox(wanted, ledger)):
            raise no_match(wanted)

    before, now = ledger.labelling, settings.labelling
    known = {} if settings.overwrite else _kept_types(ledger, settings)
    # A call that has worked on one of these files is right, whatever has become of the file since.
    proven = (
        before == now and len(known) == len(settings.options.keep) and _knows_any(ledger, listing)
    )
    kept = (Listing() if proven else listing).check(settings.options, known=known)

    if may_differ and not settings.overwrite:
        _check_score_column(ledger, settings, scored)
    differing = [name for name in before | now if before and before.get(name) != now.get(name)]
    if may_differ or not differing or not folder.units(LABELS):
        return Checked(kept, new_release=False)
    if differing == ["model"] and ledger.model == model and model in shipped_models():
        return Checked(kept, new_release=True)
    said = (f"{n} {json.dumps(before.get(n))}, not {json.dumps(now.get(n))}" for n in differing)
    raise UsageError(
        f"{folder.path} holds labels made with {'; '.join(said)}: repeat those settings, or use "
        "these for new files with ",
        Setting("relabel", "none"),
        ", or for every file with ",
        Setting("relabel", "all"),
    )


def _check_score_column(ledger: Ledger, settings: Settings, scored: bool) -> None:
    """It is a score model's own, or else a kept field's, and one folder cannot have both."""
    names = _published_schema(ledger).names
    was_kept = SCORE in options_of(ledger.labelling).kept_types() and f"input_{SCORE}" not in names
    if SCORE in names and (
        was_kept if scored else not was_kept and SCORE in settings.options.kept_types()
    ):
        raise UsageError(
            f"the column {SCORE} would hold both a kept field and a model's scores: choose "
            "another output folder, or start afresh with ",
            Setting("overwrite", True),
        )


def _published_schema(ledger: Ledger) -> pa.Schema:
    """All the published files have the same."""
    published = (one.schema for one in ledger.outputs.values() if one.state is State.PUBLISHED)
    return next(published, pa.schema([]))


def _kept_types(ledger: Ledger, settings: Settings) -> dict[str, pa.DataType]:
    columns = kept_fields(schema := _published_schema(ledger))
    fields = settings.options.kept_types().keys() & columns.keys()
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
