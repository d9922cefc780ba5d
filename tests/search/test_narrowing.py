import os
import shutil
from datetime import date, datetime

import av
import pytest
from click.testing import CliRunner

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.cli import main
from teachtext.cli.search import clock
from tests import tiny
from tests.media.files import tones, write
from tests.search.world import scores

DAYS = {"Holiday/2023/a.mp4": "2023-07-01", "Holiday/2024/b [1].mp4": "2024-06-01", "work/c.mp4": "2024-05-31"}


@pytest.fixture
def folder(workspace, encoders, tmp_path):
    folder = tmp_path / "videos"
    for number, (name, day) in enumerate(DAYS.items()):
        tiny.write_video(folder / name, colour=tuple(255 * (channel == number) for channel in range(3)))
        noon = datetime.fromisoformat(f"{day}T12:00").timestamp()
        os.utime(folder / name, (noon, noon))
    shutil.copy2(folder / "Holiday/2023/a.mp4", folder / "work/copy.mp4")
    workspace.extract("d", videos=folder, experts=encoders.siglip)
    return folder


def test_filters_choose_folders_names_and_days_and_copies_are_shown_once(workspace, folder, tmp_path):
    a, b, c = DAYS

    def found(source="d", **options):
        return {own["video"]: own["copies"] for own in workspace.search(source, "a screen", **options)}

    assert found() == {"work/copy.mp4": [a], b: [], c: []}
    for place in ("Holiday/2024", "holiday/2024/", "./Holiday/2024", "*/2024", b, folder / "Holiday/2024", folder / b):
        assert found(in_=place) == {b: []}
    assert found(in_="work") == {c: [], "work/copy.mp4": []}
    assert found(in_=[b, c], top=1).keys() < {b, c}
    assert found(after="2024-06-01").keys() == {b}
    assert found(after="2024", before=date(2024, 6, 1)).keys() == {c}
    assert found(after="2025") == {}
    for options, message in (
        ({"in_": "Holi"}, "such as: Holiday, work"),
        ({"after": "01/06/2024"}, "Write it as 2024-06-01"),
        ({"after": "2024", "before": "2023"}, "Swap"),
    ):
        with pytest.raises(InputError, match=message):
            found(**options)
    workspace.export("d", to=tmp_path / "bundle")
    shutil.rmtree(folder)
    assert found(tmp_path / "bundle", after="2024-06-01").keys() == {b}


def test_like_finds_the_video_of_a_picture_and_cut_saves_what_is_listed(workspace, folder, tmp_path):
    with av.open(str(folder / "work/c.mp4")) as container:
        next(container.decode(video=0)).to_image().save(tmp_path / "photo.JPG")
    for example in (tmp_path / "photo.JPG", folder / "work/c.mp4"):
        assert next(iter(scores(workspace.search("d", like=example)))) == "work/c.mp4"
    for _ in range(2):
        (result,) = workspace.search("d", like=tmp_path / "photo.JPG", top=1, cut=tmp_path / "cuts")
    (saved,) = (tmp_path / "cuts").iterdir()
    (moment,) = result["moments"]
    assert moment["cut"] == str(saved)
    with av.open(str(saved)) as container:
        assert container.duration / 1e6 == pytest.approx(moment["end"] - moment["start"], abs=0.5)
    with pytest.raises(InputError, match="either a sentence"):
        workspace.search("d", "a screen", like=saved)


def test_the_command_prints_clock_times_and_paths_that_open_and_hints_at_like(workspace, folder):
    def run(*arguments):
        return CliRunner().invoke(main, ["search", "d", *arguments, "--workspace", str(workspace.path)])

    output = run("a screen", "--in", "work/c.mp4").stdout
    assert f"{folder}/work/c.mp4" in output
    assert "0:00-0:0" in output
    assert run("a screen", "--after", "2030").stdout == "Nothing matches.\n"
    assert "teachtext search d --like photo.JPG" in run("photo.JPG").stderr
    assert [clock(seconds) for seconds in (9.9, 307, 3907)] == ["0:09", "5:07", "1:05:07"]


def test_a_place_may_end_in_a_dot_and_a_dot_is_the_current_folder(workspace, world, tmp_path, monkeypatch):
    world.source = {"videos": str(tmp_path / "videos")}
    for name in ("Acme Inc./a.mp4", "Acme Inc/b.mp4"):
        (tmp_path / "videos" / name).parent.mkdir(parents=True)
        world.put(name, world.frames([1]))
    assert scores(workspace.search("d", "w1", in_="Acme Inc.")).keys() == {"Acme Inc./a.mp4"}
    assert len(workspace.search("d", "w1", in_=".", top=100)) == 50
    monkeypatch.chdir(tmp_path / "videos" / "Acme Inc")
    assert scores(workspace.search("d", "w1", in_=".")).keys() == {"Acme Inc/b.mp4"}


def test_what_cannot_be_cut_is_named_with_advice_that_works_and_stops_nothing(workspace, folder, tmp_path, caplog):
    (folder / "broken.mp4").write_text("no video")
    workspace.extract("d")
    broken, *others = workspace.search("d", "broken", cut=tmp_path / "cuts")
    assert (broken["video"], "cut" in broken["moments"][0]) == ("broken.mp4", False)
    assert "broken.mp4 is not cut: it " in caplog.text
    assert len(others) == len(list((tmp_path / "cuts").iterdir())) == 3
    with pytest.raises(InputError, match="Give --cut a folder"):
        workspace.search("d", "broken", cut=folder / "broken.mp4")
    workspace.export("d", to=tmp_path / "bundle")
    shutil.rmtree(folder)
    for source, advice in (("d", "teachtext extract d, with --videos"), (tmp_path / "bundle", "serve with --videos")):
        workspace.search(source, "a screen", cut=tmp_path / "more")
        assert advice in caplog.messages[-1]


def test_sound_alone_needs_speech_and_is_not_left_out_whatever_its_extension(workspace, encoders, tmp_path):
    (folder := tmp_path / "recordings").mkdir()
    for seconds, name in enumerate(("memo.m4a", "call.mp4"), 1):
        write(folder / name, frames=(), sound=tones(seconds, 48000))
    workspace.extract("d", videos=folder, experts=encoders.siglip)
    with pytest.raises(MissingFeaturesError, match="extract d --experts speech"):
        workspace.search("d", "a meeting")
    tiny.write_video(folder / "red.mp4")
    workspace.extract("d")
    (answer,) = workspace.search("d", ["memo"])
    assert (answer["results"][0]["video"], answer["left_out"]) == ("memo.m4a", [])
    status = CliRunner().invoke(main, ["status", "d", "--workspace", str(workspace.path)])
    assert "d: 2 videos, 1 audio file, no captions" in status.stdout


def test_the_command_and_its_results_name_the_hub_correction(workspace, world):
    found = [workspace.search("d", "w1", qb_norm=on)[0]["hub_correction"] for on in (True, False)]
    assert found == ["neighbours", None]
    command = ["search", "d", "w1", "--workspace", str(workspace.path)]
    assert "Scores are lowered" in CliRunner().invoke(main, command).stdout
    assert "lowered" not in CliRunner().invoke(main, [*command, "--no-qb-norm"]).stdout
