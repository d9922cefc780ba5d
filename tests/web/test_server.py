import os
import socket

import pytest

from teachtext.base.errors import InputError
from teachtext.base.fingerprints import file_key
from tests import tiny
from tests.search.world import scores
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


@pytest.mark.parametrize(
    ("asked", "status", "message"),
    [
        ("q=+", 400, "0 characters"),
        ("q=w1&top=0", 400, "1 to 1000"),
        ("q=w1&top=many", 400, "1 to 1000"),
        ("q=w1&windows=maybe", 400, "true or false"),
        ("q=w1&topp=3", 400, "no parameter 'topp'"),
        ("q=w1&run=other", 404, "no run 'other'"),
    ],
)
def test_a_bad_request_gets_its_cause_as_json(client, asked, status, message):
    response = client.get(f"/api/search?{asked}")
    assert (response.status_code, message in response.json["error"]) == (status, True)


def test_a_result_leads_to_its_picture_and_to_ranges_of_its_file(world, client, tmp_path):
    path = tmp_path / "videos" / "sub/a b#?.mp4"
    (result,) = client.get("/api/search?q=w0&top=1").json["results"]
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
    (result,) = client.get("/api/search?q=w9&top=1").json["results"]
    assert (result["video"], client.get(result["playback"] + "/file").status_code) == (name, 200)


def test_only_the_datasets_videos_are_served(world, client):
    (result,) = client.get("/api/search?q=w0&top=1").json["results"]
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
