"""--slurm with real workers on loopback, under stand-ins for SLURM's commands."""

import os
import time

import pytest

from teachtext.base.errors import InputError, TeachTextError
from teachtext.cluster import runner, slurm
from teachtext.cluster.compute import Compute
from teachtext.cluster.connect import connect
from tests.cluster import pretend_slurm

SETTINGS = {
    "cores": 2,
    "memory": "4GB",
    "scheduler_options": {"host": "127.0.0.1"},
    "worker_extra_args": ["--host=127.0.0.1"],
}


@pytest.fixture
def queue(tmp_path, monkeypatch):
    folder = tmp_path / "queue"
    pretend_slurm.install(folder)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "QUEUE_SECONDS", 0.3)
    monkeypatch.setattr(runner, "CHECK_SECONDS", 0.1)
    yield folder
    for job in pretend_slurm.running(folder):
        pretend_slurm.cancel(job)


def wait_until(condition, meanwhile=lambda: None):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        meanwhile()
        time.sleep(0.1)


def test_a_job_of_two_workers_that_ends_is_replaced_and_the_last_is_cancelled(queue, tmp_path):
    with connect(Compute(slurm={**SETTINGS, "processes": 2}), tmp_path) as cluster:
        wait_until(lambda: len(cluster.client.nthreads()) == 2, cluster.replace_workers)
        (first,) = pretend_slurm.submitted(queue)
        pretend_slurm.cancel(first)
        wait_until(lambda: not cluster.client.nthreads())
        assert sorted(cluster.run("sums", "number", lambda job, part: sum(part), [1, 2, 3], 1)) == [1, 2, 3]
    assert len(pretend_slurm.submitted(queue)) == 2
    wait_until(lambda: not pretend_slurm.running(queue))


def test_a_job_that_dies_before_its_worker_connects_is_replaced_also_without_tls(queue, tmp_path, caplog):
    die_once = [f"mkdir {tmp_path}/first && exit 1"]
    settings = {**SETTINGS, "job_script_prologue": die_once, "security": False, "nanny": False}
    with connect(Compute(slurm=settings), tmp_path) as cluster:
        wait_until(cluster.client.nthreads, cluster.replace_workers)
        assert cluster.client.scheduler.address.startswith("tcp://127.0.0.1")
    assert len(pretend_slurm.submitted(queue)) == 2
    assert "can run code as you" in caplog.text


def test_jobs_that_always_die_end_the_command_with_a_message(queue, tmp_path):
    compute = Compute(slurm={**SETTINGS, "jobs": 2, "job_script_prologue": ["exit 1"]})
    message = r"SLURM jobs in a row gave no worker.* see its log in .*logs"
    with pytest.raises(TeachTextError, match=message), connect(compute, tmp_path) as cluster:
        cluster.run("sums", "number", lambda job, part: sum(part), [1], 1)
    assert len(pretend_slurm.submitted(queue)) in (6, 7)


def test_no_job_is_taken_for_ended_while_squeue_fails(queue, tmp_path, caplog):
    (queue / "squeue").write_text("#!/bin/sh\necho timed out >&2; exit 1")
    with connect(Compute(slurm={**SETTINGS, "job_script_prologue": ["sleep 600"]}), tmp_path) as cluster:
        wait_until(lambda: caplog.text.count("squeue failed (timed out)") >= 2, cluster.replace_workers)
    assert len(pretend_slurm.submitted(queue)) == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"queue": "closed"}, "SLURM refuses the job .*invalid partition"),
        ({"security": "no"}, "Give true or false"),
        ({"processes": "2"}, "whole number"),
        ({"jobs": 0}, "whole number"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_wrong_settings_are_refused_at_once(setting, message, queue, tmp_path):
    with pytest.raises(InputError, match=message), connect(Compute(slurm={**SETTINGS, **setting}), tmp_path):
        pass
    assert pretend_slurm.submitted(queue) == []


def test_the_job_script_follows_the_settings_and_uses_private_keys(queue, tmp_path):
    settings = {"jobs": 3, "cores": 8, "queue": "gpu", "job-extra-directives": ["--gres=gpu:1"]}
    with slurm.slurm_jobs({**SETTINGS, **settings, "job_script_prologue": ["exit"]}, tmp_path):
        assert {path.stat().st_mode & 0o077 for path in tmp_path.glob(".*key*")} == {0}
    scripts = {path.read_text() for path in queue.glob("*.job")}
    assert len(scripts) == 3  # Each names its worker differently.
    script = scripts.pop()
    for part in ("#SBATCH -p gpu", "#SBATCH --cpus-per-task=8", "#SBATCH --gres=gpu:1", "tls://", "--tls-key"):
        assert part in script
    assert script.rindex("--nthreads=1") > script.index("--nthreads")
