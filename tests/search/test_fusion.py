import math
import shutil

import numpy as np
import pytest

from teachtext import Workspace
from teachtext.base.errors import InputError
from teachtext.base.files import text_key
from teachtext.datasets.dataset import Video
from teachtext.search.fusion import Scale, fused_moments, joint_strength
from teachtext.search.moments import Moment
from teachtext.search.ranking import Match
from teachtext.search.words import Hit
from teachtext.search.words import index as word_index
from teachtext.store.segment import ABSENT
from tests.search.words.archive import EXPERTS, Archive
from tests.search.world import VOCABULARY, scores

QUOTE = "we interview every candidate twice"


@pytest.fixture
def talks(workspace, world):
    """A talk and a recording among silent videos, with speech that is pinned after any run was trained."""
    run = world.train(model="moee", text="look", experts="look")
    archive = Archive(workspace.cache.root.parent)
    assert archive.cache.root == workspace.cache.root
    world.put("talk.mp4", world.frames([3] * 8, seconds=5), text_key("talk.mp4"))
    archive.add("talk.mp4", "good morning", "this is about hiring", QUOTE, "thank you")
    archive.add("memo.m4a", "the server crashed on Monday")
    for expert in world.experts.values():
        workspace.cache.write(expert, {text_key("memo.m4a"): ABSENT})
    world.videos.append(Video("memo.m4a", text_key("memo.m4a")))
    world.save()
    workspace.datasets.pin("d", "experts/speech", EXPERTS["speech"])
    return run


@pytest.mark.parametrize("seed", range(10))
def test_fusion_gives_the_probability_that_either_is_right(seed):
    bar, spread, score, strength = np.random.default_rng(seed).uniform(0.1, 0.9, 4)
    scale = Scale(bar, spread)

    def probability(value):
        return 1 / (1 + math.exp(3 * (bar + spread - value) / spread))

    assert probability(scale.fused(score, strength)) == pytest.approx(1 - (1 - probability(score)) * (1 - strength))
    assert probability(scale.fused(None, strength)) == pytest.approx(strength)
    assert scale.fused(score, 0.0) == score


def test_a_second_source_adds_to_the_first_and_a_second_line_does_not():
    hits = [Hit("a", source, "", None, None, own) for source, own in (("speech", 0.8), ("speech", 0.7), ("ocr", 0.36))]
    assert [joint_strength(hits[:count]) for count in range(4)] == pytest.approx([0, 0.8, 0.8, 1 - 0.2 * 0.8])


def test_a_quote_finds_its_talk_and_its_time_with_and_without_a_run(workspace, talks):
    for run in (None, talks):
        best = workspace.search("d", QUOTE, run=run)[0]
        moment = best["moments"][0]
        assert (best["video"], best["weak"], moment["start"], moment["end"]) == ("talk.mp4", False, 8, 12)
        assert moment["evidence"][0] == {"source": "speech", "text": QUOTE}


def test_a_recording_is_found_by_meaning_and_is_not_left_out(workspace, talks):
    (answer,) = workspace.search("d", ["machine failed"], only="speech")
    assert [(own["video"], own["kind"]) for own in answer["results"]] == [("memo.m4a", "audio")]
    assert workspace.search("d", ["machine failed"])[0]["left_out"] == []


def test_words_with_nothing_to_say_change_no_score(workspace, talks):
    for query in VOCABULARY[:4]:
        assert scores(workspace.search("d", query, only="pictures,speech")) == scores(
            workspace.search("d", query, only="pictures")
        )


def test_a_source_that_finds_nothing_or_is_not_there_says_so(workspace, talks):
    assert workspace.search("d", ["zebra"], only="speech")[0]["nothing_matches"]
    with pytest.raises(InputError, match="extract d --experts ocr"):
        workspace.search("d", "zebra", only="ocr")
    with pytest.raises(InputError, match="no source 'sound'"):
        workspace.search("d", "zebra", only="sound")


def test_captions_and_paths_are_evidence_and_evaluate_ignores_them(workspace, world):
    world.put("trips/lisbon harbour.mp4", world.frames([3] * 4))
    best = workspace.search("d", "Lisbon harbour")[0]
    assert {"source": "paths", "text": "trips/lisbon harbour.mp4"} in best["moments"][0]["evidence"]
    tested = [video for video in world.videos if video.split == "test"]
    names = [video.name for video in tested]
    clips = workspace.datasets.load("d").clips("test")
    ranks = [
        list(scores(workspace.search("d", caption, only="pictures", in_=names, top=100))).index(clip.video.name) + 1
        for clip in clips
        for caption in clip.captions
    ]
    (result,) = workspace.evaluate("d")
    assert (result["run"], result["hub_correction"], result["t2v"]["MnR"]) == ("d", "neighbours", np.mean(ranks))


def test_a_bundle_keeps_words_and_captions(workspace, world, talks, tmp_path):
    workspace.export("d", to=tmp_path / "bundle")
    expected = workspace.search("d", [QUOTE, "machine failed"])
    shutil.rmtree(workspace.path)
    other = Workspace(tmp_path / "other")
    for ours, theirs in zip(other.search(tmp_path / "bundle", [QUOTE, "machine failed"]), expected, strict=True):
        assert scores(ours["results"]) == pytest.approx(scores(theirs["results"]), abs=1e-5)
    library = other._library(tmp_path / "bundle", "auto", None)
    assert [line.text for line in library.transcript("talk.mp4")][2] == QUOTE
    assert library.caption(world.captions[0].video) == world.captions[0].text


def test_pictures_cannot_stand_in_for_a_quotation(workspace, talks):
    def sure(query, **options):
        return [own["video"] for own in workspace.search("d", query, **options) if not own["weak"]]

    assert sure('"every candidate"') == ["talk.mp4"]
    assert sure('" w3 w3 w3 "', only="pictures")
    assert sure('" w3 w3 w3 "') == []


def test_a_video_that_is_found_by_its_name_lists_further_moments_only_if_they_match():
    match = Match(0.5, 0.5, None, [Moment(30, 35, 32, 0.0), Moment(60, 65, 62, 0.1)])
    name = Hit("lisbon.mp4", "paths", "lisbon.mp4", None, None, 0.9)

    def sources(bar):
        return [[own["source"] for own in found["evidence"]] for found in fused_moments(match, [name], Scale(bar))]

    assert sources(bar=0.6) == [["paths"]]
    assert sources(bar=0.3) == [["pictures", "paths"], ["pictures"]]


def test_speech_that_arrives_is_found_with_the_loaded_encoder_though_pictures_failed(
    workspace, world, talks, monkeypatch
):
    world.put("late.mp4", None, text_key("late.mp4"))
    assert workspace.search("d", ["holiday"], only="speech")[0]["results"] == []
    monkeypatch.setattr(word_index, "load_text_encoder", None)
    Archive(workspace.cache.root.parent).add("late.mp4", "urlaub", "thirty", step=20, keep_words=False)
    (answer,) = workspace.search("d", ["holiday"])
    best = answer["results"][0]
    assert (best["video"], best["plain_score"], answer["left_out"]) == ("late.mp4", None, ["late.mp4"])
    # Its line was stored with only the time of its middle.
    assert [best["moments"][0][name] for name in ("start", "time", "end")] == [0, 2, 4.5]
