"""Make workspace.tar.xz and expected.json with the released code, commit 5dc4ca0. Later code must not make them.

git worktree add /tmp/release 5dc4ca0
PYTHONPATH=/tmp/release python tests/released/make.py
"""

import csv
import json
import shutil
import signal
import tarfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from teachtext import Workspace
from teachtext.train.step import Step
from tests import tiny
from tests.search.world import World
from tests.ts2net.conftest import write_frames

HERE, ROOT = Path(__file__).parent, Path("/tmp/teachtext-stored")
QUERIES = {"d": ["w1 w2", "w7"], "bars": ["moves to the left"]}
QUICK = {"epochs": 2, "batch_size": 16}
SMALL = {**QUICK, "text_clusters": 2, "expert_clusters": 2}
CE = {**SMALL, "model": "ce+", "width": 8}
# Each command is a method of Workspace, a dataset and the options.
FINISHED = [
    ("train", "d", {"name": "zero", "model": "zero-shot"}),
    ("train", "d", {"name": "aligned", "model": "aligned", **QUICK}),
    ("train", "d", {"name": "moee", "model": "moee", "text": "words", **SMALL}),
    ("train", "d", {"name": "ce", "text": "words", **CE}),
    ("train", "d", {"name": "mmt", "model": "mmt", "width": 8, "layers": 1, "text_clusters": 2, **QUICK}),
    ("train", "d", {"name": "joined", "text": "look,words", **CE}),
    ("train", "d", {"name": "recipe", "recipe": "msrvtt/ce", "width": 8, **SMALL}),
    ("train", "d", {"name": "series", "text": "look", "experts": "look", "seeds": 2, **CE}),
    ("distill", "d", {"name": "student", "text": "words", "teachers": "look,words", "denoise": 20, **CE}),
    ("distill", "d", {"name": "students", "text": "look", "experts": "look", "teachers": "words", "seeds": 2, **CE}),
    ("train", "bars", {"name": "ts2net", "model": "ts2net", "epochs": 1, "batch_size": 4}),
]
UNFINISHED = [
    ("train", "d", {"name": "stopped", "text": "words", **CE, "epochs": 3, "seed": 5}),
    ("distill", "d", {"name": "stopped-student", "text": "look", "teachers": "ce,moee", **CE, "epochs": 3}),
]
INDEXED = ("aligned", "student", "ts2net")  # With the zero-shot scorer. More would double the archive.
STOP_AFTER = 4  # An epoch has three steps.


def add_words(workspace):
    world = World(workspace).add(48, "train").add(16, "val").add(16, "test")
    world.put("long.mp4", world.frames([7] * 16, seconds=5))  # It is searched by window.
    np.savez(ROOT / "extra.npz", **{video.name: world.random.normal(size=(2, 4)) for video in world.videos})
    workspace.import_("d", ROOT / "extra.npz")
    (ROOT / "extra.npz").unlink()


def add_bars(workspace):
    """Real files, through extract, with the tokens of a tiny CLIP. The files are not kept."""
    (videos := ROOT / "videos").mkdir()
    rows, random = [["video", "caption", "split"]], np.random.default_rng(0)
    for number, split in enumerate(["train"] * 8 + ["val"] * 2 + ["test"] * 4):
        write_frames(videos / f"{number}.mov", random.integers(0, 256, (2, 32, 32, 3), np.uint8))
        rows.append([f"{number}.mov", " ".join(random.choice(tiny.WORDS.split(), 3)), split])
    with (videos / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    clip = tiny.tiny_clip(ROOT / "clip", num_hidden_layers=4, hidden_size=8, intermediate_size=8)
    options = {"experts": f"hf-tokens:{clip}", "frames": 2, "precision": "float32"}
    workspace.extract("bars", videos=videos, captions=videos / "captions.csv", **options)
    shutil.rmtree(videos)


def run_command(workspace, command):
    method, dataset, options = command
    return getattr(workspace, method)(dataset, **options)


def interrupt(workspace, command):
    """Press Ctrl-C in the second epoch. The weights are halved first, so that starting over gives another result."""
    steps, original = [], Step.__call__

    def counted(step, batch):
        steps.append(original(step, batch))
        if len(steps) == STOP_AFTER:
            with torch.no_grad():
                for tensor in step.model.parameters():
                    tensor /= 2
            signal.raise_signal(signal.SIGINT)
        return steps[-1]

    try:
        with patch.object(Step, "__call__", counted):
            run_command(workspace, command)
    except KeyboardInterrupt:
        return
    raise AssertionError(f"{command} was not interrupted")


def searched(workspace, dataset, run=None, top=4):
    answers = workspace.search(dataset, QUERIES.get(dataset, QUERIES["d"]), run=run, top=top)
    for result in (result for answer in answers for result in answer["results"]):
        del result["stale"]  # That depends on the video files, and not on what is stored.
    return answers


def scored(workspace, name):
    (result,) = workspace.evaluate(name)
    return {key: result[key] for key in ("model", "videos", "queries", "left_out", "qb_norm", "t2v", "v2t")}


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    ROOT.mkdir()
    workspace = Workspace(ROOT / "workspace")
    add_words(workspace)
    add_bars(workspace)
    for command in FINISHED:
        run_command(workspace, command)
    for command in UNFINISHED:
        interrupt(workspace, command)
    status = workspace.status()
    runs = {run["run"]: run for run in status["runs"] if run["finished"]}
    assert runs["aligned"]["qb_norm"]
    assert workspace.runs.finished("student").dropped()
    workspace.export("aligned", to=ROOT / "bundle")
    expected = {
        "checkpoint": str(ROOT / "clip"),
        "finished": FINISHED,
        "unfinished": UNFINISHED,
        "status": status,
        "evaluate": {name: scored(workspace, name) for name in runs},
        "search": {name: searched(workspace, runs[name]["dataset"], name) for name in INDEXED},
        "indexed": INDEXED,
        "zero_shot": searched(workspace, "d"),
        "bundle": searched(workspace, ROOT / "bundle"),
        "resumed": {},
    }
    with tarfile.open(HERE / "workspace.tar.xz", "w:xz") as archive:
        for path in sorted(ROOT.iterdir()):
            archive.add(path, path.name, filter=anonymous)
    expected["search"] |= {name: searched(workspace, run["dataset"], name) for name, run in runs.items()}
    for command in UNFINISHED:
        name = run_command(workspace, command)["run"]
        results = workspace.search("d", QUERIES["d"][0], run=name, top=100, qb_norm=False)
        scores = {result["video"]: result["score"] for result in results}
        expected["resumed"][name] = {"evaluate": scored(workspace, name), "query": QUERIES["d"][0], "scores": scores}
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
