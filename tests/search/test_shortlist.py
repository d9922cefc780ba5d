"""A large index answers as exact search does. Here "large" is a few hundred videos."""

import numpy as np
import pytest
import torch

from teachtext import Workspace
from teachtext.base.files import text_key
from teachtext.datasets.dataset import Video
from teachtext.models.shared_frames import SharedFrames, frame_products, shared
from teachtext.models.weighted_frames import WeightedFrames
from teachtext.search import index, shards, shortlist, views
from teachtext.search.columns import Columns
from teachtext.store.segment import ABSENT
from tests.pretend_gpu import pretend_gpu
from tests.search.world import VOCABULARY

QUERIES = ["w1 w2", "w3", "w4 w9 w17", "w20 clip7"]


@pytest.fixture
def large(world, monkeypatch):
    for name, value in (
        ("EXACT_BYTES", 0),
        ("LISTED", 64),
        ("FIRST_SCORED", 32),
        ("MISSED", 1e-7),
    ):
        monkeypatch.setattr(shortlist, name, value)
    for name, value in (("SMALL_BYTES", 0), ("UNCODED_BYTES", 20_000), ("SHARD_BYTES", 400_000)):
        monkeypatch.setattr(shards, name, value)
    monkeypatch.setattr(shards, "TRAINING_COLUMNS", 700)
    monkeypatch.setattr(views, "ROWS_IN_PART", 800)
    monkeypatch.setattr(index, "SEGMENT_BYTES", 1)
    add(world, "short", 400, frames=5)
    add(world, "long", 8, frames=40)
    return world


def add(world, folder, count, frames):
    videos = [Video(f"{folder}/clip{index}.mp4", text_key(f"{folder}{index}")) for index in range(count)]
    looks = {video.key: world.frames(world.random.choice(len(VOCABULARY), frames), seconds=4) for video in videos}
    world.workspace.cache.write(world.experts["look"], looks)
    world.workspace.cache.write(world.experts["hear"], dict.fromkeys(looks, ABSENT))
    world.videos += videos
    world.save()


def codes(folder):
    return set(folder.rglob("*.codes"))


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(own) for key, own in value.items()}
    if isinstance(value, list):
        return [rounded(own) for own in value]
    return pytest.approx(value, abs=1e-5) if isinstance(value, float) else value


def exact_twin(workspace, run=None):
    """A workspace that has opened the index as if it were small."""
    twin = Workspace(workspace.path, workspace.cache.root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shortlist, "EXACT_BYTES", 1 << 40)
        assert not twin._library("d", "auto", run).searcher(run).shortlist
    return twin


@pytest.mark.parametrize("model", [None, "zero-shot", "aligned"])
def test_every_field_of_every_result_is_that_of_exact_search(workspace, large, model):
    run = model and large.train(model=model, bank=model == "aligned")
    exact = exact_twin(workspace, run)
    for options in (
        {},
        {"top": 40},
        {"top": 1000},
        {"qb_norm": False},
        {"windows": False},
        {"in_": "long", "top": 3},
        {"in_": "long/clip3.mp4"},
        {"in_": "short/clip1*"},
    ):
        queries = QUERIES[: 1 if options.get("top") == 1000 else None]
        expected = exact.search("d", queries, run=run, **options)
        assert workspace.search("d", queries, run=run, **options) == rounded(expected), options
    assert len(codes(workspace.path)) > (model != "zero-shot")


def test_few_columns_are_scored(workspace, large, monkeypatch):
    workspace.search("d", "w1", only="pictures")
    scored, original = [], Columns.scores_at
    monkeypatch.setattr(Columns, "scores", None)
    monkeypatch.setattr(Columns, "scores_at", lambda *given: scored.extend(given[2]) or original(*given))
    workspace.search("d", VOCABULARY, only="pictures", top=3)
    assert len(scored) / len(VOCABULARY) < len(large.videos) / 2


def test_the_codes_follow_videos_that_come_and_go(workspace, large):
    def check():
        assert workspace.search("d", QUERIES) == rounded(exact_twin(workspace).search("d", QUERIES))
        return codes(workspace.path)

    first = check()
    best = workspace.search("d", "w3")[0]["video"]
    large.videos = [video for video in large.videos if video.name != best]
    large.put("new.mp4", large.frames([3, 3]))
    assert check() == first
    assert workspace.search("d", "w3", qb_norm=False)[0]["video"] == "new.mp4"
    add(large, "more", 60, frames=5)
    assert check() > first
    large.videos = large.videos[:48] + large.videos[48::2]
    large.save()
    assert not check() & first


def test_damaged_codes_are_made_again(workspace, large):
    expected = workspace.search("d", QUERIES)
    damaged = min(codes(workspace.path))
    damaged.write_bytes(damaged.read_bytes()[:-50] + bytes(50))
    assert Workspace(workspace.path).search("d", QUERIES) == rounded(expected)
    assert not damaged.exists()


def test_a_bundle_brings_its_codes(workspace, large, tmp_path, monkeypatch):
    expected = workspace.search("d", QUERIES)
    workspace.export("d", to=tmp_path / "bundle")
    monkeypatch.setattr(Columns, "scores", None)
    assert workspace.search(tmp_path / "bundle", QUERIES) == rounded(expected)


def test_a_large_index_of_imported_text_is_exported_without_codes(workspace, large, tmp_path):
    large.add(12, "train")
    texts = workspace.datasets.load("d").texts
    np.savez(tmp_path / "texts.npz", **dict(zip(texts, large.random.normal(size=(len(texts), 4)), strict=True)))
    workspace.import_("d", tmp_path / "texts.npz", name="mine", modality="sentence")
    run = large.train(model="moee", text="mine", experts="look")
    result = workspace.export(run, to=tmp_path / "bundle")
    assert (result["exported"], result["searchable"]) == (len(large.videos), False)
    assert not codes(tmp_path / "bundle")


def test_a_model_whose_score_is_no_product_stays_exact(workspace, large):
    assert workspace.search("d", "w1", run=large.train(model="moee", text="words"))
    assert not codes(workspace.path)


@pytest.mark.parametrize(("headroom", "is_coded"), [(0.125, False), (1, True)])
def test_a_gpu_scores_all_of_an_index_that_it_can_hold(workspace, large, monkeypatch, headroom, is_coded):
    expected = exact_twin(workspace).search("d", QUERIES)
    monkeypatch.setattr("teachtext.batches.tensors.HEADROOM", headroom)
    with pretend_gpu():
        assert workspace.search("d", QUERIES, device="cuda") == rounded(expected)
    assert bool(codes(workspace.path)) == is_coded


def test_a_long_video_stores_each_frame_once(workspace, world):
    add(world, "long", 2, frames=100)
    (segment,) = workspace._library("d", "auto", None).searcher(None).index.segments
    assert len(segment.tensors["frames.0"]) == 2 * (100 + 1)  # And a row of zeros, for padding.


def test_shared_frames_act_as_the_tensor_that_they_stand_for():
    torch.manual_seed(0)
    frames, vectors = torch.randn(6, 4)[torch.randint(6, (9, 3))], torch.randn(2, 4)
    table, (places,) = shared([frames], [torch.arange(9) // 5])
    own = SharedFrames(table, places)
    assert len(table) <= 12
    torch.testing.assert_close(frame_products(own[2:7], vectors), frames[2:7] @ vectors.T)
    torch.testing.assert_close(torch.cat([part.sum(dim=1) for part in own.split(4)]), frames.sum(dim=1))
    assert own.index_select(0, torch.tensor([8, 1])).equal(frames[[8, 1]])


def test_no_score_is_above_that_of_a_peak_vector(workspace, world):
    world.put("needle.mp4", world.frames([2, 2, 2, 2, 2, 2, 2, 7]))
    searcher = workspace._library("d", "auto", None).searcher(None)
    model, text, videos = searcher.retriever.model, searcher.retriever.encode_text(VOCABULARY), searcher.sampled
    assert isinstance(model, WeightedFrames)
    vectors, owners = model.peak_vectors(videos)
    products, scores = model.text_vectors(text) @ vectors.T, model.score(text, videos)
    peaks = torch.stack([products[:, owners == video].amax(dim=1) for video in range(len(videos[0]))], dim=1)
    assert (scores - peaks).max() < 1e-5 < (scores - text[0] @ model.video_vectors(videos).T).median()
