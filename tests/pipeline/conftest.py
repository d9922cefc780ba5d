"""A dataset for trivial encoders, and ways to run teachtext on it in processes of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from teachtext import Workspace
from teachtext.base.files import text_key
from tests import plain, tiny

VIDEOS = 40


def contents(workspace):
    """Every cached value of the dataset, by feature and item."""
    dataset, found = workspace.datasets.load("d"), {}
    for label, spec in workspace.datasets.pins("d").labelled().items():
        keys = (
            [own.key for own in dataset.videos] if label.startswith("experts") else list(map(text_key, dataset.texts))
        )
        for position, rows in workspace.cache.open(spec).read(keys):
            found[label, keys[position]] = rows.values.tolist(), rows.times is None or rows.times.tolist()
    return found


@pytest.fixture(scope="package")
def sources(tmp_path_factory):
    """The options of `extract`, and what one unbroken process makes of them."""
    folder = tmp_path_factory.mktemp("sources")
    (folder / "videos").mkdir()
    for index in range(VIDEOS):
        tiny.write_video(folder / "videos" / f"{index}.mp4", colour=(6 * index, 255 - 6 * index, 90))
    lines = [f"{index},take {take} of clip {index}" for index in range(VIDEOS) for take in range(2)]
    (folder / "captions.csv").write_text("\n".join(["video,caption", *lines]))
    options = {"videos": folder / "videos", "captions": folder / "captions.csv", "frames": 2}
    options |= {"experts": plain.EXPERT, "text": plain.TEXT}
    reference = Workspace(folder / "reference")
    reference.extract("d", **options)
    return options, reference


class Jobs:
    def __init__(self, workspace, options, reference, log):
        self.workspace, self.options, self.reference, self.log = workspace, options, reference, log
        self.extract = ["extract", "d", *(f"--{name}={value}" for name, value in options.items())]
        self.started = []

    def python(self, *arguments, seconds=0.0, **options):
        environment = {
            **os.environ,
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "TEACHTEXT_WORKSPACE": str(self.workspace.path),
            "OMP_NUM_THREADS": "1",
            "PLAIN_LOG": str(self.log),
            "PLAIN_SECONDS": str(seconds),
        }
        command = [sys.executable, *map(str, arguments)]
        self.started.append(subprocess.Popen(command, env=environment, text=True, start_new_session=True, **options))
        return self.started[-1]

    def start(self, *arguments, **options):
        """Start a teachtext command."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.python("-m", "teachtext", *arguments, "--json", **pipes, **options)

    def finish(self, process, status=0):
        """A command's result, or its messages if it gives none."""
        output, messages = process.communicate(timeout=240)
        assert process.returncode == status, messages
        return json.loads(output) if output else messages

    def events(self, kind):
        """The id of the process, for each time that an encoder noted this event."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [int(line.split()[1]) for line in lines if line.startswith(f"{kind} ")]

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def assert_whole(self):
        assert len(contents(self.reference)) == 3 * VIDEOS
        assert contents(self.workspace) == contents(self.reference)
        assert self.workspace.datasets.current("d") == self.reference.datasets.current("d")


@pytest.fixture
def jobs(workspace, sources, tmp_path):
    own = Jobs(workspace, *sources, tmp_path / "log")
    yield own
    for process in own.started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
