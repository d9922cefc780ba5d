"""`teachtext demo`, with tiny checkpoints behind its presets and a few of its clips."""

from click.testing import CliRunner

from teachtext.cli import demo_clips, main
from teachtext.embeddings.registry import EMBEDDINGS
from teachtext.experts.registry import EXPERTS
from tests import tiny


def test_the_demo_goes_from_drawn_clips_to_a_student_that_searches(workspace, encoders, monkeypatch, tmp_path):
    for registry, preset, folder in (
        (EXPERTS, "siglip2", encoders.siglip.removeprefix("hf:")),
        (EMBEDDINGS, "multilingual", str(tiny.tiny_sentences(tmp_path / "sentences"))),
    ):
        monkeypatch.setitem(registry.find(preset).presets, preset, folder)
    monkeypatch.setattr(demo_clips, "SHAPES", ("circle",))
    monkeypatch.setattr(demo_clips, "HELD_OUT", {"test": 3, "val": 3})

    done = CliRunner().invoke(main, ["demo", "--workspace", str(workspace.path)])

    assert done.exit_code == 0, done.output
    runs = {run["run"]: run for run in workspace.status()["runs"]}
    assert all(runs[name]["finished"] for name in ("teacher", "light"))
    assert (runs["light"]["model"], "teacher" in runs["light"]["teachers"]) == ("matched", True)
    assert done.stdout.split("$ teachtext search")[2].count(".mp4") == 3
