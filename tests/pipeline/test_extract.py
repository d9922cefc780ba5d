import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from teachtext import Workspace
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import text_key
from teachtext.pipeline import video_task
from tests import tiny
from tests.media.files import write


def computed(result):
    return [counts["computed"] for counts in result["features"].values()]


def values(workspace, dataset, label):
    videos = workspace.datasets.load(dataset).videos
    feature = workspace.cache.open(workspace.datasets.pins(dataset).labelled()[label])
    return {videos[position].name: rows.values for position, rows in feature.read([video.key for video in videos])}


@pytest.fixture
def first(workspace, clips, encoders):
    return workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.siglip)


def test_an_aligned_expert_brings_its_text_tower(first, encoders):
    assert first["features"] == {
        f"experts/{encoders.siglip}": {"computed": 6, "cached": 0, "absent": 0, "failed": 0},
        f"text/{encoders.siglip}": {"computed": 12, "cached": 0, "absent": 0, "failed": 0},
    }


def test_a_second_extract_and_status_load_no_heavy_library(workspace, first):
    script = (
        f"import sys, teachtext, teachtext.cli; workspace = teachtext.Workspace({str(workspace.path)!r}); "
        "print([own['computed'] for own in workspace.extract('d')['features'].values()]); workspace.status(); "
        "print({'torch', 'transformers', 'gensim', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == ["[0, 0]", "set()"]


def test_renamed_and_copied_videos_cost_nothing_and_an_edited_one_is_encoded_again(workspace, clips, encoders, first):
    label = f"experts/{encoders.siglip}"
    before = values(workspace, "d", label)
    (clips.videos / "red.mp4").rename(clips.videos / "renamed.mp4")
    shutil.copy(clips.videos / "green.mp4", clips.videos / "copy.mp4")
    result = workspace.extract("d")
    assert (computed(result), result["missing_videos"]) == ([0, 0], ["red"])
    tiny.write_video(clips.videos / "blue.mp4", colour=(200, 100, 0))
    assert computed(workspace.extract("d")) == [1, 0]
    after = values(workspace, "d", label)
    assert np.array_equal(after["renamed.mp4"], before["red.mp4"])
    assert not np.allclose(after["blue.mp4"], before["blue.mp4"], atol=1e-2)


def test_adding_an_encoder_computes_only_that_one(workspace, encoders, first):
    assert computed(workspace.extract("d", experts=encoders.dinov2, text=encoders.gpt2)) == [0, 6, 0, 12]


def test_other_frames_are_other_features_and_the_old_ones_stay(workspace, first):
    assert computed(workspace.extract("d", frames=2)) == [6, 0]
    assert computed(workspace.extract("d")) == [0, 0]
    assert computed(workspace.extract("d", frames="auto")) == [0, 0]


def test_workspaces_share_a_cache(workspace, clips, encoders, first, tmp_path):
    other = Workspace(tmp_path / "other", cache=workspace.cache.root)
    assert computed(other.extract("e", videos=clips.videos, captions=clips.captions, experts=encoders.siglip)) == [0, 0]


def test_values_do_not_depend_on_the_other_videos_or_experts(workspace, clips, encoders, tmp_path):
    workspace.extract("all", videos=clips.videos, experts=[encoders.siglip, encoders.dinov2], frames=3)
    (tmp_path / "one").mkdir()
    shutil.copy(clips.videos / "green.mp4", tmp_path / "one")
    alone = Workspace(tmp_path / "alone")
    alone.extract("one", videos=tmp_path / "one", experts=encoders.dinov2, frames=3)
    label = f"experts/{encoders.dinov2}"
    np.testing.assert_allclose(
        values(alone, "one", label)["green.mp4"], values(workspace, "all", label)["green.mp4"], atol=1e-2
    )


def test_edited_local_weights_give_new_features(workspace, clips, encoders, tmp_path):
    folder = shutil.copytree(encoders.dinov2.removeprefix("hf:"), tmp_path / "mine")
    workspace.extract("d", videos=clips.videos, experts=f"hf:{folder}")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert computed(workspace.extract("d")) == [6]


def test_a_bad_video_is_named_and_remembered_and_stops_nothing(workspace, clips, encoders):
    (clips.videos / "red.mp4").write_text("<html>Not found</html>")
    (clips.videos / "gone.mp4").symlink_to("nowhere.mp4")
    first = workspace.extract("d", videos=clips.videos, experts=encoders.dinov2)
    again = workspace.extract("d")
    assert list(first["features"].values()) == [{"computed": 5, "cached": 0, "absent": 0, "failed": 2}]
    assert [(own["video"], own["new"]) for own in first["failures"]] == [("gone.mp4", True), ("red.mp4", True)]
    assert [(own["video"], own["new"]) for own in again["failures"]] == [("gone.mp4", True), ("red.mp4", False)]
    assert "red.mp4" not in values(workspace, "d", f"experts/{encoders.dinov2}")


def test_a_file_that_changes_while_it_is_read_is_not_stored(workspace, clips, encoders, monkeypatch):
    decode_all = video_task.decode_all

    def edit_then_decode(*arguments):
        tiny.write_video(clips.videos / "red.mp4", colour=(1, 200, 200))
        return decode_all(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(video_task, "decode_all", edit_then_decode)
        (failure,) = workspace.extract("d", videos=clips.videos, experts=encoders.siglip)["failures"]
    assert (failure["video"], "changed while" in failure["reason"]) == ("red.mp4", True)
    assert len(workspace.search("d", "a red screen")) == 5
    assert computed(workspace.extract("d")) == [1, 0]


def test_an_encoder_that_cannot_load_does_not_stay_pinned(workspace, encoders, first, tmp_path):
    broken = shutil.copytree(encoders.gpt2.removeprefix("hf:"), tmp_path / "broken")
    (broken / "model.safetensors").write_bytes(b"no weights")
    with pytest.raises(EncoderError, match="cannot load"):
        workspace.extract("d", text=f"hf:{broken}")
    assert computed(workspace.extract("d")) == [0, 0]


@pytest.mark.parametrize(
    "options", [{"experts": "nope"}, {"text": "nope"}, {"text": "w2v"}, {"frames": 0}, {"expert": "x"}, {"drop": "x"}]
)
def test_wrong_options_are_refused_and_make_no_dataset(workspace, clips, encoders, options):
    with pytest.raises(InputError):
        workspace.extract("d", videos=clips.videos, **{"experts": encoders.dinov2, **options})
    assert workspace.datasets.names() == []


def test_a_paragraph_is_embedded_sentence_by_sentence(workspace, clips, encoders, tmp_path):
    sentences = ["a red screen", "it is all red"]
    (tmp_path / "val_1.json").write_text(json.dumps({"red": {"sentences": sentences}}))
    workspace.extract(
        "single", videos=clips.videos, captions=clips.captions, experts=encoders.dinov2, text=encoders.gpt2
    )
    sources = {"videos": clips.videos, "benchmark": "activitynet", "annotations": tmp_path}
    workspace.extract("joined", **sources, experts=encoders.dinov2, text=encoders.gpt2)
    keys = [text_key(text) for text in (*workspace.datasets.load("joined").texts, *sentences)]
    feature = workspace.cache.open(workspace.datasets.pins("joined").text[encoders.gpt2])
    paragraph, *parts = (rows.values for _, rows in sorted(feature.read(keys)))
    np.testing.assert_allclose(paragraph, np.concatenate(parts), atol=1e-2)


def test_the_manual_s_lines_read_the_cache_with_zarr_alone(workspace, clips, encoders, first):
    manual, names = (Path(__file__).parents[2] / "docs/cache.md").read_text(), {}
    exec(manual.split("```python")[1].split("```")[0], names)
    folder = workspace.cache.feature_folder(workspace.datasets.pins("d").experts[encoders.siglip])
    found, times = names["read"](folder, clips.videos / "green.mp4")
    np.testing.assert_array_equal(found, values(workspace, "d", f"experts/{encoders.siglip}")["green.mp4"])
    assert len(times) == len(found)


def test_a_run_gets_its_own_features_for_new_videos(workspace, clips, encoders, first, tmp_path, caplog):
    workspace.train("d", name="run", epochs=1, width=4)
    tiny.write_video(clips.videos / "new.mp4", colour=(90, 10, 140))
    workspace.extract("d", frames=2)
    workspace.search("d", "purple", run="run")
    assert "teachtext extract d --run run" in caplog.text
    assert computed(workspace.extract("d", run="run")) == [0, 1, 0]
    assert computed(workspace.extract("other", videos=clips.videos, run="run")) == [0, 0]
    assert [len(workspace.search(name, "purple", run="run")) for name in ("d", "other")] == [7, 7]


@pytest.mark.parametrize("prefix", ["", "experts/", "text/"])
def test_a_dropped_encoder_is_no_longer_computed(workspace, encoders, first, prefix):
    workspace.extract("d", experts=encoders.dinov2, drop=prefix + encoders.siglip)
    assert list(workspace.extract("d")["features"]) == [f"experts/{encoders.dinov2}"]


def test_without_their_file_captions_follow_a_renamed_video_and_are_never_dropped(workspace, clips, first):
    clips.captions.unlink()
    (clips.videos / "red.mp4").rename(clips.videos / "renamed.mp4")
    workspace.extract("d")
    assert [own.text for own in workspace.datasets.load("d").captions if own.video == "renamed.mp4"] == [
        "a red screen",
        "it is all red",
    ]
    (clips.videos / "green.mp4").unlink()
    with pytest.raises(InputError, match="would be lost"):
        workspace.extract("d")


def test_timed_captions_train_and_evaluate_on_the_scenes_of_long_videos(workspace, encoders, tmp_path):
    (tmp_path / "long").mkdir()
    lines = ["video,caption,split,start,end"]
    for number, split in enumerate(["train", "train", "val", "test"]):
        still, event = (np.full((32, 32, 3), colour, np.uint8) for colour in ((50 * number, 0, 0), (0, 250, 0)))
        shown = {frame: event if 500 <= frame < 550 else still for frame in range(0, 1500, 25)}
        write(tmp_path / "long" / f"{number}.mp4", frames=list(shown), draw=shown.get)
        lines += [f"{number},a green event,{split},20,22", f"{number},a red still,{split},55,57"]
    (tmp_path / "long.csv").write_text("\n".join(lines))
    workspace.extract("d", videos=tmp_path / "long", captions=tmp_path / "long.csv", experts=encoders.siglip)
    feature = workspace.cache.open(workspace.datasets.pins("d").experts[encoders.siglip])
    ((_, rows),) = feature.read([workspace.datasets.load("d").videos[0].key])
    assert rows.spans[:, 0].tolist() == [0, 20, 22]
    workspace.train("d", name="r", epochs=1)
    assert workspace.evaluate("r")[0]["clips"] == 2
