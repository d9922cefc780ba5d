"""Sorted keys and tables, against dictionaries and lists."""

import pickle

import numpy as np
import pytest

from teachtext.base import tables
from teachtext.base.errors import StorageError
from teachtext.base.files import text_key
from teachtext.base.keys import KeyIndex, binary_keys
from teachtext.datasets.dataset import Caption, CaptionTable
from teachtext.pipeline.shards import Shard

ROWS = [Caption(f"caf\udce9 {at // 3}\0", f"{'é' * at} {at}", at / 2 if at % 2 else None, None) for at in range(20)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(tables, "ROWS_PER_BATCH", 7)


@pytest.mark.parametrize("count", [0, 1, 10, 300])
def test_an_index_finds_what_a_dictionary_does_even_among_keys_that_are_alike(count):
    chance = np.random.default_rng(count)
    alike = [f"{first:02x}{0:014x}{second:02x}{0:014x}" for first in range(8) for second in range(8)]
    pool = alike + [text_key(str(number)) for number in range(64)]
    keys = chance.choice(pool, count).tolist()
    index = KeyIndex(binary_keys(keys))
    firsts = [int(index.firsts[slot]) if slot >= 0 else None for slot in index.find(binary_keys([*pool, ""]))]
    assert firsts == [keys.index(key) if key in keys else None for key in [*pool, ""]]
    assert sorted(index.keys(np.ones(len(index), bool))) == sorted(set(keys))


@pytest.mark.parametrize("count", [1, 2, 7, 999_999_937])
def test_a_shard_owns_the_keys_of_the_texts_that_it_owns(count):
    texts = list(map(str, range(200)))
    shard = Shard(int(text_key("0"), 16) % count, count)
    assert shard.owns_keys(binary_keys(map(text_key, texts))).tolist() == list(map(shard.owns, texts))


def test_a_table_has_the_same_rows_and_address_however_it_is_held(tmp_path):
    CaptionTable.packed(ROWS).save(tmp_path / "\udcff")
    stored = CaptionTable.open(tmp_path / "\udcff", "")
    joined = CaptionTable.joined([CaptionTable.of(ROWS[:3]), CaptionTable.of([]), CaptionTable.packed(ROWS[3:])])
    for table in (stored, joined, pickle.loads(pickle.dumps(stored))):
        assert list(table.take(np.array([0, 6, 7, 19]))) == [ROWS[at] for at in (0, 6, 7, 19)]
        assert (table, table[-1], table.address) == (ROWS, ROWS[-1], CaptionTable.of(ROWS).address)


def test_tables_that_differ_in_any_value_have_different_addresses():
    variants = [["a", "b"], ["ab", ""], ["", "ab"], ["a", "b", 0.0], ["a", "b", None, 0.0]]
    variants = [[Caption(*values)] for values in variants] + [[], [Caption("a", "b")] * 2]
    assert len({CaptionTable.of(rows).address for rows in variants}) == len(variants)


def test_damage_to_a_stored_table_is_never_read_as_values(tmp_path):
    path = tmp_path / "table"
    CaptionTable.of(ROWS).save(path)
    data = bytearray(path.read_bytes())
    data[data.index(bytes.fromhex(text_key(ROWS[9].text)))] ^= 1
    for damaged in (data, data[:-20], b""):
        path.write_bytes(damaged)
        with pytest.raises(StorageError, match=r"is damaged.*Mend it"):
            list(CaptionTable.open(path, "Mend it.").batches())
