import json

import pytest
from click.testing import CliRunner

from teachtext.cli import main
from teachtext.cli.demo_clips import draw_clips
from teachtext.datasets.captions import read_captions
from tests.synthetic import fill


@pytest.fixture
def run(workspace):
    def invoke(*arguments, status=0):
        environment = {"TEACHTEXT_WORKSPACE": str(workspace.path)}
        result = CliRunner().invoke(main, list(map(str, arguments)), env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


def test_the_main_job_from_clips_to_a_searched_student(run, clips, encoders):
    sources = ["--videos", clips.videos, "--captions", clips.captions]
    extracted = run("extract", "d", *sources, "--experts", encoders.siglip, "--text", encoders.gpt2, "--json")
    assert extracted["features"][f"text/{encoders.gpt2}"]["computed"] == 12
    run("train", "d", "--name", "zero", "--model", "zero-shot")
    assert "finished" in run("distill", "d", "--name", "student", "--text", encoders.gpt2, "--epochs", 2, "--width", 8)
    results = run("evaluate", "student", "zero", "--json")
    assert [(own["run"], own["videos"], own["queries"]) for own in results] == [("student", 2, 4), ("zero", 2, 4)]
    assert list(results[0]["v2t"]) == ["R@1", "R@5", "R@10", "R@50", "MdR", "MnR", "geomean"]
    assert "Video to text" in run("evaluate", "student")
    found = run("search", "d", "a red screen", "--run", "student", "--top", 3, "--json")
    assert [list(own)[:3] for own in found] == [["video", "score", "time"]] * 3
    assert found[0]["video"] in run("search", "d", "a red screen", "--run", "student")
    assert "6 videos (4 train, 0 val, 2 test), 12 captions" in run("status")


def test_only_a_new_failure_gives_status_3_and_names_stay_text(run, clips, encoders):
    (clips.videos / "\x1b[2Jbad.mp4").write_bytes(b"")
    first = run("extract", "d", "--videos", clips.videos, "--experts", encoders.dinov2, status=3)
    assert all("\\x1b[2Jbad.mp4: it is damaged" in own for own in (first, run("extract", "d"), run("status", "d")))


def test_errors_give_status_1_with_a_remedy_and_wrong_usage_gives_2(run):
    assert "teachtext extract nothing --videos DIR" in run("search", "nothing", "a dog", status=1)
    assert "--name" in run("train", "nothing", status=2)


def test_options_come_from_the_config_file_unless_typed(run, workspace, tmp_path):
    fill(workspace)
    config = tmp_path / "config.toml"
    config.write_text(
        'epochs = 5\nframes = 4\n[train]\nname = "r"\nexperts = ["look", "move"]\nbatch_size = 8\nwidth = 4'
    )
    summary = run("train", "toy", "--config", config, "--epochs", 2, "--json")
    assert (summary["run"], summary["epochs"], summary["experts"]) == ("r", 2, ["look", "move"])
    assert workspace.runs.finished("r").options["batch_size"] == 8
    config.write_text("epoch = 5")
    assert "'epoch', which is no option" in run("train", "toy", "--config", config, status=2)


def test_a_repeated_option_adds_names_and_refuses_a_second_path(run, workspace):
    fill(workspace)
    summary = run("train", "toy", "--name=r", "--experts=look", "--experts=move", "--epochs=1", "--width=4", "--json")
    assert summary["experts"] == ["look", "move"]
    assert "give it once" in run("evaluate", "r", "--ranks=a", "--ranks=b", status=2)


def test_the_demo_tests_on_combinations_that_it_does_not_train_on(tmp_path):
    count = draw_clips(tmp_path / "clips", tmp_path / "captions.csv")
    rows = read_captions(tmp_path / "captions.csv")
    assert len({path.read_bytes() for path in (tmp_path / "clips").glob("*.mp4")}) == count
    assert len({row.text for row in rows}) == len(rows)
    assert {row.split for row in rows} == {"train", "val", "test"}
