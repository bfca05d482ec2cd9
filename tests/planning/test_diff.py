import pyarrow as pa
import pytest

from han_model import UsageError
from pipeline.formats import ReadOptions
from pipeline.planning.diff import Settings, plan
from pipeline.planning.ledger import EMPTY_LEDGER
from pipeline.planning.listing import FILES_SCHEMA, Listing


def night(ledger, run_id, labelling=None, **versions):
    rows = [
        {"source": f"/{name}.jsonl".encode(), "size": 9, "version": version, "gzip_encoded": False}
        for name, version in versions.items()
    ]
    settings = Settings(run_id, ReadOptions(), pa.schema([]), labelling or {"model": "m"}, 2)
    return plan(Listing(pa.Table.from_pylist(rows, FILES_SCHEMA), []), ledger, settings)


def test_only_new_and_changed_files_are_read():
    first = night(EMPTY_LEDGER, "1", same="v", changed="v", gone="v").ledger
    ledger, pieces = night(first, "2", same="v", changed="w", new="v")
    assert pieces["source"].to_pylist() == [b"/changed.jsonl", b"/new.jsonl"]
    assert ledger.stale()["source"].to_pylist() == [b"/changed.jsonl"]
    assert b"/gone.jsonl" in ledger.rows["source"].to_pylist()


def test_other_settings_are_refused():
    with pytest.raises(UsageError, match='model "m", not "n"'):
        night(night(EMPTY_LEDGER, "1", a="v").ledger, "2", {"model": "n"}, a="v")
