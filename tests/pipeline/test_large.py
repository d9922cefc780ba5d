"""What makes large datasets quick gives the same answers: rounds of work, the memo, and pruned snapshots."""

import os
import shutil

from teachtext.base import tables
from teachtext.datasets import scan
from teachtext.pipeline import plan
from teachtext.store import feature
from tests import plain
from tests.pipeline.conftest import contents


def computed(result):
    return [counts["computed"] for counts in result["features"].values()]


def test_work_in_rounds_is_whole_and_an_unchanged_dataset_still_sees_its_pins_and_cache(
    workspace, sources, monkeypatch
):
    options, reference = sources
    monkeypatch.setattr(plan, "VIDEOS_PER_ROUND", 25)
    monkeypatch.setattr(plan, "CAPTIONS_PER_ROUND", 33)
    monkeypatch.setattr(tables, "ROWS_PER_BATCH", 7)
    assert computed(workspace.extract("d", **options)) == [40, 80]
    assert contents(workspace) == contents(reference)
    assert workspace.datasets.current("d") == reference.datasets.current("d")

    monkeypatch.setattr(scan, "assemble", None)
    (text,) = workspace.datasets.pins("d").text.values()
    shutil.rmtree(feature.segment_paths(workspace.cache.feature_folder(text))[0])
    assert computed(workspace.extract("d")) == [0, 33]
    assert computed(workspace.extract("d", drop=plain.TEXT)) == [0]
    assert len(workspace.cache_prune(delete=True)["items"]) == 1
    assert computed(workspace.extract("d", text=plain.TEXT)) == [0, 80]
    assert contents(workspace) == contents(reference)


def test_prune_deletes_the_snapshots_and_tables_that_no_run_needs_after_a_day(workspace, clips):
    def change(text):
        with clips.captions.open("a") as file:
            file.write(f"red,{text},train\n")
        workspace.extract("d", videos=clips.videos, captions=clips.captions, text="tests.plain:Checksums", **expert)
        return workspace.datasets.current("d")

    def stored(kind):
        return {path.stem for path in (workspace.path / "datasets/d" / kind).iterdir()}

    expert = {"experts": plain.EXPERT, "frames": 1}
    trained = change("one")
    workspace.train("d", name="run", epochs=1, width=4, batch_size=2, device="cpu")
    change("two")
    until_now = change("three")
    assert workspace.cache_prune(delete=True)["items"] == []
    for path in (workspace.path / "datasets").rglob("*"):
        os.utime(path, (0, 0))
    latest = change("four")

    shutil.copytree(workspace.path / "runs/run", workspace.path / "runs/damaged")
    (workspace.path / "runs/damaged/run.json").write_text("{")
    assert workspace.cache_prune(delete=True)["items"] == []
    shutil.rmtree(workspace.path / "runs/damaged")

    assert workspace.cache_prune()["items"] == workspace.cache_prune(delete=True)["items"]
    assert stored("snapshots") == {trained, until_now, latest}
    # Videos, sentences, three snapshots' captions, and the file's rows as they are and as they were until now.
    assert len(stored("tables")) == 7
    assert [len(list(workspace.datasets.load("d", own).captions)) for own in (trained, latest)] == [13, 16]
    assert workspace.datasets.memo("d").reading.rows.is_sound()
