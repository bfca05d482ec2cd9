"""What a call must have in common with the earlier runs into its folder."""

import json
import os
import re
from fnmatch import fnmatchcase

from han_model.checkpoint import shipped_models
from han_model.errors import Setting, UsageError
from pipeline.planning.ledger import Labelling, Ledger
from pipeline.planning.listing import Listing, no_match
from pipeline.storage import is_local, store_for


def is_new_release(ledger: Ledger, labelling: Labelling, model: str) -> bool:
    """Whether all that differs is what a shipped model's name stands for."""
    same_name = ledger.model == model and model in shipped_models()
    return same_name and _differences(ledger.labelling, labelling) == ["model"]


def check_labelling(ledger: Ledger, labelling: Labelling) -> None:
    before = ledger.labelling
    if names := _differences(before, labelling):
        said = (f"{n} {json.dumps(before[n])}, not {json.dumps(labelling.get(n))}" for n in names)
        raise UsageError(
            f"the output folder holds labels made with {'; '.join(said)}: repeat those settings, "
            "or use these for new files with ",
            Setting("relabel", "none"),
            ", or for every file with ",
            Setting("relabel", "all"),
        )


def check_matches(listing: Listing, ledger: Ledger) -> None:
    """An input that gives no file is a mistake, unless it is an inbox that is empty tonight."""
    for wanted in listing.unmatched:
        if not (ledger.run_id and _is_inbox(wanted, ledger)):
            raise no_match(wanted)


def _is_inbox(wanted: str, ledger: Ledger) -> bool:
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


def _differences(before: Labelling, now: Labelling) -> list[str]:
    return [name for name, value in before.items() if value != now.get(name)]
