import time
from collections import Counter

import psutil
import pytest

from teachtext.media import decoder_pool as decoders
from teachtext.media.decoder_pool import Decoded, DecodeJob, Finished, decode_all
from teachtext.media.requests import FrameRequest
from tests.tiny import write_video

REQUESTS = [FrameRequest(frames=4, resize=(16, 16))]
# The real decoder process, except that it goes wrong in bad.mp4, after one sample.
FAULTY = """
import os, resource, signal, time
from teachtext.media import decoder_pool as decoders
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
real = decoders.decode
def decode(path, *arguments):
    for item in real(path, *arguments):
        yield item
        if path.name == "bad.mp4":
            {fault}
decoders.decode = decode
decoders.serve()
"""


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize(
    ("fault", "reason", "lasting"),
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crashed the decoder (SIGSEGV)", True),
        ("os.kill(os.getpid(), signal.SIGKILL)", "lack of memory", False),
        ("time.sleep(600)", "made no progress", True),
        ("raise PermissionError('denied')", "PermissionError: denied", False),
        ("raise decoders.BadVideoError('it is damaged')", "it is damaged", True),
        ("raise decoders.BadSoundError('its sound is damaged')", "its sound is damaged", True),
    ],
    ids=["crash", "killed", "hang", "machine", "file", "sound"],
)
def test_a_decoder_that_goes_wrong_fails_one_video_alone(fault, reason, lasting, processes, tmp_path, monkeypatch):
    monkeypatch.setattr(decoders, "COMMAND", [*decoders.COMMAND[:-1], FAULTY.format(fault=fault)])
    jobs = [DecodeJob(write_video(tmp_path / f"{name}.mp4"), REQUESTS) for name in ("a", "bad", "b", "c")]
    samples, outcomes = Counter(), {}
    for job, message in decode_all(jobs, processes):
        if isinstance(message, Decoded):
            samples[job] += 1
        else:
            outcomes[job] = message
        # Patience is short only once the hang has begun, so that a slow start on a busy machine is no stall.
        hanging = "sleep" in fault and samples[1] and 1 not in outcomes and len(outcomes) == 2 * processes - 1
        monkeypatch.setattr(decoders, "STALL_SECONDS", 0.5 if hanging else 120.0)
    bad = outcomes.pop(1)
    assert reason in bad.error
    assert bad.lasting == lasting
    assert outcomes == dict.fromkeys((0, 2, 3), Finished())
    assert samples == {0: 4, 1: 1, 2: 4, 3: 4}


def test_a_slow_encoder_is_not_taken_for_a_stall(tmp_path, monkeypatch):
    monkeypatch.setattr(decoders, "BYTES_AHEAD", 1)
    messages = decode_all([DecodeJob(write_video(tmp_path / "clip.mp4"), REQUESTS)], 1)
    next(messages)
    monkeypatch.setattr(decoders, "STALL_SECONDS", 1.5)
    time.sleep(2)
    assert [message for _, message in messages][3:] == [Finished()]


def test_stopping_early_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr(decoders, "BYTES_AHEAD", 1)
    before = set(psutil.Process().children())
    messages = decode_all([DecodeJob(write_video(tmp_path / "clip.mp4"), REQUESTS)] * 20, 2)
    next(messages)
    assert set(psutil.Process().children()) - before
    messages.close()
    assert set(psutil.Process().children()) <= before
