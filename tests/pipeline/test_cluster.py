"""Every way to run gives the values of a single process."""

import json
import os
import shutil
import signal
import subprocess
from collections import Counter

import psutil
import pytest
import torch
from distributed import Client
from pyarrow.parquet import read_table
from safetensors.torch import load_file

from teachtext import Workspace
from teachtext.base.errors import InputError
from teachtext.pipeline.shards import Shard
from tests.synthetic import QUICK, fill

LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")


@pytest.fixture
def scheduler(jobs, tmp_path):
    """The address of a real `dask scheduler`, and its two `dask worker` processes."""
    file, quiet = tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL}
    jobs.python("-m", "dask", "scheduler", *LOOPBACK, "--port=0", f"--scheduler-file={file}", **quiet)
    jobs.wait_until(lambda: file.exists() and file.read_text().endswith("}"))
    address = json.loads(file.read_text())["address"]
    command = ("-m", "dask", "worker", address, *LOOPBACK, "--nthreads=1", "--no-nanny")
    workers = [jobs.python(*command, seconds=0.05, **quiet) for _ in range(2)]

    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
    return address, workers


def test_a_scheduler_s_workers_extract_and_train_as_one_process_does(jobs, scheduler, tmp_path):
    address, workers = scheduler
    jobs.finish(jobs.start(*jobs.extract, "--scheduler", address))
    jobs.assert_whole()
    assert sorted(jobs.events("load-video")) == sorted(own.pid for own in workers)
    assert len(jobs.events("frame")) == 80

    alone = Workspace(tmp_path / "alone")
    for workspace, where in ((jobs.workspace, {"scheduler": address}), (alone, {})):
        fill(workspace)
        students = workspace.distill("toy", name="student", teachers="words,pieces", seeds=2, **QUICK, **where)
    assert [own["run"] for own in students] == ["student-seed0", "student-seed1"]
    assert len(alone.runs.names()) == 6
    for name in alone.runs.names():
        ours, theirs = (own.runs.finished(name).summary()["val"]["MnR"] for own in (jobs.workspace, alone))
        assert ours == pytest.approx(theirs, abs=0.1)  # The workers may use another number of threads.


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_job_finishes_when_a_worker_is_lost(jobs, scheduler, number):
    address, (lost, _) = scheduler
    job = jobs.start(*jobs.extract, "--scheduler", address)
    jobs.wait_until(lambda: jobs.events("frame").count(lost.pid) >= 8)
    os.kill(lost.pid, number)
    assert jobs.finish(job)["failures"] == []
    jobs.assert_whole()
    if number == signal.SIGTERM:  # What it had finished was saved, and its successor did not do that again.
        assert len(jobs.events("frame")) < 80 + 8


def test_local_worker_processes_share_the_work_and_end_with_the_job(jobs):
    jobs.finish(jobs.start(*jobs.extract, "--workers", 2, seconds=0.05))
    jobs.assert_whole()
    assert len(set(jobs.events("frame"))) == 2

    def running(pid):
        return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE

    jobs.wait_until(lambda: not any(map(running, set(jobs.events("frame")))))


def test_shards_that_start_together_agree_and_read_each_file_once(jobs):
    results = list(map(jobs.finish, [jobs.start(*jobs.extract, "--shard", f"{index}/4") for index in range(4)]))
    jobs.assert_whole()
    assert all(own["computed"] for result in results for own in result["features"].values())
    assert (len(jobs.events("frame")), len(jobs.events("caption"))) == (80, 80)
    records = [read_table(path)["name"].to_pylist() for path in jobs.workspace.cache.fingerprints.glob("*/*.parquet")]
    assert set(Counter(name for record in records for name in record if name.endswith(b".mp4")).values()) == {1}


def test_a_dataset_is_not_used_until_its_last_shard_has_run(jobs, workspace):
    first = workspace.extract("d", shard="0/2", **jobs.options)
    (status,) = workspace.status("d")["datasets"]
    for label, own in status["features"].items():
        assert 0 < own["cached"] == first["features"][label]["computed"] < own["cached"] + own["missing"]
    assert (status["videos"], status["failures"]) == (40, [])
    with pytest.raises(InputError, match="have not run yet"):
        workspace.train("d", name="run")
    workspace.extract("d", shard="1/2")
    jobs.assert_whole()


def test_status_shows_new_videos_that_wait_for_a_shard(jobs, workspace, clips):
    workspace.extract("d", videos=clips.videos, experts=jobs.options["experts"])
    for index in range(8):
        shutil.copy(jobs.options["videos"] / f"{index}.mp4", clips.videos)
    for shard, expected in (("0/2", (6, 8)), ("1/2", (14, 0))):
        workspace.extract("d", shard=shard)
        (status,) = workspace.status("d")["datasets"]
        assert (status["videos"], status["changed_videos"]) == expected


@pytest.mark.parametrize("text", ["4/4", "1", "-1/4", "0/0", "a/b"])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(InputError, match="from 0 to N - 1"):
        Shard.parse(text)


@pytest.mark.parametrize("options", [{"slurm": {}}, {"workers": 0}, {"workers": 2, "scheduler": "tcp://127.0.0.1:1"}])
def test_wrong_places_to_run_are_refused(jobs, workspace, options):
    with pytest.raises(InputError, match=r"--slurm|--workers"):
        workspace.extract("d", **jobs.options, **options)


def test_two_jobs_that_want_the_same_teacher_both_succeed(jobs, workspace):
    fill(workspace)
    options = ["--teachers=words", "--epochs=40", "--width=16", "--device=cpu"]
    results = list(map(jobs.finish, [jobs.start("distill", "toy", "--name", name, *options) for name in "ab"]))
    assert results[0]["teachers"] == results[1]["teachers"]
    assert len(workspace.runs.names()) == 3
    torch.testing.assert_close(
        *(load_file(workspace.runs.finished(name).weights_path) for name in "ab"), atol=0, rtol=0
    )
