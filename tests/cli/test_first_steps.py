"""What someone meets who has a folder of files and no captions."""

import pytest
from click.testing import CliRunner
from PIL import Image

from teachtext.cli import main
from tests import plain, tiny
from tests.media.files import tones, write


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "My Videos").mkdir()
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.delenv("TEACHTEXT_WORKSPACE", raising=False)
    tiny.write_video(folder / "a.mp4")
    Image.new("RGB", (8, 8), "blue").save(folder / "a.jpg")
    write(folder / "memo.wav", frames=[], sound=tones(1, 48000), sound_codec="pcm_s16le")
    (folder / "draft.mp4").touch()
    return folder


def test_a_folder_in_place_of_a_name_gets_the_command_to_run(folder):
    for arguments in (["extract", folder], ["extract", folder / "a.mp4"], ["status", folder]):
        assert f"teachtext extract my-videos --videos '{folder}'" in run(*arguments).output
    assert not list(folder.parent.glob("home/*"))


def test_extract_speaks_plainly_and_another_folder_gets_a_hint(folder, tmp_path, monkeypatch):
    result = run("extract", "mine", "--videos", folder, "--experts", plain.EXPERT, "--exclude", "draft*")
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        "mine: 1 video, 1 photo, 1 audio file",
        f"  {plain.EXPERT}: 2 indexed now, 1 with nothing to index",
        "",
        "Excluded files: 1 by draft*",
    ]
    (below := tmp_path / "home" / "below").mkdir()
    monkeypatch.chdir(below)
    assert f"Add: --workspace {tmp_path / 'home' / 'workspace'}" in run("extract", "mine").output
    monkeypatch.chdir(folder)
    assert "If you made it in another folder" in run("search", "mine", "a dog").output
