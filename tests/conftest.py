import csv
import os
from types import SimpleNamespace

import pytest
import torch

from teachtext import Workspace
from tests import tiny
from tests.search.world import World

COLOURS = {
    "red": (220, 20, 20),
    "green": (20, 200, 20),
    "blue": (20, 20, 220),
    "yellow": (230, 230, 20),
    "black": (5, 5, 5),
    "white": (250, 250, 250),
}


def pytest_configure():
    for name in ("TEACHTEXT_WORKSPACE", "TEACHTEXT_CACHE", "TEACHTEXT_PLUGINS"):
        os.environ.pop(name, None)
    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"  # Kernels then run in NumPy. Triton reads it on import.


@pytest.fixture(scope="session", autouse=True)
def own_configuration(tmp_path_factory):
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("configuration"))


def pytest_runtest_teardown():
    """Under root, the AV1 encoder leaves its caller at real-time priority, where torch stalls the machine."""
    if os.sched_getscheduler(0) in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Names for --experts and --text of tiny random checkpoints."""
    folder = tmp_path_factory.mktemp("encoders")
    names = ("siglip", "dinov2", "gpt2", "roberta")
    return SimpleNamespace(**{name: f"hf:{getattr(tiny, f'tiny_{name}')(folder / name)}" for name in names})


@pytest.fixture
def clips(tmp_path):
    """Six one-colour videos with two captions each: four to train on and two to test."""
    videos, captions = tmp_path / "videos", tmp_path / "captions.csv"
    videos.mkdir()
    with captions.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["video", "caption", "split"])
        for index, (name, colour) in enumerate(COLOURS.items()):
            tiny.write_video(videos / f"{name}.mp4", colour=colour)
            split = "train" if index < 4 else "test"
            table.writerows([[name, f"a {name} screen", split], [name, f"it is all {name}", split]])
    return SimpleNamespace(videos=videos, captions=captions)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def world(workspace):
    return World(workspace).add(32, "train").add(16, "test")
