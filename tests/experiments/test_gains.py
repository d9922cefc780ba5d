"""What distill says that its student gained."""

import shutil

import pytest
from huggingface_hub import constants

from teachtext.cli.students import show_students
from teachtext.embeddings.registry import load_text_encoder
from teachtext.experiments import costs
from tests.search.world import QUICK, VOCABULARY, WIDTH
from tests.synthetic import fill


def test_a_student_is_compared_with_its_best_teacher_and_with_itself_untaught(workspace, world, monkeypatch):
    world.add(12, "val")
    options = {"model": "moee", "text": "words", **QUICK}
    plain = workspace.train("d", name="plain", **options)
    student = workspace.distill("d", name="student", teachers="words,zero-shot", **options)
    gain = student["gain"]
    (teacher,) = workspace.evaluate(gain["teacher"]["run"], split="val")
    assert (teacher["model"], gain["teacher"]["val"], gain["untaught"]["run"]) == ("zero-shot", teacher["t2v"], "plain")
    assert gain["over_teacher"] == student["val"]["geomean"] - teacher["t2v"]["geomean"]
    assert gain["over_untaught"] == student["val"]["geomean"] - plain["val"]["geomean"]

    encoder = 4 * len(VOCABULARY) * WIDTH
    weights = 4 * sum(weight.numel() for weight in workspace.retriever("student").model.parameters())
    assert gain["student"]["megabytes"] == (encoder + weights) / 1e6
    assert gain["times_smaller"] == pytest.approx(encoder / (encoder + weights))
    assert gain["times_faster"] == gain["teacher"]["query_ms"] / gain["student"]["query_ms"]
    assert "of the time for a query" in show_students(student)

    monkeypatch.delattr(costs, "_measured")
    assert workspace.distill("d", name="student", teachers="words,zero-shot", **options) == student


def test_an_int8_tower_has_a_size_too(workspace, clips, encoders, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    workspace.extract("d", videos=clips.videos, experts=encoders.siglip)
    (spec,) = workspace.datasets.pins("d").text.values()
    assert load_text_encoder(spec, workspace.cache, "cpu", "int8").weight_bytes() > 0


def test_distill_says_when_its_teachers_add_nothing_and_what_would(workspace):
    fill(workspace)
    student = workspace.distill("toy", name="same", teachers="look", epochs=1)
    assert (student["gain"]["teachers_add_nothing"], student["gain"]["times_faster"]) == (True, None)
    text = show_students(student)
    assert "add nothing" in text and "--text minilm" in text


def test_a_student_whose_teachers_were_deleted_is_shown_alone(workspace):
    fill(workspace)
    options = {"name": "light", "text": "words", "width": 8, "epochs": 1}
    for name in workspace.distill("toy", **options)["teachers"]:
        shutil.rmtree(workspace.runs.folder(name))
    student = workspace.distill("toy", **options)
    assert student["gain"]["teacher"] is None
    assert "best teacher" not in show_students(student)


def test_without_validation_data_no_gain_in_recall_is_claimed(workspace, world):
    students = workspace.distill("d", name="student", epochs=1, seeds=2)
    for gain in (student["gain"] for student in students):
        assert (gain["over_teacher"], gain["over_untaught"], gain["teachers_add_nothing"]) == (None, None, None)
        assert gain["student"]["query_ms"] > 0
    assert show_students(students).count("no validation split") == 1
