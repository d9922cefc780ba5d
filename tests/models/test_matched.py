from dataclasses import replace

import numpy as np
import pytest
import torch

from teachtext.base.errors import InputError
from teachtext.experiments.splits import Splits
from teachtext.models import ridge
from tests.synthetic import QUICK, fill


@pytest.mark.parametrize(("count", "noise"), [(12, 0.1), (200, 0.1), (200, 10.0)])
def test_ridge_is_the_plain_solution_with_the_least_cross_validation_error(count, noise):
    torch.manual_seed(count)
    x = torch.randn(count, 20) + 1
    y = x @ torch.randn(20, 3) + noise * torch.randn(count, 3)
    sums = ridge.Ridge(20, 3, torch.device("cpu"))
    for rows in torch.arange(count).split(7):
        sums.add(x[rows], y[rows])
    weight, bias = sums.solve()

    centred, wanted, candidates = (x - x.mean(dim=0)).double(), (y - y.mean(dim=0)).double(), []
    for share in ridge.PENALTIES:
        gram = centred.T @ centred
        solver = torch.linalg.inv(gram + share * gram.trace() / 20 * torch.eye(20)) @ centred.T
        hat = centred @ solver
        candidates.append(((wanted - hat @ wanted).square().sum() / (count - 1 - hat.trace()) ** 2, solver @ wanted))
    expected = min(candidates, key=lambda pair: pair[0])[1].float()
    torch.testing.assert_close(weight, expected, atol=2e-3, rtol=0)
    torch.testing.assert_close(x.mean(dim=0) @ weight + bias, y.mean(dim=0), atol=1e-3, rtol=0)


def test_a_light_student_is_the_default_and_comes_near_the_tower(workspace):
    fill(workspace, test=40)
    summary = workspace.distill("toy", name="light", text="words", width=16, epochs=3)
    assert (summary["model"], summary["text"]) == ("matched", "words")
    assert {workspace.runs.read(name).architecture.model for name in summary["teachers"]} == {
        "aligned",
        "weighted-frames",
    }
    (result,) = workspace.evaluate("light")
    assert result["t2v"]["geomean"] > 0.9 * result["zero_shot"]["t2v"]["geomean"]
    with pytest.raises(InputError, match="Use distill"):
        workspace.train("toy", name="alone", model="matched", text="words")
    with pytest.raises(InputError, match="not its tower"):
        workspace.distill("toy", name="tower", model="matched")


def test_a_student_that_began_as_a_mixture_stays_one(workspace):
    fill(workspace)
    options = {"name": "old", "text": "words", "teachers": "zero-shot", **QUICK}
    assert workspace.distill("toy", **options) == workspace.distill("toy", **{**options, "model": None})


def test_sentences_without_videos_teach_unless_they_are_held_out(workspace, clips, encoders, tmp_path):
    def weights(name):
        workspace.distill("d", name=name, text=encoders.gpt2, teachers="weighted-frames", width=8, epochs=1)
        return workspace.retriever(name).model.projection.weight

    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=encoders.siglip, text=encoders.gpt2)
    without = weights("without")
    (tmp_path / "more.txt").write_text("a dog  runs\r\n\r\na green screen again\na dog runs\n", "utf-16")
    counts = workspace.extract("d", sentences=tmp_path / "more.txt")["features"]
    assert [own["computed"] for label, own in counts.items() if label.startswith("text/")] == [2, 2]
    workspace.extract("d")
    dataset = workspace.datasets.load("d")
    assert dataset.sentences == ["a dog runs", "a green screen again"]
    with pytest.raises(InputError, match="exists, and differs"):
        weights("without")
    assert not torch.allclose(weights("with"), without)
    assert workspace.search("d", "a dog", run="with")

    toy = fill(workspace)
    tested = toy.clips("test")[0].captions[0]
    sentences = ["new", tested, f"{tested.capitalize()}."]
    assert set(sentences) & set(Splits(replace(toy, sentences=sentences)).sentences) == {"new"}


@pytest.mark.parametrize(("experts", "read"), [(None, "look"), ("mine", "mine"), ("look,mine", "look,mine")])
def test_an_imported_pair_is_matched_only_if_it_is_chosen(workspace, tmp_path, experts, read):
    toy, random = fill(workspace), np.random.default_rng(0)
    for file, rows in (("videos.npz", 2), ("texts.npz", 3)):
        np.savez(tmp_path / file, **{video.name: random.normal(size=(rows, 6)) for video in toy.videos})
    workspace.import_("toy", tmp_path / "videos.npz", name="mine")
    workspace.import_("toy", tmp_path / "texts.npz", pair="mine")
    student = workspace.distill("toy", name="light", text="words", experts=experts, width=8, epochs=1)
    assert (student["model"], student["experts"]) == ("matched", read.split(","))
