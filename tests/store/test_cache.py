import os
from dataclasses import asdict, replace

import numpy as np
import pytest
import zarr

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import EncoderError, StorageError
from teachtext.base.files import text_key
from teachtext.store.cache import Cache
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec
from tests.synthetic import spec

SPEC = spec("look")
A, B, C, D = map(text_key, "abcd")


def rows(value, count=2):
    return Rows(np.full((count, 3), value), np.arange(count))


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_items_come_back_as_written_from_any_mix_of_segments(cache, seed):
    random, written = np.random.default_rng(seed), {}
    for segment in range(4):
        items = {
            text_key(f"{segment} {index}"): Rows(random.normal(size=(count, 5)), random.uniform(size=count))
            for index, count in enumerate(random.integers(0, 4, size=random.integers(1, 6)))
        }
        cache.write(SPEC, items)
        written.update(items)
    keys = random.choice(list(written), 30).tolist()
    found = dict(cache.open(SPEC).read(keys))
    assert found.keys() == {position for position, key in enumerate(keys) if len(written[key].values)}
    for position, own in found.items():
        np.testing.assert_array_equal(own.values, written[keys[position]].values.astype(np.float16))
        np.testing.assert_array_equal(own.times, written[keys[position]].times.astype(np.float32))


def test_stored_absent_failed_and_missing_are_distinct(cache):
    cache.write(SPEC, {A: rows(0.0), B: ABSENT}, {C: "cut short"})
    feature = cache.open(SPEC)
    assert feature.coverage([A, B, C, D]) == {"cached": 1, "absent": 1, "failed": 1, "missing": 1}
    assert (feature.missing([A, B, C, D]), feature.failed) == ([D], {C: "cut short"})


def test_a_success_replaces_a_failure_and_a_duplicate_changes_nothing(cache):
    cache.write(SPEC, {}, {A: "hung"})
    cache.write(SPEC, {A: rows(1.0)})
    cache.write(SPEC, {A: rows(2.0)})
    feature = cache.open(SPEC)
    assert feature.failed == {}
    assert next(feature.read([A]))[1].values.tolist() == [[1, 1, 1]] * 2


def test_a_segment_is_plain_zarr(cache):
    cache.write(SPEC, {A: rows(1.0, 1), B: rows(2.0, 2)})
    group = zarr.open_group(cache.open(SPEC).segments[0].path, mode="r")
    assert [bytes(key).hex() for key in group["keys"][:]] == [A, B]
    assert (group["offsets"][:].tolist(), group["values"][:, 0].tolist()) == ([0, 1, 3], [1, 2, 2])


@pytest.mark.parametrize("value", [np.nan, 70000.0])
def test_values_that_float16_cannot_hold_are_refused(cache, value):
    with pytest.raises(EncoderError, match="float16"):
        cache.write(SPEC, {A: rows(value)})
    assert cache.open(SPEC).missing([A]) == [A]


@pytest.mark.parametrize("file", ["values/c.0.0", "keys/c.0.0", "offsets/c.0", "times/c.0", "zarr.json"])
@pytest.mark.parametrize("harm", ["delete", "shorten", "zero"])
def test_a_damaged_segment_counts_as_not_extracted(cache, file, harm):
    cache.write(SPEC, {A: rows(1.0)})
    cache.write(SPEC, {B: rows(2.0)})
    path = cache.open(SPEC).segments[0].path / file
    data = path.read_bytes()
    if harm == "delete":
        path.unlink()
    else:
        path.write_bytes(data[:-6] if harm == "shorten" else data[:-6] + bytes(6))
        os.utime(path, (path.stat().st_atime, path.stat().st_mtime + 5))
    assert cache.open(SPEC).missing([A, B]) == [A]


def test_damage_that_leaves_no_trace_outside_is_caught_when_read(cache):
    cache.write(SPEC, {A: rows(1.0)})
    path = cache.open(SPEC).segments[0].path / "values/c.0.0"
    before = path.stat()
    path.write_bytes(bytes(2) + path.read_bytes()[2:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(StorageError, match="checksum"):
        list(cache.open(SPEC).read([A]))
    assert cache.open(SPEC).missing([A]) == [A]


def test_files_take_the_permissions_of_the_umask(cache):
    previous = os.umask(0o002)
    try:
        cache.write(SPEC, {A: rows(1.0)})
    finally:
        os.umask(previous)
    assert {path.stat().st_mode & 0o777 for path in cache.root.rglob("*")} == {0o664, 0o775}


def test_the_address_covers_what_changes_values_and_not_where_weights_lie():
    changed = [
        replace(SPEC, version=2),
        replace(SPEC, family="other"),
        replace(SPEC, settings={"frames": 4}),
        replace(SPEC, base=spec("words")),
        replace(SPEC, checkpoint=Checkpoint(location="look", revision="new")),
    ]
    assert len({own.key for own in [SPEC, *changed]}) == 6
    assert replace(SPEC, checkpoint=Checkpoint(location="/moved", revision="look")).key == SPEC.key
    assert [Spec.from_json(asdict(own)) for own in changed] == changed


def test_spans_and_words_are_stored_beside_their_rows_and_outlast_a_compaction(workspace):
    own, keys = spec("said", "speech"), [text_key(name) for name in "abc"]
    items = [
        Rows(np.ones((2, 3)), np.array([1, 3]), np.array([[0, 2], [2, 4]]), ["Grüße", "日本語\n"]),
        ABSENT,
        Rows(np.zeros((1, 3)), np.array([5]), np.array([[4, 6]]), [""]),
    ]
    for key, rows in zip(keys, items, strict=True):
        workspace.cache.write(own, {key: rows})
    assert workspace.cache_compact()["merged"] == 3
    assert not workspace.cache_verify()["damaged"]
    np.testing.assert_equal(dict(workspace.cache.open(own).read(keys)), {0: items[0], 2: items[2]})
