import base64
import re
import shutil

import numpy as np
import pytest

from teachtext.base.errors import InputError
from teachtext.base.files import write_record
from teachtext.base.fingerprints import file_key
from teachtext.media.playback import footage
from teachtext.report import charts, findings
from teachtext.report.thumbnails import THUMBNAIL_SIDE
from tests import tiny
from tests.report.reading import table_of
from tests.search.world import QUICK, World

MARKUP = "w1 <script>alert(1)</script>"


@pytest.fixture
def world(workspace, tmp_path):
    """Every other video has its file."""
    paths = [tiny.write_video(tmp_path / f"videos/{index}.mp4", (5 * index, 0, 0), 0.2) for index in range(48)]
    keys, world = [file_key(path) for path in paths], World(workspace)
    for path in paths[1::2]:
        path.unlink()
    world.source = {"videos": str(tmp_path / "videos")}
    return world.add(32, "train", keys[:32]).add(16, "test", keys[32:])


@pytest.fixture
def student(workspace, world):
    for text in ("look", "words"):
        world.train(text, text=text)
    workspace.distill("d", name="student", model="ce+", text="words", teachers="look,words", denoise=5, **QUICK)
    return workspace.runs.finished("student")


def test_a_report_has_every_part_and_needs_no_other_file(workspace, student, tmp_path):
    student.save_denoising([{"video": "0.mp4", "caption": MARKUP, "rank": 30.0}, *student.dropped()], [])
    assert workspace.report("student", to=tmp_path / "r.html")["runs"] == ["student", "look", "words"]
    page = (tmp_path / "r.html").read_text()
    for part in (
        "Recall against K",
        "Training loss",
        "one teacher alone",
        "Against words,",
        "Helped most",
        "Hurt most",
    ):
        assert part in page
    (result,) = workspace.evaluate("student")
    assert table_of(page)["student"]["R@5"] == f"{result['t2v']['R@5']:.1f}"
    assert f"dropped <b>{len(student.dropped())}</b>" in page
    assert "<script" not in page
    assert "w1 &lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_a_report_never_shows_the_frame_of_a_file_that_took_a_videos_name(workspace, world, student, tmp_path):
    def shows_its_frame(path):
        workspace.report("student", to=tmp_path / "r.html")
        return base64.b64encode(footage(path).thumbnail(None, THUMBNAIL_SIDE)) in (tmp_path / "r.html").read_bytes()

    student.save_denoising([{"video": "0.mp4", "caption": world.captions[0].text, "rank": 30.0}], [])
    assert shows_its_frame(tmp_path / "videos/0.mp4")
    assert not shows_its_frame(tiny.write_video(tmp_path / "videos/0.mp4", (0, 200, 0)))


def test_the_findings_count_what_a_plain_loop_counts(workspace, student):
    evaluations, _ = workspace._evaluations(["look", "words", "student"], None, "train", "cpu")
    look, words, taught = (own.t2v.tolist() for own in evaluations)
    found, pairs = findings.overlap([evaluations[:1], evaluations[1:2]]), list(zip(look, words, strict=True))
    assert [own.alone for own in found.shares] == [sum(a == 1 < b for a, b in pairs), sum(b == 1 < a for a, b in pairs)]
    assert found.by_any == sum(1 in pair for pair in pairs) > 0
    changes = findings.changes(evaluations[1:2], evaluations[2:])
    ratios = [b / a for a, b in zip(words, taught, strict=True)]
    assert (changes.better, changes.worse) == (sum(own < 1 for own in ratios), sum(own > 1 for own in ratios))
    assert [own[0].ranks[1] / own[0].ranks[0] for own in (changes.helped, changes.hurt)] == [min(ratios), max(ratios)]


def test_a_report_says_what_it_lacks_and_replaces_only_a_report(workspace, world, student, tmp_path):
    target = tmp_path / "r.html"
    workspace.report("look", "words", to=target)
    assert "one run alone" in target.read_text()
    shutil.rmtree(workspace.runs.folder("words"))
    workspace.report("student", to=target)
    assert all(part in target.read_text() for part in ("teacher words is left out", "--against"))
    workspace.report("student", to=target, against="look")
    assert "also differ in --text" in target.read_text()
    workspace.report(world.train("zero", "zero-shot"), to=target)
    assert "None of these runs was trained" in target.read_text()
    target.write_text("my own page")
    with pytest.raises(InputError, match="is not a report"):
        workspace.report("student", to=target)


@pytest.mark.parametrize("highest", [0, 0.003, 0.7, 5, 51, 100])
def test_a_chart_keeps_its_points_inside_the_plot(highest):
    drawn = charts.chart("", "", [charts.Line("run", 0, [(0, 0), (7, highest)])])
    assert all(charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM for x, y in drawn.lines[0].points)
    assert 3 <= len(drawn.y_ticks) <= 6


def test_equal_lines_have_markers_of_their_own():
    lines = [charts.Line("run", style, [(0, 1), (9, 5)]) for style in range(4)]
    xs = sorted(x for line in charts.chart("", "", lines).lines for x, _ in line.markers)
    assert len(xs) == 4 * charts.MARKERS
    assert min(np.diff(xs)) > 12


def test_a_line_is_the_mean_of_its_seeds_within_their_range():
    line = charts.Line.over_seeds("run", 0, [{1: 2, 2: 8}, {1: 4, 2: 6}], ringed=[2, 1])
    assert line.points == [(1, 3), (2, 7)]
    assert line.band == [(1, 2), (2, 6), (2, 8), (1, 4)]
    assert line.rings == [(2, 8), (1, 4)]


def test_pictures_follow_videos_that_moved(workspace, world, student, tmp_path):
    def report(**options):
        workspace.report("student", to=tmp_path / "r.html", **options)
        return (tmp_path / "r.html").read_text()

    pictures = re.findall("<img.*>", report())
    assert pictures
    moved = (tmp_path / "videos").rename(tmp_path / "moved")
    page = report()
    assert "<img" not in page
    assert "give report --videos DIR" in page
    assert re.findall("<img.*>", report(videos=moved)) == pictures
    world.source = {"videos": str(moved)}  # As extract records it.
    world.save()
    assert re.findall("<img.*>", report()) == pictures
    with pytest.raises(InputError, match="There is no folder"):
        report(videos=tmp_path / "videos")


def test_with_one_caption_a_clip_the_doubtful_ones_are_named(workspace, world, tmp_path):
    first, second, *others = world.captions[::2]
    world.captions = [first._replace(text=second.text), second._replace(text=first.text), *others]
    world.save()
    workspace.distill("d", name="student", model="ce+", teachers="zero-shot", denoise=8, **QUICK)
    run = workspace.runs.finished("student")
    (teacher,), _ = workspace._evaluations([world.train("zero", "zero-shot")], None, "train", "cpu")
    expected = {(clip.video.name, caption) for clip, caption, rank in teacher.queries() if rank > 8}
    assert {(row["video"], row["caption"]) for row in run.doubtful()} == expected != set()
    assert not run.dropped()
    workspace.report("student", to=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "no caption that badly" not in page
    assert all(f"<td>{caption}</td><td>{video}</td>" in page for video, caption in expected)

    write_record(run.folder / "dropped.json", "run", {"captions": []})  # As the first release wrote it.
    workspace.report("student", to=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "no caption that badly" not in page
    assert "has no record" in page
