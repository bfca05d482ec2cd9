from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from pipeline.planning.entries import Entry, pieces_of, to_table
from pipeline.planning.settings import Settings
from pipeline.planning.units import LARGEST_UNIT, plan_units, units_of

MB = 1 << 20
files = st.lists(
    st.tuples(
        st.sampled_from([".jsonl", ".jsonl.gz", ".csv", ".parquet", ".txt"]),
        st.one_of(st.integers(0, MB), st.integers(0, 3000 * MB)),
    ),
    max_size=30,
)


def units(files, workers, gzip_encoded=False, **settings):
    listed = (
        Entry(f"/{n}{ending}".encode(), size, "v", gzip_encoded)
        for n, (ending, size) in enumerate(files)
    )
    return list(
        units_of(
            plan_units(to_table(listed), to_table([]), Settings("r", workers=workers, **settings))
        )
    )


@given(files, st.integers(1, 40))
def test_every_part_of_every_file_is_in_one_unit(files, workers):
    planned = [lap for unit in units(files, workers) for lap in (unit, *unit.then)]
    pieces = [piece for unit in planned for piece in pieces_of(unit.entries)]
    parts = {piece.source: piece.parts for piece in pieces}
    assert len(parts) == len(files)
    assert Counter((piece.source, piece.part) for piece in pieces) == Counter(
        (source, part) for source, count in parts.items() for part in range(count)
    )
    assert len({unit.key for unit in planned}) == len(planned)
    for piece in pieces:
        if piece.source.endswith(".txt"):
            assert piece.parts == 1
        else:
            assert piece.size / piece.parts <= LARGEST_UNIT
        assert piece.source.endswith((".jsonl", ".parquet")) or piece.stripes <= workers


def test_a_stripe_s_laps_come_in_order_with_its_first():
    for stripe, unit in enumerate(units([(".csv", 2000 * MB)], 3)):
        pieces = [piece for lap in (unit, *unit.then) for piece in pieces_of(lap.entries)]
        assert [(one.stripe, one.part % 3) for one in pieces] == [(stripe, n) for n in range(3)]


def test_many_large_compressed_files_are_each_read_by_one_worker():
    assert len(units([(".jsonl.gz", 500 * MB)] * 100, 16)) == 100


def test_workers_get_equal_shares_and_a_small_job_stays_whole():
    assert len(units([(".jsonl", 100 * MB)], 3)) == 6
    assert [len(unit.entries) for unit in units([(".txt", MB // 10)] * 120, 4)] == [30] * 4
    assert len(units([(".txt", 1000)] * 100, 16)) == 1


def test_a_cluster_passes_over_a_compressed_file_only_a_few_times():
    large = [(".jsonl.gz", 10_000 * MB)]
    assert (len(units(large, 128, one_machine=False)), len(units(large, 128))) == (8, 128)


def test_the_heaviest_unit_comes_first():
    assert (
        units([(".txt", 5 * MB), (".txt", 900 * MB)], 2)[0].entries["source"][0].as_py()
        == b"/1.txt"
    )


def test_a_gzip_encoded_object_has_no_ranges():
    assert len(units([(".jsonl", 900 * MB)], 4, gzip_encoded=True)) == 1
