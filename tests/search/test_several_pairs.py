"""Aligned experts of other widths and other frames are each scored with their own text tower."""

import json
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from teachtext import Workspace
from teachtext.base.files import text_key
from tests import tiny

CAPTIONS = ["a red ball", "the dog runs", "a big blue square", "hello world", "a man sings", "a slow horse", "a cat"]
SPLITS = ["train"] * 3 + ["test"] * 4
QUERY = CAPTIONS[-1]
LONG_SECONDS = 100


def write_colours(path, seconds, random):
    """Another colour every 2 seconds."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=2, width=32, height=32, options={"threads": "1"})
        for colour in random.integers(0, 256, (seconds // 2, 3), np.uint8).repeat(4, axis=0):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.tile(colour, (32, 32, 1)))))
        container.mux(stream.encode())


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """CLIP with 2 frames, SigLIP by content and VideoPrism, on short videos, a long one and a photo."""
    folder, random = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    (videos := folder / "videos").mkdir()
    for index in range(len(CAPTIONS)):
        write_colours(videos / f"{index}.mp4", 8, random)
    write_colours(videos / "long.mp4", LONG_SECONDS, random)
    Image.new("RGB", (40, 30), "green").save(videos / "photo.png")
    rows = [f"{index},{caption},{split}" for index, (caption, split) in enumerate(zip(CAPTIONS, SPLITS, strict=True))]
    (folder / "captions.csv").write_text("\n".join(["video,caption,split", *rows]))
    names = [f"hf:{getattr(tiny, f'tiny_{name}')(folder / name)}" for name in ("clip", "siglip", "videoprism")]
    workspace = Workspace(folder / "workspace")
    workspace.extract("d", videos=videos, captions=folder / "captions.csv", experts=names, frames={names[0]: 2})
    return SimpleNamespace(workspace=workspace, names=names)


def rows_of(pairs, name, video):
    workspace = pairs.workspace
    key = next(own.key for own in workspace.datasets.load("d").videos if own.name == video)
    ((_, rows),) = workspace.cache.open(workspace.datasets.pins("d").experts[name]).read([key])
    return rows


def unit(values):
    values = values.astype(float)
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


def plain_score(pairs, caption, video, time=None):
    """The mean of each pair's score, of the whole of a short video or of each expert's row nearest to `time`."""
    scores = []
    for name in pairs.names:
        tower = pairs.workspace.cache.open(pairs.workspace.datasets.pins("d").text[name])
        ((_, text),) = tower.read([text_key(caption)])
        query, rows = unit(text.values[0]), rows_of(pairs, name, video)
        frames = unit(rows.values if time is None else rows.values[[np.abs(rows.times - time).argmin()]])
        weights = np.exp(50 * frames @ query)
        scores.append((unit(frames.mean(axis=0)) @ query + weights @ (frames @ query) / weights.sum()) / 2)
    return np.mean(scores)


def found(pairs, source="d", **options):
    results = pairs.workspace.search(source, QUERY, top=20, only="pictures", **options)
    return {own["video"]: own for own in results}


def test_each_expert_has_its_own_frames_and_clips_tile_a_long_video(pairs):
    assert [len(rows_of(pairs, name, "0.mp4").values) for name in pairs.names] == [2, 8, 1]
    assert [len(rows_of(pairs, name, "photo.png").values) for name in pairs.names] == [1, 1, 1]
    even, by_content, clips = (rows_of(pairs, name, "long.mp4") for name in pairs.names)
    assert len(even.times) == LONG_SECONDS / 5 and by_content.spans is not None
    np.testing.assert_allclose(clips.spans, [[0, 25], [25, 50], [50, 75], [75, 100]], atol=0.5)
    np.testing.assert_allclose(clips.times, clips.spans.mean(axis=1), atol=0.5)


def test_plain_search_scores_short_videos_and_photos_with_every_pair(pairs):
    results = found(pairs)
    for video in results.keys() - {"long.mp4"}:
        assert results[video]["plain_score"] == pytest.approx(plain_score(pairs, QUERY, video), abs=1e-3)
    assert len(results) == len(CAPTIONS) + 2


def test_evaluate_ranks_with_every_pair(pairs):
    tests = range(SPLITS.index("test"), len(SPLITS))
    scores = np.array([[plain_score(pairs, CAPTIONS[text], f"{video}.mp4") for video in tests] for text in tests])
    row = pairs.workspace.evaluate("d", qb_norm=False)[0]
    assert row["t2v"]["MnR"] == pytest.approx((scores >= scores.diagonal()[:, None]).sum(axis=1).mean())
    assert row["v2t"]["MnR"] == pytest.approx((scores >= scores.diagonal()).sum(axis=0).mean())


def test_aligned_starts_from_every_pair(pairs):
    pairs.workspace.train("d", name="run", model="aligned", epochs=1, learning_rate=1e-9)
    trained, untrained = found(pairs, run="run", qb_norm=False), found(pairs, qb_norm=False)
    for video, own in untrained.items():
        assert trained[video]["plain_score"] == pytest.approx(own["plain_score"], abs=1e-3)


def test_a_bundle_and_its_vectors_hold_every_pair_for_each_scene_of_a_long_video(pairs, tmp_path):
    pairs.workspace.export("d", to=tmp_path / "bundle", queries=[QUERY])
    expected, bundled = found(pairs), found(pairs, tmp_path / "bundle")
    for video, own in expected.items():
        assert (bundled[video]["score"], bundled[video]["time"]) == pytest.approx((own["score"], own["time"]), abs=1e-5)

    folder, scores = tmp_path / "bundle/vectors", 0
    for pair in range(len(pairs.names)):
        cosines = np.load(folder / f"videos.{2 * pair}.npy") @ np.load(folder / f"texts.{pair}.npy")[0]
        shares = np.load(folder / f"videos.{2 * pair + 1}.npy")
        weights = np.exp(50 * cosines.astype(float)) * (shares > 0)
        scores += ((weights / weights.sum(axis=1, keepdims=True) + shares) * cosines).sum(axis=1) / 2 / len(pairs.names)
    rows = json.loads((folder / "vectors.json").read_text())["videos"]
    for row, score in zip(rows, scores, strict=True):
        if row["video"] != "long.mp4":
            assert score == pytest.approx(expected[row["video"]]["plain_score"], abs=1e-3)
    # The scenes are those of the expert that goes by content, though it is not the first.
    scenes = rows_of(pairs, pairs.names[1], "long.mp4")
    assert [row["window"] for row in rows[-len(scenes.times) :]] == scenes.spans.tolist()
    by_scene = [plain_score(pairs, QUERY, "long.mp4", time) for time in scenes.times]
    np.testing.assert_allclose(scores[-len(by_scene) :], by_scene, atol=1e-3)
    assert np.abs(scores - expected["long.mp4"]["plain_score"]).min() < 1e-3
