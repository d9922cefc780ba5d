"""Which device a command or a worker takes, with mocks for the hardware."""

import logging
import tempfile
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch

from teachtext.base import devices
from teachtext.base.errors import InputError, TeachTextError
from teachtext.cluster import connect, seats, task, worker
from teachtext.cluster.compute import Compute
from teachtext.cluster.spread import spreader
from tests.pretend_gpu import pretend_gpu


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path, caplog):
    """No GPU, whatever this machine has."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(devices, "NVIDIA_DRIVER", tmp_path / "nvidiactl")
    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_CPUS_PER_TASK"):
        monkeypatch.delenv(name, raising=False)
    devices.forget_announcements()
    caplog.set_level(logging.INFO, "teachtext")


def test_gpus_whose_driver_is_too_old_get_no_workers_and_are_explained(monkeypatch, workspace, clips, encoders, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert Compute().local_workers() == 1
    assert seats.own_device("auto") == "auto"
    with pytest.raises(InputError, match=r"Use one of: auto, cpu\. .* driver is too old"):
        devices.choose_device("cuda")
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.siglip, precision="float32")
    (record,) = (own for own in caplog.records if own.name == devices.log.name)
    assert record.levelname == "WARNING"
    assert record.message.startswith("Using the CPU in float32.")
    assert "driver is too old" in record.message


@pytest.mark.parametrize(
    ("cuda", "visible", "reason"),
    [(None, None, "has no CUDA"), ("13.0", "", "CUDA_VISIBLE_DEVICES is ''"), ("13.0", None, "See nvidia-smi")],
)
def test_a_gpu_that_torch_does_not_see_is_explained(cuda, visible, reason, monkeypatch, caplog):
    devices.NVIDIA_DRIVER.touch()
    monkeypatch.setattr(torch.version, "cuda", cuda)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    devices.announce_device(devices.choose_device())
    assert reason in caplog.text


def test_the_cpu_needs_a_reason_only_beside_a_gpu(caplog):
    devices.announce_device(devices.choose_device(), torch.bfloat16)
    with pretend_gpu():
        devices.announce_device(devices.choose_device("cpu"), torch.float32)
    assert caplog.messages == ["Using the CPU in bfloat16.", "Using the CPU in float32, as --device asks."]


def test_no_precision_is_named_for_work_whose_encoders_each_choose_their_own(caplog):
    for dtype in (None, "int8", None):
        devices.announce_device(devices.choose_device("cpu"), dtype)
    assert caplog.messages == ["Using the CPU.", "Using the CPU in int8."]


def test_only_a_lack_of_gpu_memory_is_explained_as_one():
    for cause in ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"):
        with pytest.raises(TeachTextError, match="too little free memory"), devices.explain_gpu_memory():
            raise RuntimeError(f"CUDA error: {cause}")
    with pytest.raises(RuntimeError, match="shapes"), devices.explain_gpu_memory():
        raise RuntimeError("shapes cannot be multiplied")


@pytest.fixture
def start_worker(monkeypatch, tmp_path):
    """A function that gives the job of another worker process on this machine, which runs on the given cores."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(task, "get_worker", lambda: SimpleNamespace(name="late"))
    monkeypatch.setattr(task, "prepare_process", lambda: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(seats, "take_seat", seats.take_seat.__wrapped__)

    def start(cores, **compute):
        for module in (seats, worker):
            monkeypatch.setattr(module, "allowed_cores", lambda: list(cores))
        step = task.Step(
            name="step", compute=Compute(**compute), specs=frozenset(), sharers={}, plugins=[], log_level=logging.INFO
        )
        return task.Task(step, 0, b"")._prepare_worker()

    return start


def test_workers_on_different_cores_take_a_gpu_each_and_make_it_current(start_worker):
    with pretend_gpu(devices=4):
        assert (Compute().local_workers(), Compute(device="cuda:1").local_workers()) == (4, 1)
        for number in range(4):
            job = start_worker(cores=range(8 * number, 8 * number + 8))
            assert (job.device, job.cores, torch.cuda.current_device()) == (f"cuda:{number}", 8, number)


def test_workers_on_the_same_cores_share_them(start_worker):
    with pretend_gpu(devices=2):
        jobs = [start_worker(cores=range(32), slurm={"processes": 4}) for _ in range(3)]
    assert [(job.device, job.cores) for job in jobs] == [("cuda:0", 8), ("cuda:1", 8), ("cuda:0", 8)]


def test_this_process_and_its_workers_never_hold_a_card_together(monkeypatch, tmp_path):
    events = []

    @contextmanager
    def workers(compute, scratch):
        events.append("workers start")
        try:
            yield SimpleNamespace(run=lambda *arguments, **options: events.append("teachers"))
        finally:
            events.append("workers end")

    def student(device, stopping):
        events.append("student")

    monkeypatch.setattr(connect, "connect", workers)
    with pretend_gpu(devices=2), monkeypatch.context() as patch, spreader(Compute(), tmp_path) as spread:
        patch.setattr(torch.cuda, "empty_cache", lambda: events.append("release"))
        for count in (2, 3, 1, 2):
            spread([student] * count)
    assert events == [
        *("workers start", "teachers", "teachers", "workers end"),
        *("student", "release"),
        *("workers start", "teachers", "workers end"),
    ]
