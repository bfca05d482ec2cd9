"""`plan` and `accept` by themselves, on ledgers made by hand."""

from dataclasses import replace

import pytest

from pipeline.planning.comparing import Comparison
from pipeline.planning.diff import plan
from pipeline.planning.entries import FILES_SCHEMA, Content, Entry, from_table, to_table
from pipeline.planning.ledger import Ledger, Output, State
from pipeline.planning.listing import Listing
from pipeline.planning.replacing import accept
from pipeline.planning.settings import Settings

SETTINGS = Settings("tonight", labelling={"model": "m"})


def done(name, length=5000, **more):
    found = {"stop": length, "settled": length, "digest": length, "head": 1, "rows": 10}
    return Entry(name, length, "old", unit="unit", rule="range", **found | more)


def ledger_of(*entries):
    outputs = {"unit": Output(State.PUBLISHED, SETTINGS.labelling)}
    return Ledger("earlier", outputs=outputs, entries=to_table(entries))


def listing_of(versions, gone=()):
    files = to_table(Entry(name, 9000, version) for name, version in versions.items())
    return Listing(files.select(FILES_SCHEMA.names), gone=frozenset(gone))


def begins_with(entry, exactly=True):
    return Comparison([entry.head], {Content([entry]).fingerprint: exactly})


def reads(planned):
    return sorted((one.source, one.offset) for one in from_table(planned.ledger.planned))


def test_only_new_and_changed_files_are_read_and_no_entry_leaves():
    before = ledger_of(*map(done, [b"/same.jsonl", b"/changed.jsonl", b"/gone.jsonl"]))
    listing = listing_of({b"/same.jsonl": "old", b"/changed.jsonl": "new", b"/new.jsonl": "new"})
    planned = plan(listing, before, SETTINGS, {})
    assert reads(planned) == [(b"/changed.jsonl", 0), (b"/new.jsonl", 0)]
    assert sorted(from_table(planned.ledger.entries)) == sorted(from_table(before.entries))


@pytest.mark.parametrize("exactly, expected", [(True, []), (False, [(b"/a.jsonl", 4900)])])
def test_a_file_goes_on_from_its_last_whole_record(exactly, expected):
    entry = done(b"/a.jsonl", settled=4900, open_rows=1)
    found = {b"/a.jsonl": begins_with(entry, exactly)}
    assert (
        reads(plan(listing_of({b"/a.jsonl": "new"}), ledger_of(entry), SETTINGS, found)) == expected
    )


@pytest.mark.parametrize(
    "length, name, version, gone, moved",
    [
        (5000, b"/b.jsonl", "new", [b"/a.jsonl"], True),
        (5000, b"/b.jsonl", "new", [], False),  # it is only not listed
        (50, b"/b.jsonl", "new", [b"/a.jsonl"], False),
        (50, b"/b.jsonl", "old", [b"/a.jsonl"], True),
        (50, b"/a.jsonl.gz", "new", [b"/a.jsonl"], True),
    ],
)
def test_what_proves_a_move(length, name, version, gone, moved):
    entry = done(b"/a.jsonl", length)
    planned = plan(
        listing_of({name: version}, gone), ledger_of(entry), SETTINGS, {name: begins_with(entry)}
    )
    assert reads(planned) == ([] if moved else [(name, 0)])
    assert bool(planned.doubts) == (length == 50 and not moved)


def test_content_passes_to_one_file_only_and_not_from_a_file_that_still_has_it():
    entry, copies = done(b"/a.jsonl"), {b"/b.jsonl": "new", b"/c.jsonl": "new"}
    found = dict.fromkeys([*copies, b"/a.jsonl"], begins_with(entry))
    touched = plan(listing_of(copies | {b"/a.jsonl": "new"}), ledger_of(entry), SETTINGS, found)
    assert reads(touched) == [(b"/b.jsonl", 0), (b"/c.jsonl", 0)]
    del found[b"/a.jsonl"]
    gone = plan(listing_of(copies, [b"/a.jsonl"]), ledger_of(entry), SETTINGS, found)
    assert reads(gone) == [(b"/c.jsonl", 0)]


@pytest.mark.parametrize("rule, parts_read", [("range", 1), ("another release's", None)])
def test_a_split_file_is_finished_only_under_the_rule_that_began_it(rule, parts_read):
    half = done(b"/a.jsonl", parts=2)._replace(rule=rule)
    planned = plan(listing_of({b"/a.jsonl": "old"}), ledger_of(half), SETTINGS, {})
    assert [one[5:7] for one in from_table(planned.ledger.planned)] == [
        (1, 2) if parts_read else (0, 1)
    ]


@pytest.mark.parametrize(
    "found, replaces",
    [
        ({}, True),
        ({"parts": 2}, False),
        ({"rows": 0}, False),
        ({"rows": 99, "damage": "cut short"}, False),
        ({"changed": True}, False),
    ],
)
def test_rows_leave_only_for_a_complete_replacement(found, replaces):
    old, new = done(b"/a.jsonl"), done(b"/a.jsonl", 70, scan="tonight", **found)
    ledger, _ = accept(replace(ledger_of(old), pending=to_table([new])))
    assert from_table(ledger.entries) == [new if replaces else old]
    assert len(ledger.pending) == ("parts" in found)
