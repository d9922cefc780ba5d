"""`teachtext serve FOLDER`."""

import json
import os
import sys
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from teachtext import Workspace
from teachtext.base.errors import InputError
from teachtext.workspace.indexing import dataset_for, default_experts
from tests import plain, tiny
from tests.web.serving import served


def get(address):
    try:
        return json.load(urlopen(address))
    except HTTPError as error:
        return {"status": error.code, **json.load(error)}


def until(address, holds):
    for _ in range(1200):
        if holds(answer := get(address)):
            return answer
        time.sleep(0.1)
    pytest.fail(f"It stays at {answer}")


def states(about):
    return [stage["state"] for stage in about["indexing"]]


def test_a_folder_is_searched_while_it_is_indexed_and_the_next_serve_goes_on_from_anywhere(clips, encoders, tmp_path):
    (clips.videos / "empty.mp4").touch()
    log, here, there = tmp_path / "log", tmp_path / "here", tmp_path / "there"
    env = {**os.environ, "XDG_DATA_HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path), "PLAIN_LOG": str(log)}
    arguments = [clips.videos, "--experts", f"{encoders.siglip},{plain.EXPERT},no-such-expert"]
    for folder in (here, there):
        folder.mkdir()

    with served(*arguments, cwd=here, env={**env, "PLAIN_SECONDS": "0.4"}) as address:
        assert get(f"{address}api/search?q=red")["status"] == 503
        about = until(f"{address}api/about", lambda about: about["indexing"][1]["done"] >= 2)
        assert states(about) == ["done", "encoding", "waiting"]
        assert [failure["video"] for failure in about["indexing"][0]["failures"]] == ["empty.mp4"]
    workspace = Workspace(tmp_path / "teachtext" / "workspace")
    assert plain.EXPERT in workspace.datasets.pins("videos").experts
    assert 0 < log.read_text().count("frame") < 6 * 8

    with served(*arguments, cwd=there, env=env) as address:
        about = until(f"{address}api/about", lambda about: about["ready"] and states(about)[-1] == "failed")
        assert states(about) == ["done", "done", "failed"]
        assert "no-such-expert" in about["indexing"][2]["error"]
        assert len(get(f"{address}api/search?q=red")["results"]) == 6
    features = workspace.extract("videos", dry_run=True)["features"]
    assert [own["to_compute"] for own in features.values()] == [0, 0, 0]
    assert not [*here.iterdir(), *there.iterdir()]


def test_a_folder_without_videos_says_so_on_the_page(workspace, tmp_path):
    (tmp_path / "none").mkdir()
    with served(tmp_path / "none", "--workspace", workspace.path) as address:
        assert "no videos under" in until(f"{address}api/search?q=a", lambda answer: answer["status"] != 503)["error"]


def test_a_dataset_is_named_after_its_folder_and_never_takes_anothers_place(workspace, tmp_path, monkeypatch):
    first, second = tmp_path / "My films", tmp_path / "b" / "My films"
    for folder in (first, second):
        tiny.write_video(folder / "a.mp4")
    workspace.extract("My-films", videos=first, experts=plain.EXPERT)
    assert [dataset_for(own, workspace.datasets) for own in (first, second)] == ["My-films", "My-films-2"]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "My-films").mkdir()
    assert [workspace.folder_to_index(own) for own in ("My-films", "My films")] == [None, first]
    with pytest.raises(InputError, match="not a folder"):
        workspace.serve(first / "a.mp4")
    with pytest.raises(InputError, match="use extract"):
        workspace.serve("My-films", experts="speech")


def test_a_postponed_expert_keeps_its_place_and_is_not_run(workspace, clips):
    other = "tests.plain:OtherColours"
    workspace.extract("d", videos=clips.videos, experts=[plain.EXPERT, other])
    tiny.write_video(clips.videos / "new.mp4", (9, 99, 9))
    workspace.extract("d", postpone=other)
    assert [own["to_compute"] for own in workspace.extract("d", dry_run=True)["features"].values()] == [0, 1]


def test_a_dataset_keeps_its_aligned_expert_and_a_new_one_gets_the_default(workspace, clips, encoders):
    assert default_experts(workspace.datasets.pins("d"))[:2] == ["siglip2", "speech"]
    workspace.extract("d", videos=clips.videos, experts=encoders.siglip)
    assert default_experts(workspace.datasets.pins("d"))[:2] == [encoders.siglip, "speech"]
