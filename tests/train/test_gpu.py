"""Training on CUDA: on a pretend GPU everywhere, and on a real one where there is one."""

from contextlib import nullcontext

import pytest
import torch
from safetensors.torch import load_file

from teachtext import TeachTextError
from teachtext.batches.tensors import Memory
from teachtext.experiments.job import TrainingJob
from teachtext.train import step
from tests.pretend_gpu import pretend_gpu
from tests.synthetic import QUICK, fill

STUDENT = {**QUICK, "epochs": 2, "device": "cuda", "text": "words", "teachers": "zero-shot"}
CASES = [
    {},
    {"model": "moee", "loss": "max-margin", "optimizer": "ranger", "distill_loss": "kl", "denoise": 30},
    {"model": "aligned", "text": "look", "distill_loss": "relational", "clip_norm": 0.1},
    {"model": "mmt", "layers": 1, "video_tokens": 3, "optimizer": "bert-adam", "distill_loss": "rank-k"},
    {"model": "ce", "text": "words,pieces", "optimizer": "radam", "distill_loss": "pdist", "aggregate": "max"},
]


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("options", CASES, ids=lambda options: options.get("model", "ce+"))
def test_replayed_steps_give_the_weights_of_eager_ones(workspace, monkeypatch, options, real):
    fill(workspace, train=56)  # Three full batches and a smaller one, which is never replayed.
    options = {**STUDENT, "keep_best": False, **options}
    with nullcontext() if real else pretend_gpu() as gpu:
        workspace.distill("toy", name="replayed", **options)
        assert real or (gpu.captures, gpu.replays) == (1, 3)
        assert workspace.evaluate("replayed", device="cuda")[0]["videos"] == 20
        monkeypatch.setattr(step, "STEPS_BEFORE_CAPTURE", 10**9)
        workspace.distill("toy", name="eager", **options)
    runs = [workspace.runs.finished(name) for name in ("replayed", "eager")]
    replayed, eager = (torch.cat([own.flatten() for own in load_file(run.weights_path).values()]) for run in runs)
    # One missed or stale step moves the average weight by about the learning rate, which is 1e-4 or more.
    assert (replayed - eager).abs().mean() <= (1e-5 if real else 0)
    losses = [[epoch.get("loss", 0) for epoch in run.history()["epochs"]] for run in runs]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_features_leave_room_for_the_model_and_a_slower_way_is_announced(workspace, monkeypatch, caplog):
    fill(workspace)
    monkeypatch.setattr(TrainingJob, "_model_bytes", lambda job, memory: 56 << 20)
    with pretend_gpu(memory=64 << 20) as gpu:
        workspace.distill("toy", name="run", **STUDENT)
    assert gpu.replays == 0
    assert "do not fit on the GPU" in caplog.text


def test_a_tensor_goes_to_the_card_only_beside_what_is_reserved(tmp_path):
    with pretend_gpu(memory=16_000):
        memory = Memory(torch.device("cuda"), tmp_path, reserved=6_000)
        placed = [memory.place(torch.zeros(size, dtype=torch.uint8)) for size in (7_000, 2_000, 500)]
        assert [tensor.is_cuda for tensor in placed] == [True, False, True]


def test_a_teacher_s_weights_leave_the_card(workspace, monkeypatch):
    fill(workspace)
    workspace.train("toy", name="teacher", **QUICK)
    places, start = [], step.Step.__init__

    def noting(self, model, examples, teachers, config):
        places.extend(weight.is_cuda for teacher in teachers for weight in teacher.model.parameters())
        start(self, model, examples, teachers, config)

    monkeypatch.setattr(step.Step, "__init__", noting)
    with pretend_gpu() as gpu:
        workspace.distill("toy", name="student", **{**STUDENT, "teachers": "teacher"})
    assert places and not any(places)
    assert gpu.replays


def test_a_full_card_gives_a_message(workspace):
    fill(workspace)
    with pretend_gpu(memory=40_000), pytest.raises(TeachTextError, match="too little free memory"):
        workspace.distill("toy", name="run", **STUDENT)
