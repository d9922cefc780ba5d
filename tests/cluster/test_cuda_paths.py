"""On a pretend GPU, extraction, tune-text and search give what they give on the CPU, and say what they use."""

import logging

import numpy as np
import pytest

from teachtext import TeachTextError, Workspace
from teachtext.base.devices import forget_announcements
from teachtext.base.files import text_key
from teachtext.experts import lines, speech, transcription
from tests import tiny
from tests.embeddings.agreement import assert_agree
from tests.media.files import tones, write
from tests.pretend_gpu import pretend_gpu

PICTURES = ("siglip", "clip", "dinov2", "resnet", "xclip", "vjepa2", "videoprism")
SOUNDS = ("whisper", "ast", "clap")
TEXTS = ("gpt2", "roberta", "openai_gpt", "sentences")
TUNING = {"epochs": 2, "learning_rate": 0.01, "batch_size": 4}


@pytest.fixture
def said(caplog):
    """A function that gives what has been said of devices."""
    forget_announcements()
    caplog.set_level(logging.INFO, "teachtext")
    return lambda: [message for message in caplog.messages if message.startswith("Using ")]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A video with sound, and captions of several lengths."""
    folder = tmp_path_factory.mktemp("sources")
    (folder / "videos").mkdir()
    write(folder / "videos/a.mkv", sound=tones(2, 16000), rate=16000)
    (folder / "captions.csv").write_text("video,caption\na,a man is cooking\na,a man is playing a guitar\na,dogs")
    return {"videos": folder / "videos", "captions": folder / "captions.csv"}


def cached_rows(workspace):
    dataset, rows = workspace.datasets.load("d"), {}
    for label, spec in workspace.datasets.pins("d").labelled().items():
        is_text = label.startswith("text/")
        keys = [text_key(text) for text in dataset.texts] if is_text else [video.key for video in dataset.videos]
        found = dict(workspace.cache.open(spec).read(keys))
        rows[label] = np.concatenate([found[position].values for position in range(len(keys))])
    return rows


@pytest.mark.parametrize(
    ("option", "prefix", "name"),
    [
        *(("experts", "hf", name) for name in (*PICTURES, *SOUNDS)),
        *(("experts", "hf-tokens", name) for name in ("siglip", "clip")),
        *(("text", "hf", name) for name in TEXTS),
    ],
)
def test_each_family_extracts_on_the_second_card_in_float16(option, prefix, name, sources, encoders, tmp_path, said):
    checkpoint = getattr(tiny, f"tiny_{name}")(tmp_path / name)
    options = {"experts": encoders.dinov2, option: f"{prefix}:{checkpoint}", "frames": 2, **sources}
    on_gpu, on_cpu = Workspace(tmp_path / "gpu"), Workspace(tmp_path / "cpu")
    with pretend_gpu(devices=2) as gpu:
        assert on_gpu.extract("d", device="cuda:1", **options)["failures"] == []
    assert said() == ["Using cuda:1 (Pretend GPU) in float16."]
    assert gpu.peak[0] == 0 < gpu.peak[1]
    on_cpu.extract("d", device="cpu", precision="float32", **options)
    expected = cached_rows(on_cpu)
    for label, rows in cached_rows(on_gpu).items():
        assert_agree(rows, expected[label], cosine=0.99)


def test_speech_is_written_down_and_embedded_on_the_second_card(sources, tmp_path, monkeypatch):
    monkeypatch.setitem(speech.SpeechExpert.presets, "speech", str(tiny.tiny_transcriber(tmp_path / "whisper")))
    monkeypatch.setattr(lines, "EMBEDDING", f"hf:{tiny.tiny_sentences(tmp_path / 'sentences')}")
    monkeypatch.setattr(transcription, "MAX_TOKENS", 8)
    monkeypatch.setattr(speech, "MIN_MEAN_LOG_PROBABILITY", -np.inf)  # Random weights are sure of no word.
    options = {"videos": sources["videos"], "experts": "speech", "precision": "float32"}
    on_gpu, on_cpu = Workspace(tmp_path / "gpu"), Workspace(tmp_path / "cpu")
    with pretend_gpu(devices=2) as gpu:
        on_gpu.extract("d", device="cuda:1", **options)
    assert gpu.peak[0] == 0 < gpu.peak[1]
    on_cpu.extract("d", device="cpu", **options)
    assert_agree(cached_rows(on_gpu)["experts/speech"], cached_rows(on_cpu)["experts/speech"])


def test_extraction_halves_its_batches_until_they_fit_the_card(clips, encoders, tmp_path):
    options = {"videos": clips.videos, "experts": encoders.dinov2, "frames": 8}
    roomy, tight = Workspace(tmp_path / "roomy"), Workspace(tmp_path / "tight")
    with pretend_gpu() as gpu:
        roomy.extract("d", **options)
    with pretend_gpu(memory=gpu.peak[0] // 2):
        tight.extract("d", **options)
    (expected,), (rows,) = cached_rows(roomy).values(), cached_rows(tight).values()
    assert_agree(rows, expected)


@pytest.mark.parametrize(("bfloat16", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_tune_text_learns_on_a_gpu(bfloat16, precision, workspace, clips, encoders, said):
    clips.captions.write_text(clips.captions.read_text().replace(",test", ",val"))
    with pretend_gpu(bfloat16=bfloat16):
        workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.dinov2)
        result = workspace.tune_text("d", text=encoders.gpt2, **TUNING)
    assert result["history"][result["best_epoch"]]["perplexity"] < result["history"][0]["perplexity"]
    assert f"Using cuda:0 (Pretend GPU) in {precision}." in said()


@pytest.mark.parametrize("model", [None, "ce+"])
def test_search_and_bundles_on_a_gpu_score_as_on_the_cpu(model, world, workspace, tmp_path, said):
    run = model and world.train(model=model, bank=True, device="cpu")
    queries = ["w1 w2", "w3"]
    with pretend_gpu() as gpu:
        batch = workspace.search("d", queries, run=run, top=100)
        single = workspace.search("d", queries[0], run=run, top=100)
        workspace.export(run or "d", to=tmp_path / "bundle", queries=queries)
        bundled = workspace.search(tmp_path / "bundle", queries[0], top=100)
        vectors = workspace.text_vectors("d", queries, run=run)
    assert gpu.peak[0] > 0
    assert said().count("Using cuda:0 (Pretend GPU).") == 1
    expected = {own["video"]: own["score"] for own in workspace.search("d", queries[0], run=run, top=100, device="cpu")}
    for results in (batch[0]["results"], single, bundled):
        assert {own["video"]: own["score"] for own in results} == pytest.approx(expected, abs=2e-3)
    np.testing.assert_allclose(vectors, workspace.text_vectors("d", queries, run=run, device="cpu"), atol=1e-5)


@pytest.mark.parametrize("command", ["search", "text_vectors", "export", "report"])
def test_a_full_gpu_gives_a_message(command, world, workspace, tmp_path):
    run = world.train(device="cpu")
    calls = {
        "search": lambda: workspace.search("d", "w1", run=run),
        "text_vectors": lambda: workspace.text_vectors("d", "w1", run=run),
        "export": lambda: workspace.export(run, to=tmp_path / "bundle"),
        "report": lambda: workspace.report(run, to=tmp_path / "report.html"),
    }
    with pretend_gpu(memory=100), pytest.raises(TeachTextError, match=r"too little .*--device cpu"):
        calls[command]()


def test_a_full_gpu_gives_a_message_in_stage_one(workspace, clips, encoders):
    options = {"videos": clips.videos, "captions": clips.captions, "experts": encoders.dinov2}
    with pretend_gpu(memory=100):
        with pytest.raises(TeachTextError, match=r"too little .*--device cpu"):
            workspace.extract("d", **options)
        with pytest.raises(TeachTextError, match=r"too little .*--batch-size"):
            workspace.tune_text("d", text=encoders.gpt2, **TUNING)
