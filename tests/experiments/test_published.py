"""Recipes on archives that have the published files' names, and the figures that stand beside their runs."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from teachtext.base.checkpoints import Checkpoint
from teachtext.batches.inputs import Inputs
from teachtext.cli.results import show_evaluation
from teachtext.experiments import recipes
from teachtext.experiments.published import published
from tests.datasets.files import write

IDS = [f"video{index}" for index in range(12)]
SMALL = {"epochs": 1, "width": 4, "text_clusters": 2, "expert_clusters": 2, "device": "cpu", "workers": 1}
EXPERTS = [
    "aggregated_audio_feats/vggish-audio-raw.pickle",
    "aggregated_i3d_25fps_256px_stride25_offset0_inner_stride1/i3d-avg.pickle",
    "aggregated_imagenet_25fps_256px_stride1_offset0/resnext101_32x48d-avg.pickle",
    "aggregated_imagenet_25fps_256px_stride1_offset0/senet154-avg.pickle",
    "aggregated_ocr_feats/ocr-feats.pkl",
    "aggregated_r2p1d_30fps_256px_stride32_offset0_inner_stride1/r2p1d-ig65m-avg.pickle",
    "aggregated_scene_25fps_256px_stride1_offset0/densenet161-avg.pickle",
    "aggregated_speech/speech-w2v.pickle",
]
FACES = "aggregated_face_feats/facefeats-avg.pickle"
LSMDC_FACES = "antoine/face-max-with-blank-val.pickle"
KINETICS = "aggregated_r2p1d_30fps_256px_stride32_offset0_inner_stride1/r2p1d-ig65m-kinetics-avg.pickle"
MSRVTT_TEXTS = ["w2v_MSRVTT.pickle", "w2v_MSRVTT_openAIGPT.pickle"]


@pytest.fixture
def imported(workspace, tmp_path, monkeypatch):
    """Import an archive as "d", and make its four test videos the whole of the protocol."""

    def imported(benchmark, experts, texts):
        files = {"raw-captions.pkl": {video: [["about", video]] for video in IDS}}
        for name in [*EXPERTS, *experts]:
            chance = np.random.default_rng(list(name.encode()))
            files[name] = {video: chance.normal(size=(1, 4)) for video in IDS}
        for name in texts:
            chance = np.random.default_rng(list(name.encode()))
            files[f"aggregated_text_feats/{name}"] = {video: [chance.normal(size=(2, 4))] for video in IDS}
        ending = "_full" if benchmark == "msrvtt" else ""
        lists = {"train": IDS[:6], "val": IDS[6:8], "test": IDS[8:]}
        write(tmp_path / benchmark, {name: pickle.dumps(value) for name, value in files.items()})
        write(tmp_path / benchmark, {f"{split}_list{ending}.txt": "\n".join(ids) for split, ids in lists.items()})
        workspace.import_("d", tmp_path / benchmark)
        monkeypatch.setitem(recipes._read(benchmark), "test_videos", 4)
        monkeypatch.setitem(recipes._read(benchmark), "test_queries", [4, 4])

    return imported


def paper(workspace, run, **options):
    found = workspace.evaluate(run, **options)[0]["published"]
    return found and found["t2v"]


@pytest.mark.parametrize(
    ("benchmark", "faces", "texts", "recall"),
    [
        ("msrvtt", FACES, MSRVTT_TEXTS, 11.0),
        ("didemo", FACES, ["gpt2-xl.pkl", "openai-feats.pkl"], 17.1),
        ("lsmdc", LSMDC_FACES, ["w2v.pkl"], 12.4),
    ],
)
def test_ce_finds_the_papers_features_in_each_archive(workspace, imported, benchmark, faces, texts, recall):
    imported(benchmark, [faces], texts)
    summary = workspace.train("d", name="run", recipe=f"{benchmark}/ce", **SMALL)
    assert (summary["text"], len(summary["experts"])) == (texts[-1].partition(".")[0], 9)
    [result] = workspace.evaluate("run")
    assert result["published"]["t2v"]["R@1"] == recall
    assert f"{benchmark}/ce (published)" in show_evaluation([result])


def test_the_paper_is_not_shown_beside_another_experiment(workspace, imported, monkeypatch, caplog):
    imported("msrvtt", [FACES], MSRVTT_TEXTS)
    for name, recipe, options, reason in [
        ("words", "ce", {"text": "w2v_MSRVTT"}, "text openai"),
        ("blind", "ce", {"experts": "audio,i3d"}, "experts resnext101_32x48d"),
        ("other", "ce", {"model": "moee"}, "the model ce"),
        ("student", "tt-ce", {}, "teachers that read w2v, gpt2-xl, gpt2-xl-finetune"),
    ]:
        workspace.train("d", name=name, recipe=f"msrvtt/{recipe}", **SMALL | options)
        assert paper(workspace, name) is None
        assert reason in caplog.text
    workspace.train("d", name="run", recipe="msrvtt/ce", **SMALL)
    assert paper(workspace, "run")
    assert paper(workspace, "run", split="val") is None
    monkeypatch.setitem(recipes._read("msrvtt"), "test_videos", 5)
    assert paper(workspace, "run") is None


def test_a_student_gets_the_row_with_or_without_denoising(workspace, imported):
    imported("msrvtt", [KINETICS], ["w2v.pkl", "gpt2-xl.pkl", "gpt2-xl-finetune.pkl"])
    workspace.train("d", name="denoised", recipe="msrvtt/tt-ce+", **SMALL)
    workspace.train("d", name="plain", recipe="msrvtt/tt-ce+", denoise=0, **SMALL)
    assert [paper(workspace, run)["R@1"] for run in ("denoised", "plain")] == [15.0, 14.6]


def test_ts2net_is_shown_only_with_the_papers_backbone(workspace, imported):
    imported("lsmdc", [], ["w2v.pkl"])
    workspace.train("d", name="run", model="moee", experts="i3d", **SMALL)
    run = workspace.runs.finished("run")
    [expert] = run.architecture.inputs.experts

    def shown(location, **settings):
        spec = replace(expert.spec, checkpoint=Checkpoint(location=location, revision=""), settings=settings)
        architecture = replace(run.architecture, model="ts2net", inputs=Inputs((), (replace(expert, spec=spec),)))
        options = run.options | {"model": "ts2net"}
        return published(replace(run, architecture=architecture, options=options, recipe="lsmdc/ts2net"), "lsmdc", 4, 4)

    assert shown("openai/clip-vit-base-patch32", frames=12, frozen=0)["t2v"]["R@1"] == 23.4
    assert not shown("openai/clip-vit-base-patch32", frames=12, frozen=10)
    assert not shown("google/siglip-base-patch16-224", frames=12, frozen=0)


def test_a_run_begun_without_the_papers_features_resumes_with_its_own(workspace, imported, monkeypatch):
    imported("msrvtt", [], MSRVTT_TEXTS[:1])
    options = {**SMALL, "recipe": "msrvtt/ce", "epochs": 2}
    whole = workspace.train("d", name="whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr("teachtext.retriever.Retriever.save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            workspace.train("d", name="stopped", **options)
    imported("msrvtt", [FACES], MSRVTT_TEXTS)
    assert workspace.train("d", name="stopped", **options) == whole | {"run": "stopped"}
    assert paper(workspace, "stopped") is None


def test_each_published_geomean_is_that_of_the_recalls_beside_it():
    facts = [recipes._benchmark(name) for name in recipes.benchmarks()]
    rows = [row for own in facts for row in (*own.published.values(), *own.denoised.values())]
    whole = [row for row in rows if {"R@10", "geomean"} <= row.keys()]
    assert len(whole) > 20
    for row in whole:
        assert math.cbrt(row["R@1"] * row["R@5"] * row["R@10"]) == pytest.approx(row["geomean"], abs=0.11)
