"""Bytes that are served under a key have that key."""

import hashlib
import os
import shutil
from types import SimpleNamespace

import pytest

from teachtext.base import fingerprints
from teachtext.media.playback import Footage
from teachtext.web import videos
from tests import tiny
from tests.search.world import World
from tests.web.serving import client_of

ADDRESSES = ("", "/file", "/thumbnail", "/pieces/0")


@pytest.fixture
def three(workspace, tmp_path):
    world, folder = World(workspace), tmp_path / "videos"
    world.source = {"videos": str(folder)}
    names = [tiny.write_video(folder / f"{index}.mp4", (100 * index, 0, 0)).name for index in range(3)]
    files, _ = fingerprints.fingerprint(folder, names, workspace.cache.fingerprints)
    keys = [world.put(name, world.frames([0]), files[name].key).key for name in names]
    return SimpleNamespace(world=world, folder=folder, keys=keys)


@pytest.fixture(params=["dataset", "bundle"])
def source(request, workspace, three, tmp_path):
    return "d" if request.param == "dataset" else workspace.export("d", to=tmp_path / "bundle")["to"]


def statuses(client, key):
    return {client.get(f"/videos/{key}{address}").status_code for address in ADDRESSES}


def stale(results):
    return {own["video"] for own in results if own["stale"]}


@pytest.mark.parametrize("moved", [False, True])
def test_a_file_that_took_anothers_name_is_marked_and_not_served(workspace, three, source, tmp_path, moved):
    folder = three.folder.rename(tmp_path / "elsewhere") if moved else three.folder
    client = client_of(workspace, source, folder if moved else None)
    assert [statuses(client, key) for key in three.keys] == [{200}] * 3
    assert not stale(client.get("/api/search?q=w0").json["results"])
    (folder / "1.mp4").replace(folder / "0.mp4")
    assert [statuses(client, key) for key in three.keys] == [{404}, {404}, {200}]
    assert "no-cache" in client.get(f"/videos/{three.keys[0]}/thumbnail").headers["Cache-Control"]
    assert stale(client.get("/api/search?q=w0").json["results"]) == {"0.mp4", "1.mp4"}
    assert stale(workspace.search(source, "w0")) == ({"0.mp4", "1.mp4", "2.mp4"} if moved else {"0.mp4", "1.mp4"})


def test_results_are_stale_once_their_folder_has_moved(workspace, three, source, tmp_path, caplog):
    three.folder.rename(tmp_path / "elsewhere")
    assert len(stale(client_of(workspace, source).get("/api/search?q=w0").json["results"])) == 3
    assert len(stale(workspace.search(source, "w0"))) == 3
    assert ("extract d --videos DIR" in caplog.text) == (source == "d")


def test_the_files_of_several_folders_are_found(workspace, three, tmp_path):
    world = three.world
    world.source["videos:more/"] = str(tmp_path / "more")
    path = tiny.write_video(tmp_path / "more" / "0.mp4", (0, 0, 200))
    key = world.put("more/0.mp4", world.frames([0]), fingerprints.file_key(path)).key
    for source in ("d", workspace.export("d", to=tmp_path / "bundle")["to"]):
        assert not stale(workspace.search(source, "w0"))
        assert client_of(workspace, source).get(f"/videos/{key}/file").data == path.read_bytes()


def test_an_edit_that_keeps_size_and_date_is_seen_and_an_untouched_copy_serves(workspace, three):
    path, client = three.folder / "0.mp4", client_of(workspace, "d")
    shutil.copy(path, three.folder / "copy.mp4")
    three.world.put("copy.mp4", three.world.frames([0]), three.keys[0])
    before, data = path.stat(), path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert client.get(f"/videos/{three.keys[0]}/file").data == data
    assert {own["video"] for own in workspace.search("d", "w0")} == {"copy.mp4", "1.mp4", "2.mp4"}
    assert stale(client.get("/api/search?q=w0&in=0.mp4").json["results"]) == {"0.mp4"}


def test_a_video_is_hashed_only_once_its_stamp_has_changed(workspace, three, source, monkeypatch):
    read, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, kind: read.append(file.name) or digest(file, kind))
    (three.folder / "1.mp4").touch()
    for _ in range(2):
        fingerprints.hashes_of.cache_clear()
        assert not stale(workspace.search(source, "w0"))
        assert statuses(client_of(workspace, source), three.keys[1]) == {200}
    assert [path for path in read if path.endswith(".mp4")] == [str(three.folder / "1.mp4")]


@pytest.mark.parametrize(
    ("owner", "name", "address"),
    [(videos, "still" if address == "/thumbnail" else "footage", address) for address in ADDRESSES]
    + [(Footage, "_frames", "/thumbnail")],
)
def test_a_swap_during_a_request_is_not_served(workspace, three, monkeypatch, owner, name, address):
    original = getattr(owner, name)

    def swapping(*arguments):
        shutil.copy(three.folder / "1.mp4", three.folder / "0.mp4")
        return original(*arguments)

    monkeypatch.setattr(owner, name, swapping)
    assert client_of(workspace, "d").get(f"/videos/{three.keys[0]}{address}").status_code == 404


def test_a_file_that_is_overwritten_while_it_is_sent_is_cut_short(workspace, three, monkeypatch):
    monkeypatch.setattr(videos, "BLOCK_BYTES", 100)
    path = three.folder / "0.mp4"
    data, response = path.read_bytes(), client_of(workspace, "d").get(f"/videos/{three.keys[0]}/file")
    path.write_bytes(bytes(len(data)))
    assert (response.data, response.headers["ETag"]) == (data[:100], f'"{three.keys[0]}"')


def test_a_browser_keeps_its_copy_only_if_that_has_the_key(workspace, three):
    client, address = client_of(workspace, "d"), f"/videos/{three.keys[0]}/file"
    for headers, status in [
        ({"If-None-Match": f'"{three.keys[0]}"'}, 304),
        ({"If-None-Match": f'"{three.keys[1]}"'}, 200),
        ({"If-Modified-Since": "Fri, 01 Jan 2100 00:00:00 GMT"}, 200),
        ({"Range": "bytes=999999-"}, 416),
    ]:
        assert client.get(address, headers=headers).status_code == status
