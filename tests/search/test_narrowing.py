import os
import shutil
from datetime import date, datetime

import av
import pytest
from click.testing import CliRunner

from teachtext.base.errors import InputError
from teachtext.cli import main
from teachtext.cli.search import clock
from tests import tiny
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

    assert found() == {a: ["work/copy.mp4"], b: [], c: []}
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
