import json
from dataclasses import replace

import pytest

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import InputError, StorageError
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.store.spec import Spec

DATASET = Dataset(
    name="pets",
    videos=[Video("a", "1", "train"), Video("copy", "2", "train"), Video("b", "2", "test"), Video("c", "3")],
    captions=[Caption("a", "x", 0, 2), Caption("b", "x"), Caption("a", "y"), Caption("copy", "z"), Caption("a", "w")],
)


def spec(revision):
    return Spec(family="f", version=1, modality="picture", checkpoint=Checkpoint(location="m", revision=revision))


def test_captions_of_one_part_make_one_clip_and_a_copy_of_a_test_video_is_not_trained_on():
    assert [clip[1:] for clip in DATASET.training_clips()] == [(0, 2, ("x",)), (None, None, ("y", "w"))]
    assert len(DATASET.clips("train")) == 3
    assert DATASET.texts == ["x", "y", "z", "w"]


def test_an_older_snapshot_stays_readable(tmp_path):
    catalog, later = Catalog(tmp_path), replace(DATASET, captions=[])
    catalog.save(DATASET)
    catalog.save(later)
    assert (catalog.load("pets"), catalog.load("pets", DATASET.snapshot)) == (later, DATASET)
    assert catalog.load("pets").snapshot == later.snapshot
    assert catalog.names() == ["pets"]


def test_pins_keep_their_order_when_one_is_changed_or_removed(tmp_path):
    catalog = Catalog(tmp_path)
    for label in ("experts/z", "experts/hf:org/a", "experts/gone"):
        catalog.pin("pets", label, spec("old"))
    catalog.pin("pets", "text/z", replace(spec("old"), modality="sentence"))
    catalog.pin("pets", "experts/gone", None)
    assert catalog.pins("pets").aligned() == ["z"]
    catalog.pin("pets", "experts/z", spec("new"))
    assert list(catalog.pins("pets").experts.items()) == [("z", spec("new")), ("hf:org/a", spec("old"))]
    assert catalog.pins("pets").aligned() == []


@pytest.mark.parametrize(("name", "message"), [("cats", "datasets: pets"), ("../pets", "cannot name a dataset")])
def test_an_unknown_or_unsafe_name_is_refused(tmp_path, name, message):
    Catalog(tmp_path).save(DATASET)
    with pytest.raises(InputError, match=message):
        Catalog(tmp_path).load(name)


def test_a_newer_format_is_refused(tmp_path):
    Catalog(tmp_path).save(DATASET)
    (tmp_path / "pets/current.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StorageError, match="format 99"):
        Catalog(tmp_path).load("pets")
