"""`teachtext demo`, with tiny checkpoints behind its presets and a few of its clips."""

from click.testing import CliRunner

from teachtext.cli import demo_clips, main
from teachtext.embeddings.registry import EMBEDDINGS
from teachtext.experts.registry import EXPERTS


def test_the_demo_goes_from_drawn_clips_to_a_student_that_searches(workspace, encoders, monkeypatch):
    for registry, preset in ((EXPERTS, "siglip"), (EMBEDDINGS, "gpt2"), (EMBEDDINGS, "roberta")):
        monkeypatch.setitem(registry.find(preset).presets, preset, getattr(encoders, preset).removeprefix("hf:"))
    monkeypatch.setattr(demo_clips, "SHAPES", ("circle",))
    monkeypatch.setattr(demo_clips, "HELD_OUT", {"test": 5, "val": 4})

    done = CliRunner().invoke(main, ["demo", "--workspace", str(workspace.path)])

    assert done.exit_code == 0, done.output
    runs = {run["run"]: run for run in workspace.status()["runs"]}
    assert len(runs) == 5 and all(run["finished"] for run in runs.values())
    assert sorted(runs["student"]["teachers"]) == ["teacher-gpt2", "teacher-roberta", "teacher-w2v-captions"]
    assert done.stdout.rpartition("$ teachtext search")[2].count(".mp4") == 5
