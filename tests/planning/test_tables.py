"""The planner's thrifty table operations against Arrow's own, over many small chunks."""

from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from hypothesis import given
from hypothesis import strategies as st

from pipeline.planning import tables

numbers = st.lists(st.integers(0, 30), max_size=60)


def table_of(values):
    whole = pa.table({"name": pa.array([b"%d" % value for value in values], pa.binary())})
    return pa.Table.from_batches(whole.to_batches(4), whole.schema)


@given(numbers, numbers)
def test_first_index(values, among):
    values, among = table_of(values)["name"], table_of(among)["name"]
    with mock.patch.object(tables, "CHUNK_ROWS", 3):
        found = tables.first_index(values, among)
    assert found.tolist() == pc.index_in(values, among).fill_null(-1).to_pylist()


@given(numbers)
def test_where(values):
    table, mask = table_of(values), np.array(values) > 3
    assert tables.where(table, mask) == table.filter(mask)


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500)), max_size=4))
def test_take(runs):
    table = table_of(range(1000))
    indices = np.array([row for start, n in runs for row in range(start, start + n)], int)
    assert tables.take(table, indices) == table.take(indices)
