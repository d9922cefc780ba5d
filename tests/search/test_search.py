import shutil

import av
import numpy as np
import pytest

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.base.files import text_key
from tests import tiny
from tests.synthetic import QUICK


def test_plain_search_weights_the_frames_and_gives_the_best_frame(workspace, clips, encoders):
    with av.open(str(clips.videos / "noise.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=2)
        stream.width = stream.height = 32
        for colour in np.random.default_rng(0).integers(0, 256, (8, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (32, 32, 1)))))
        container.mux(stream.encode())
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.siglip)
    pins, videos = workspace.datasets.pins("d"), workspace.datasets.load("d").videos
    ((_, text),) = workspace.cache.open(pins.text[encoders.siglip]).read([text_key("a red screen")])
    query = text.values[0].astype(float) / np.linalg.norm(text.values[0].astype(float))
    found = {own["video"]: own for own in workspace.search("d", " a  red screen ", only="pictures")}
    assert [own["score"] for own in found.values()] == sorted((own["score"] for own in found.values()), reverse=True)
    for position, rows in workspace.cache.open(pins.experts[encoders.siglip]).read([own.key for own in videos]):
        frames = rows.values.astype(float) / np.linalg.norm(rows.values.astype(float), axis=1, keepdims=True)
        mean, name = frames.mean(axis=0), videos[position].name
        weights = np.exp(50 * frames @ query)
        expected = (mean @ query / np.linalg.norm(mean) + weights @ (frames @ query) / weights.sum()) / 2
        assert found[name]["plain_score"] == pytest.approx(expected, abs=2e-3)
        if name == "noise.mp4":
            assert found[name]["time"] == rows.times[(frames @ query).argmax()]


def test_a_student_searches_with_its_own_text_encoder_alone_and_ranks_as_evaluate_does(
    workspace, clips, encoders, tmp_path
):
    teacher = shutil.copytree(encoders.roberta.removeprefix("hf:"), tmp_path / "teacher")
    text = [encoders.gpt2, f"hf:{teacher}"]
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.dinov2, text=text)
    summary = workspace.distill("d", name="student", **QUICK)
    shutil.rmtree(teacher)
    for name in summary["teachers"]:
        shutil.rmtree(workspace.path / "runs" / name)
    training = workspace.datasets.load("d").clips("train")
    names = [clip.video.name for clip in training]
    ranks = [
        [own["video"] for own in workspace.search("d", caption, run="student", only="pictures", in_=names)].index(name)
        + 1
        for clip, name in zip(training, names, strict=True)
        for caption in clip.captions
    ]
    assert np.mean(ranks) == workspace.evaluate("student", split="train")[0]["t2v"]["MnR"]
    with pytest.raises(MissingFeaturesError, match="needs an aligned expert"):
        workspace.search("d", "a red screen")


def test_search_needs_no_captions_and_follows_the_folder(workspace, clips, encoders, caplog):
    workspace.extract("d", videos=clips.videos, experts=encoders.siglip)
    assert len(workspace.search("d", "anything", top=2)) == 2
    (clips.videos / "red.mp4").rename(clips.videos / "new.mp4")
    tiny.write_video(clips.videos / "blue.mp4")
    assert {own["video"] for own in workspace.search("d", "anything") if own["stale"]} == {"red.mp4", "blue.mp4"}
    assert "blue.mp4, red.mp4. To search them as they are, run: teachtext extract d" in caplog.text
    workspace.extract("d", dry_run=True)  # This hashes the new bytes, and encodes nothing.
    assert {own["video"] for own in workspace.search("d", "anything") if own["stale"]} == {"red.mp4", "blue.mp4"}
    workspace.extract("d")
    assert not any(own["stale"] for own in workspace.search("d", "anything"))
    assert {own["video"] for own in workspace.search("d", "anything")} == {own.name for own in clips.videos.iterdir()}


@pytest.mark.parametrize(
    ("query", "top"), [(" ", 1), ("word " * 10_000, 1), ("a dog", 0)], ids=["empty", "long", "top"]
)
def test_senseless_queries_are_refused(workspace, query, top):
    with pytest.raises(InputError, match=r"query has|--top"):
        workspace.search("d", query, top=top)
