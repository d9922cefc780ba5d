"""What worker processes get from the program that starts them, and what they leave behind."""

import importlib
import logging
import threading

import psutil
from distributed import Scheduler
from distributed.core import Status

from teachtext.base import devices, plugins
from teachtext.cluster.compute import Compute
from teachtext.cluster.connect import connect

LAB = """
from teachtext.base import devices, plugins

NAMED_BEFORE_IMPORT = "lab_tasks" in plugins.allowed()

def task(job, part):
    devices.announce_device(devices.choose_device(job.device))
    losses = plugins.Registry(kind="loss", group="none", base="builtins:object", built_in={})
    return NAMED_BEFORE_IMPORT, losses.stored("lab_losses:Mine").__name__
"""


def test_workers_find_the_user_s_modules_speak_once_and_leave_nothing(tmp_path, monkeypatch, caplog):
    (tmp_path / "lab_tasks.py").write_text(LAB)
    (tmp_path / "lab_losses.py").write_text("class Mine: pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_named_modules", {"lab_tasks", "lab_losses"})
    devices.forget_announcements()
    caplog.set_level(logging.INFO)
    children, threads = psutil.Process().children(), set(threading.enumerate())

    with connect(Compute(workers=2, device="cpu"), tmp_path) as cluster:
        results = cluster.run("lab", "item", importlib.import_module("lab_tasks").task, range(4), 1)

    assert results == [(True, "Mine")] * 4
    assert [message[:14].rstrip(".,") for message in caplog.messages] == ["Using the CPU"]  # And none of Dask's.
    assert psutil.Process().children() == children
    assert all(scheduler.status == Status.closed for scheduler in Scheduler._instances)
    assert [thread.name for thread in set(threading.enumerate()) - threads if "loop" in thread.name.lower()] == []
