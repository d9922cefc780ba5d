import os
import shutil
import socket

import pytest

from teachtext.base.errors import InputError
from teachtext.base.fingerprints import file_key
from teachtext.experiments.runs import Runs
from teachtext.pipeline import subtitles
from tests import tiny
from tests.search.world import scores
from tests.web.pages import LONG, MARKUP, SAID
from tests.web.serving import client_of


@pytest.fixture
def client(workspace, world, tmp_path):
    world.source = {"videos": str(tmp_path / "videos")}
    for name in ("sub/a b#?.mp4", "private.mp4"):
        tiny.write_video(tmp_path / "videos" / name)
    world.put("sub/a b#?.mp4", world.frames([0, 0], 0.2), file_key(tmp_path / "videos/sub/a b#?.mp4"))
    return client_of(workspace, "d", hosts=["Allowed.test"])


def test_the_endpoint_answers_as_search_does_and_follows_new_runs_and_videos(workspace, world, client):
    assert client.get("/api/about").json.items() >= {"dataset": "d", "videos": 49, "runs": [None]}.items()
    world.train(bank=True)
    world.put("new.mp4", world.frames([1]))
    for asked, options in [
        ("", {}),
        ("&run=run", {"run": "run"}),
        ("&run=run&qb_norm=false", {"run": "run", "qb_norm": False}),
    ]:
        answer = client.get(f"/api/search?q=w1&top=60{asked}").json
        assert scores(answer["results"]) == scores(workspace.search("d", "w1", top=60, **options))
        assert (answer["run"], len(answer["results"])) == (options.get("run"), 50)


def test_a_query_looks_at_no_run_but_its_own(workspace, world, client, monkeypatch):
    run = world.train()
    for copy in ("a", "z"):
        shutil.copytree(workspace.runs.folder(run), workspace.runs.folder(copy))
    for asked in ("", "&run=run"):
        client.get(f"/api/search?q=w1{asked}")
    looked_at, has = set(), Runs.has
    monkeypatch.setattr(Runs, "has", lambda runs, name: looked_at.add(name) or has(runs, name))
    for asked in ("", "&run=", "&run=run"):
        assert client.get(f"/api/search?q=w1{asked}").status_code == 200
    assert looked_at == {run}
    for wrong in ("gone", "..", "a%00", "run/../run", "x" * 300):
        assert client.get(f"/api/search?q=w1&run={wrong}").status_code == 404


@pytest.mark.parametrize(
    ("asked", "status", "message"),
    [
        ("q=+", 400, "0 characters"),
        ("q=w1&top=0", 400, "1 to 1000"),
        ("q=w1&top=many", 400, "1 to 1000"),
        ("q=w1&windows=maybe", 400, "true or false"),
        ("q=w1&topp=3", 400, "no parameter 'topp'"),
        ("q=w1&q=w2", 400, "given 2 times"),
        ("q=w1&like=0", 400, "either q"),
        ("q=w1&only=smell", 400, "no source 'smell'"),
        ("q=w1&after=soon", 400, "not a date"),
        ("q=w1&in=nowhere", 400, "Give a folder, a video or a pattern"),
        ("q=w1&after=2024&before=2024", 400, "choose a later end"),
        ("like=0", 404, "no such video"),
        ("q=w1&run=other", 404, "no run 'other'"),
    ],
)
def test_a_bad_request_gets_its_cause_as_json(archive, asked, status, message):
    response = client_of(archive.workspace, "d").get(f"/api/search?{asked}")
    assert (response.status_code, message in response.json["error"]) == (status, True)


def test_a_result_leads_to_its_picture_and_to_ranges_of_its_file(world, client, tmp_path):
    path = tmp_path / "videos" / "sub/a b#?.mp4"
    (result,) = client.get("/api/search?q=w0&top=1&only=pictures").json["results"]
    assert client.get(result["thumbnail"]).data[6:10] == b"JFIF"
    playback = client.get(result["playback"]).json
    part = client.get(playback["file"], headers={"Range": "bytes=10-19"})
    assert (part.status_code, part.mimetype, part.data) == (206, "video/mp4", path.read_bytes()[10:20])
    assert [client.get(playback["pieces"]["url"] + own).status_code for own in "01"] == [200, 404]
    path.write_text("no longer a video")
    assert client.get(result["playback"]).status_code == 404
    key = world.put("sub/a b#?.mp4", world.frames([0]), file_key(path)).key
    assert client.get(f"/videos/{key}").status_code == 422
    path.unlink()
    assert "not in the videos folder" in client.get(f"/videos/{key}").json["error"]


def test_a_name_that_is_not_utf8_is_served(world, client, tmp_path):
    name = os.fsdecode(b"caf\xe9\n.mp4")
    tiny.write_video(tmp_path / "plain.mp4", (0, 0, 200)).rename(tmp_path / "videos" / name)
    world.put(name, world.frames([9] * 9), file_key(tmp_path / "videos" / name))
    (result,) = client.get("/api/search?q=w9&top=1&only=pictures").json["results"]
    assert (result["video"], client.get(result["playback"] + "/file").status_code) == (name, 200)


def test_only_the_datasets_videos_are_served(world, client):
    (result,) = client.get("/api/search?q=w0&top=1&only=pictures").json["results"]
    for path in ("/videos/private.mp4/file", "/private.mp4", "/page/../server.py", f"/videos/{'0' * 32}/file"):
        assert client.get(path).status_code == 404
    assert client.get(result["thumbnail"]).status_code == 200
    world.videos.pop()
    world.save()
    assert client.get(result["thumbnail"]).status_code == 404


def test_other_host_names_and_other_sites_are_refused(client):
    hosts = {"localhost:8000": 200, "127.0.0.1": 200, "[::1]:80": 200, "allowed.TEST": 200, "other.test": 403, "[": 403}
    assert {host: client.get("/", headers={"Host": host}).status_code for host in hosts} == hosts
    assert client.get("/api/about", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_a_port_in_use_is_named(workspace, world):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="another --port"):
        workspace.serve("d", port=taken.getsockname()[1])


def test_a_bundle_keeps_its_words_and_marks_a_replaced_file(archive, tmp_path):
    bundle = archive.workspace.export("d", to=tmp_path / "bundle")["to"]
    (tmp_path / "videos" / "talks").mkdir(parents=True)
    shutil.copy(archive.folder / LONG, tmp_path / "videos" / LONG)
    shutil.copy(archive.folder / LONG, tmp_path / "videos" / "plain.mp4")
    client = client_of(archive.workspace, bundle, tmp_path / "videos")
    said, captioned, replaced = (client.get(f"/api/search?q={own}").json["results"][0] for own in ("zebra", "w4", "w0"))
    assert (said["video"], said["stale"], replaced["stale"], captioned["caption"]) == (LONG, False, True, MARKUP)
    lines = client.get(f"{said['playback']}/transcript").json["lines"]
    assert [(own["start"], own["end"], own["text"]) for own in lines] == SAID
    error = client.get(replaced["playback"]).json["error"]
    assert ("--videos" in error, "extract" in error) == (True, False)


@pytest.mark.parametrize("span", ["", "start=0&end=601", "start=5&end=2", "start=nan&end=2"])
def test_a_moment_to_save_needs_a_sensible_span(archive, span):
    assert client_of(archive.workspace, "d").get(f"/videos/{archive.keys[LONG]}/cut?{span}").status_code == 400


def test_subtitles_beside_one_copy_are_those_of_the_video(workspace, encoders, tmp_path, monkeypatch):
    monkeypatch.setattr(subtitles, "EMBEDDING", f"hf:{tiny.tiny_sentences(tmp_path / 'sentences')}")
    shutil.copy(tiny.write_video(tmp_path / "videos" / "a.mp4"), tmp_path / "videos" / "b.mp4")
    (tmp_path / "videos" / "b.srt").write_text("1\n00:00:00,100 --> 00:00:00,500\nzebra crossing\n")
    workspace.extract("d", videos=tmp_path / "videos", experts=encoders.siglip)
    client, key = client_of(workspace, "d"), file_key(tmp_path / "videos" / "a.mp4")
    assert [line["text"] for line in client.get(f"/videos/{key}/transcript").json["lines"]] == ["zebra crossing"]
    (result,) = client.get(f"/api/search?q=zebra+crossing&video={key}&only=subtitles").json["results"]
    assert (result["video"], result["copies"]) == ("b.mp4", ["a.mp4"])
    assert "found by pictures" in client.get(f"/api/search?like={key}&only=subtitles").json["error"]
