import numpy as np
import pytest

from han_model.text.keys import find_all, key_table


@pytest.mark.parametrize("count", [0, 1, 3, 100, 8189])
@pytest.mark.parametrize("crowded", [False, True])
def test_a_table_agrees_with_a_dict(count, crowded):
    rng = np.random.default_rng(count)
    pool = rng.integers(-(2**63), 2**63, 2 * count + 1)
    if crowded:  # all in the last buckets, so that searches run round the table's end
        pool |= -1 << 58
    keys, values = rng.choice(pool, count), rng.integers(1, 2**20, count)
    first = dict(zip(keys[::-1].tolist(), values[::-1].tolist(), strict=True))
    found = find_all(key_table(keys, values), pool)
    assert found.tolist() == [first.get(key, 0) for key in pool.tolist()]
