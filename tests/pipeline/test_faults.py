"""Kills, full disks, bad decoders and damage cost no finished work, and nothing half-written is read."""

import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from teachtext.media import decoder_pool as decoders
from tests import plain
from tests.synthetic import fill

# Forks one extraction after another from a process that has done the imports, and kills each at a random moment.
KILLER = """
import os, random, signal, sys, time
import torch, zarr
from teachtext import Workspace, cli
from teachtext.cluster import connect
from teachtext.store import writer
from teachtext.pipeline import text_task, video_task
from tests import plain

writer.SAVE_SECONDS, text_task.FIRST_CALL, text_task.SECONDS_PER_CALL = 0, 2, 0
log, chance, kills = os.environ["PLAIN_LOG"], random.Random(0), 0
open(log, "w").close()
for attempt in range(20):
    before = os.path.getsize(log)
    if not (child := os.fork()):
        try:
            cli.main(sys.argv[1:])
        finally:
            os._exit(0)
    # Every fourth kill lands in start-up, and the others among the encoding and writing.
    deadline, events = time.monotonic() + 20, chance.randint(5, 12) if attempt % 4 else 0
    while open(log).read()[before:].count("\\n") < events and time.monotonic() < deadline:
        time.sleep(0.002)
    time.sleep(chance.uniform(0, 0.06))
    os.kill(child, signal.SIGKILL)
    kills += os.WIFSIGNALED(os.waitpid(child, 0)[1])
    assert not Workspace().cache.features.exists() or Workspace().cache_verify()["damaged"] == []
print(kills)
"""

FAULTY_DECODER = """
import os, signal, time
from teachtext.media import decoder_pool as decoders

decode = decoders.decode

def faulty(path, *arguments):
    if path.name == "7.mp4":
        os.kill(os.getpid(), signal.SIGSEGV)
    if path.name == "20.mp4":
        time.sleep(600)
    return decode(path, *arguments)

decoders.decode = faulty
decoders.serve()
"""

SMALL_GPU = """
import sys, torch
from teachtext.cli import main
from tests import plain

def limited(encode):
    def call(self, inputs):
        if len(inputs) > int(sys.argv[1]):
            raise torch.OutOfMemoryError
        return encode(self, inputs)
    return call

plain.Colours.encode, plain.Checksums.encode = limited(plain.Colours.encode), limited(plain.Checksums.encode)
main(sys.argv[2:])
"""

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def counts(result, state):
    return [own[state] for own in result["features"].values()]


def assert_a_rerun_computes_only_what_is_missing(jobs):
    (status,) = jobs.workspace.status("d")["datasets"]
    missing = [own["missing"] for own in (status["features"] | status["pending"]).values()]
    jobs.log.unlink(missing_ok=True)
    assert counts(jobs.finish(jobs.start("extract", "d")), "computed") == missing
    assert [len(jobs.events("frame")) // 2, len(jobs.events("caption"))] == missing
    jobs.assert_whole()
    return missing


def test_after_twenty_kills_at_random_moments_the_cache_is_that_of_an_unbroken_run(jobs):
    assert jobs.finish(jobs.python("-c", KILLER, *jobs.extract, seconds=0.02, **PIPES)) == 20
    assert sum(assert_a_rerun_computes_only_what_is_missing(jobs)) < 120


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_an_interrupted_extraction_saves_its_finished_videos(jobs, number):
    job = jobs.start(*jobs.extract, seconds=0.1)
    jobs.wait_until(lambda: len(jobs.events("frame")) >= 16)
    job.send_signal(number)
    assert "Finished work is saved" in jobs.finish(job, status=130)
    assert 0 < assert_a_rerun_computes_only_what_is_missing(jobs)[0] <= 34


def test_worker_processes_save_when_every_process_of_the_job_is_terminated(jobs):
    job = jobs.start(*jobs.extract, "--workers=2", seconds=0.3)
    jobs.wait_until(lambda: len(jobs.events("frame")) >= 12)
    for process in [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    jobs.finish(job, status=130)
    assert 0 < assert_a_rerun_computes_only_what_is_missing(jobs)[0] <= 36


def test_a_hanging_decoder_does_not_hold_up_saving_or_stopping(jobs):
    script = (
        "import sys; from teachtext.cli import main; from teachtext.media import decoder_pool as decoders; "
        f"decoders.COMMAND = [sys.executable, '-c', {FAULTY_DECODER!r}]; main()"
    )
    job = jobs.python("-c", script, *jobs.extract, **PIPES)
    jobs.wait_until(lambda: len(jobs.events("frame")) >= 26)  # The 13 videos before the one that hangs.
    time.sleep(2)
    job.terminate()
    assert "did not stop in time" not in jobs.finish(job, status=130)
    assert counts(jobs.workspace.status("d")["datasets"][0], "cached")[0] >= 13


def test_a_video_whose_features_are_not_finite_fails_alone(jobs, workspace, monkeypatch):
    encode = plain.Colours.encode

    def overflowing(self, samples):
        return [own._replace(values=own.values * (1e6 if own.values[0, 0] < 3 else 1)) for own in encode(self, samples)]

    monkeypatch.setattr(plain.Colours, "encode", overflowing)
    result = workspace.extract("d", **jobs.options)
    assert [(own["video"], "float16" in own["reason"]) for own in result["failures"]] == [("0.mp4", True)]
    assert counts(result, "computed") == [39, 80]


def test_a_terminated_training_saves_its_state(jobs, workspace):
    fill(workspace)
    job = jobs.start("train", "toy", "--name=run", "--epochs=100000", "--width=8")
    jobs.wait_until(workspace.runs.names)
    job.terminate()
    jobs.finish(job, status=130)
    assert (workspace.path / "runs/run/resume.safetensors").exists()


def test_a_full_disk_gives_a_message_and_leaves_nothing_half_written(jobs, workspace):
    workspace.extract("d", **{**jobs.options, "text": None})

    def refuse_large_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    message = jobs.finish(jobs.start(*jobs.extract, preexec_fn=refuse_large_files), status=1)
    assert "free disk space" in message
    assert "Traceback" not in message
    assert list(workspace.cache.root.rglob(".tmp*")) == []
    assert assert_a_rerun_computes_only_what_is_missing(jobs) == [0, 80]


def test_a_video_that_crashes_or_hangs_the_decoder_fails_alone_until_it_is_retried(jobs, workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(decoders, "COMMAND", [sys.executable, "-c", FAULTY_DECODER])
        patch.setattr(decoders, "STALL_SECONDS", 5)
        failures = {own["video"]: own["reason"] for own in workspace.extract("d", **jobs.options)["failures"]}
    assert failures.keys() == {"7.mp4", "20.mp4"}
    assert ("SIGSEGV" in failures["7.mp4"], "no progress" in failures["20.mp4"]) == (True, True)
    assert counts(workspace.extract("d"), "failed") == [2, 0]
    assert counts(workspace.extract("d", retry_failed=True, dry_run=True), "to_compute") == [2, 0]
    retried = workspace.extract("d", retry_failed=True)
    assert (counts(retried, "computed"), retried["failures"]) == ([2, 0], [])
    jobs.assert_whole()


def test_a_gpu_that_runs_out_of_memory_gets_smaller_batches(jobs):
    assert "too little memory" in jobs.finish(jobs.python("-c", SMALL_GPU, 0, *jobs.extract, **PIPES), status=1)
    jobs.finish(jobs.python("-c", SMALL_GPU, 1, *jobs.extract, "--json", **PIPES))
    jobs.assert_whole()


def test_two_jobs_that_want_the_same_features_both_succeed(jobs):
    for result in map(jobs.finish, [jobs.start(*jobs.extract, seconds=0.02) for _ in range(2)]):
        assert counts(result, "failed") == [0, 0]
    jobs.assert_whole()


@pytest.mark.parametrize("harm", ["delete", "overwrite"])
def test_the_next_extract_repairs_a_damaged_chunk(jobs, workspace, harm):
    shutil.copytree(jobs.reference.path, workspace.path)
    (chunk,) = workspace.cache.features.glob("*Colours*/segments/*/values/c.0.0")
    if harm == "delete":
        chunk.unlink()
    else:
        chunk.write_bytes(bytes(chunk.stat().st_size))
    assert counts(jobs.finish(jobs.start("extract", "d", "--plugin=tests.plain")), "computed") == [40, 0]
    jobs.assert_whole()


def test_a_dry_run_computes_and_records_nothing(jobs, workspace):
    assert counts(workspace.extract("d", dry_run=True, **jobs.options), "to_compute") == [40, 80]
    assert (workspace.datasets.names(), workspace.cache.features.exists()) == ([], False)
