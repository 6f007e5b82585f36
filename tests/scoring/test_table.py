import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mailguard.scoring.layer import Layer
from mailguard.scoring.table import WordTable, sum_blocks

KEYS = st.one_of(st.integers(1, 30), st.integers(1, 2**64 - 1))
BLOCKS = st.lists(st.dictionaries(KEYS, st.sampled_from([-1, 1, 2]), max_size=30), min_size=1, max_size=4)


def block(counts):
    return np.array(list(counts), np.uint64), np.array([[n] * 5 for n in counts.values()], np.int32).reshape(
        -1, 5
    )


@given(BLOCKS)
def test_layers_add_like_dictionaries(parts):
    expected = {key: sum(part.get(key, 0) for part in parts) for part in parts for key in part}
    layer = Layer(tables=tuple(WordTable.of(block(part)) for part in parts))
    asked = [*expected, 31, 2**63]
    assert layer.lookup(np.array(asked, np.uint64))[:, 4].tolist() == [expected.get(key, 0) for key in asked]
    known = sorted(key for key, count in expected.items() if count)
    assert sum_blocks(map(block, parts))[0].tolist() == known
    assert layer.size == len(known)


def test_rows_stay_put_as_the_table_grows():
    table, chance = WordTable.empty(), np.random.default_rng(1)
    batches = [chance.integers(1, 200_000, 5000).astype(np.uint64) << np.uint64(20) for _ in range(30)]
    rows = [table.intern(keys) for keys in batches]
    assert len(table) == len(np.unique(np.concatenate(batches)))
    for keys, first_rows in zip(batches, rows, strict=True):
        assert (table.find(keys) == first_rows).all()
        assert (table.keys[first_rows] == keys).all()
        assert not table.find(keys + np.uint64(1)).any()
