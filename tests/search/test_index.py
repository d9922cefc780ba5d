import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from teachtext import Workspace
from teachtext.base import files
from teachtext.base.errors import MissingFeaturesError, StorageError
from teachtext.datasets.catalog import Catalog
from teachtext.datasets.dataset import Video
from teachtext.models.weights import load_tensors, save_tensors
from teachtext.retriever import Retriever
from teachtext.search import index
from teachtext.store.cache import Cache
from tests.search.world import VOCABULARY, scores

MODELS = [
    ("zero-shot", {}),
    ("aligned", {"text": "look,words", "learning_rate": 0.01}),
    ("ce+", {"text": "look,words"}),
    ("moee", {"text": "words"}),
    ("mmt", {"text": "words", "layers": 1}),
]


def stored(workspace):
    paths = (workspace.path / "indexes").rglob("*.safetensors")
    return sorted(path for path in paths if path.parent.name != "@words")


def everything(workspace, query="w1 w2", **options):
    return scores(workspace.search("d", query, top=1000, only="pictures", **options))


@pytest.mark.parametrize(("model", "options"), MODELS)
def test_search_ranks_each_caption_as_evaluate_does_with_and_without_qb_norm(
    workspace, world, small_segments, model, options
):
    run = world.train(model=model, bank=True, **options)
    world.save("tested", [video for video in world.videos if video.split == "test"])
    seen = []
    for qb_norm in (True, False):
        ((evaluation,), _) = workspace._evaluations([run], None, "test", "cpu", qb_norm)
        clips, captions, expected = zip(*evaluation.queries(), strict=True)
        answers = workspace.search("tested", captions, run=run, top=100, qb_norm=qb_norm, only="pictures")
        ranks = [
            list(scores(own["results"])).index(clip.video.name) + 1 for own, clip in zip(answers, clips, strict=True)
        ]
        assert ranks == list(expected)
        assert {result["qb_norm"] for own in answers for result in own["results"]} == {20.0 if qb_norm else None}
        seen.append([list(scores(own["results"])) for own in answers])
    assert seen[0] != seen[1]


def test_an_index_that_followed_random_changes_equals_a_fresh_one(workspace, world, small_segments, tmp_path):
    run, random = world.train(model="aligned", bank=True), np.random.default_rng(1)
    for step in range(8):
        world.videos = [video for video in world.videos if random.random() > 0.12]
        world.put(f"new{step}.mp4", world.frames(random.choice(24, 20), seconds=5))
        world.put(world.videos[0].name, world.frames(random.choice(24, 4)))
        fresh = Workspace(tmp_path / f"fresh{step}", workspace.cache.root)
        for name in ("datasets", "runs"):
            shutil.copytree(workspace.path / name, fresh.path / name)
        for windows in (True, False):
            found, expected = (
                own.search("d", VOCABULARY, run=run, top=1000, windows=windows) for own in (workspace, fresh)
            )
            for ours, theirs in zip(found, expected, strict=True):
                assert scores(ours["results"]) == pytest.approx(scores(theirs["results"]), abs=1e-5)
                assert scores(ours["results"]).keys() == {video.name for video in world.videos}


def test_only_new_videos_are_embedded_and_stored_ones_stay_as_they_are(workspace, world, embedded):
    everything(workspace)
    before = {path: path.stat().st_mtime_ns for path in stored(workspace)}
    embedded.clear()
    gone, renamed = world.videos.pop(), world.videos.pop()
    world.videos += [renamed._replace(name="renamed.mp4"), renamed._replace(name="copy.mp4")]
    world.add(2)
    found = everything(Workspace(workspace.path))
    assert embedded == ["48.mp4", "49.mp4"]
    assert before.items() < {path: path.stat().st_mtime_ns for path in stored(workspace)}.items()
    assert "copy.mp4" in found
    assert workspace.search("d", "w1", in_=["copy.mp4", "renamed.mp4"])[0]["copies"] == ["renamed.mp4"]
    assert not {gone.name, renamed.name} & found.keys()
    assert everything(workspace) == found


def test_a_warm_search_loads_no_snapshot_no_feature_and_no_model(workspace, world, monkeypatch):
    world.put("broken.mp4", None)
    run = world.train()
    first = [everything(workspace, run=own) for own in (run, None)]
    for owner, name in ((Catalog, "load"), (Cache, "open"), (Retriever, "open"), (Retriever, "untrained")):
        monkeypatch.setattr(owner, name, None)
    assert [everything(workspace, run=own) for own in (run, None)] == first


def test_a_run_that_is_trained_again_under_its_name_never_meets_the_old_vectors(workspace, world):
    old = everything(workspace, run=world.train())
    shutil.rmtree(workspace.runs.folder("run"))
    for name in ("run", "twin"):
        world.train(name, seed=1)
    assert everything(workspace, run="run") != old
    assert len(stored(workspace)) == 1
    assert everything(workspace, run="run") == everything(workspace, run="twin")
    shutil.rmtree(workspace.runs.folder("twin"))
    (foreign := workspace.path / "indexes/d/faiss").mkdir()
    (foreign / "mine.bin").touch()
    everything(Workspace(workspace.path), run="run")
    assert (foreign / "mine.bin").exists()
    assert len(stored(workspace)) == 1


def test_plain_search_follows_the_pins(workspace, world):
    everything(workspace)
    world.experts["look"] = replace(world.experts["look"], settings={"frames": 2})
    workspace.cache.write(world.experts["look"], {own.key: world.frames([3, 3]) for own in world.videos})
    world.save()
    assert min(everything(workspace, "w3", qb_norm=False).values()) > 0.9


@pytest.mark.parametrize(("experts", "again"), [("look", 0), ("look,hear", 48)])
def test_a_segment_of_format_1_is_used_unless_a_video_may_have_gained_sound(workspace, world, embedded, experts, again):
    run = world.train(experts=experts)
    expected = everything(workspace, run=run)
    (path,) = stored(workspace)
    tensors, about = load_tensors(path, "")
    path.unlink()
    old = {
        name: tensor for name, tensor in tensors.items() if not name.startswith(("scene.", "moment.spans", "absent."))
    }
    save_tensors(path.with_name(f"{files.unique_name()}.safetensors"), old, {**about, "format": "1"}, summed=False)
    embedded.clear()
    assert everything(Workspace(workspace.path), run=run) == pytest.approx(expected, abs=1e-6)
    assert len(embedded) == again


def test_a_repaired_video_joins_the_results(workspace, world, caplog):
    video = world.put("broken.mp4", None)
    assert "broken.mp4" not in everything(workspace)
    assert "broken.mp4" in caplog.text
    workspace.cache.write(world.experts["look"], {video.key: world.frames([1])})
    assert "broken.mp4" in everything(workspace)


def test_a_video_without_features_is_named_with_the_command_to_run(workspace, world, caplog):
    run = world.train()
    world.save(videos=[*world.videos, Video("new.mp4", "0" * 32)])
    assert len(everything(workspace, run=run)) == len(world.videos)
    assert "new.mp4. Run: teachtext extract d --run run" in caplog.text
    world.save(videos=[Video("new.mp4", "0" * 32)])
    with pytest.raises(MissingFeaturesError, match=r"new\.mp4\. Run: teachtext extract d --run run"):
        everything(workspace, run=run)


def test_many_small_segments_become_one_and_nothing_is_embedded_twice(workspace, world, monkeypatch, embedded):
    monkeypatch.setattr(index, "MOST_SMALL", 3)
    counts = []
    for _ in range(5):
        assert len(everything(world.add(1).workspace)) == len(world.videos)
        counts.append(len(stored(workspace)))
    assert counts == [1, 2, 3, 4, 2]
    assert len(embedded) == len(world.videos)


def test_a_damaged_segment_is_made_again_and_a_newer_format_is_refused(workspace, world, monkeypatch):
    expected = everything(workspace)
    (path,) = stored(workspace)
    path.with_name("cut").write_bytes(path.read_bytes()[:-10])
    path.with_name("cut").replace(path)
    with monkeypatch.context() as patch:
        patch.setitem(files.FORMATS, "index", 99)
        assert everything(Workspace(workspace.path)) == expected
    with pytest.raises(StorageError, match="index format 99"):
        everything(Workspace(workspace.path))


def test_search_works_where_the_index_cannot_be_written(workspace, world, small_segments, monkeypatch, caplog):
    def refuse(*arguments, **options):
        raise PermissionError(13, "Read-only file system")

    expected = everything(workspace)
    for path in stored(workspace)[1:]:
        path.unlink()
    for name in ("mkdir", "unlink", "replace"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(type(workspace.path), "touch", refuse)
    assert everything(Workspace(workspace.path)) == pytest.approx(expected, abs=1e-6)
    assert caplog.text.count("cannot be saved") == 1


def test_searches_at_once_agree_and_leave_each_video_stored_once(workspace, world, small_segments):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: everything(Workspace(workspace.path)), range(4)))
    expected = everything(workspace)
    assert len(expected) == len(world.videos)
    assert all(own == pytest.approx(expected, abs=1e-6) for own in found)
    assert len(workspace._library("d", "auto", None).searcher(None).columns.keys) <= len(world.videos) / (
        1 - index.SLACK
    )


def test_a_killed_search_keeps_its_finished_segments(workspace, world, embedded):
    script = """
import os, sys
from teachtext import Workspace
from teachtext.base import files
from teachtext.search import index, views
views.ROWS_IN_PART, index.SEGMENT_BYTES = 60, 1
files._sync = lambda path: path.is_file() and len(os.listdir(path.parent)) > 2 and os.kill(os.getpid(), 9)
workspace = Workspace(sys.argv[1])
workspace.search("d", "w1", only="pictures")
"""
    workspace.cache.register(workspace.path)
    assert subprocess.run([sys.executable, "-c", script, workspace.path]).returncode == -signal.SIGKILL
    (left,) = (workspace.path / "indexes").rglob(".tmp*")
    os.utime(left, (0, 0))
    assert len(everything(workspace)) == len(world.videos) > len(embedded) > 0
    assert not left.exists()


@pytest.mark.parametrize("model", [None, "aligned"])
@pytest.mark.parametrize("first", [0, 361, 717])
def test_fifteen_seconds_of_an_hour_are_found(workspace, world, model, first):
    run = model and world.train(model=model)
    frames, words = world.frames(world.random.choice(np.arange(8, 24), 720), seconds=5), " ".join(VOCABULARY[:8])
    frames.values[first : first + 3] = world.vectors["look"][:8].mean(axis=0)
    world.put("hour.mp4", frames)
    best, *others = workspace.search("d", words, run=run, only="pictures", qb_norm=False)
    moment = best["moments"][0]
    assert (best["video"], moment["start"], moment["end"]) == ("hour.mp4", 5 * first, 5 * first + 15)
    assert 5 * first <= best["window"][0] < best["time"] < best["window"][1] <= 5 * first + 15
    assert all(own["window"] is None for own in others)
    assert workspace.search("d", words, run=run, only="pictures", windows=False)[0]["video"] != "hour.mp4"


def test_an_expert_without_times_gives_no_moment(workspace, world):
    world.put("untimed.mp4", world.frames([5] * 100)._replace(times=None))
    (best,) = workspace.search("d", "w5", top=1, only="pictures", qb_norm=False)
    assert (best["video"], best["time"], best["moments"][0]["start"]) == ("untimed.mp4", None, None)


def test_each_expert_gets_its_weight_or_none_where_the_model_has_none(workspace, world):
    runs = [world.train(own, own) for own in ("ce+", "aligned")]
    mixture, aligned, zero_shot = (workspace.search("d", ["w1"], run=run)[0]["experts"] for run in (*runs, None))
    assert (mixture.keys(), sum(mixture.values())) == ({"look", "hear"}, pytest.approx(1))
    assert (aligned, zero_shot) == ({"look": None, "hear": None}, {"look": 1.0})


def test_a_video_that_gains_sound_is_embedded_again(workspace, world, small_segments, embedded):
    run, silent = world.train(), world.videos[0]
    before = everything(workspace, run=run)
    embedded.clear()
    workspace.cache.write(world.experts["hear"], {silent.key: world.frames([1, 2])})
    after = everything(workspace, run=run)
    assert after[silent.name] != pytest.approx(before[silent.name])
    assert len(embedded) < len(world.videos)
    shutil.rmtree(workspace.path / "indexes")
    assert everything(Workspace(workspace.path), run=run) == pytest.approx(after, abs=1e-5)


def test_a_video_that_arrives_during_a_search_waits_for_the_next(workspace, world, monkeypatch):
    library = workspace._library("d", "auto", None)
    files = library.files()
    world.put("new.mp4", world.frames([1]))
    monkeypatch.setattr(library, "files", lambda: files)
    assert len(everything(workspace)) == len(world.videos) - 1
