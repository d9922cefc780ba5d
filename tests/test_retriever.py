import inspect

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from teachtext import Retriever, TeachTextError, Workspace
from teachtext.base.files import text_key
from tests.synthetic import fill, spec

SENTENCES = ["a red screen", "it is all blue, and more than that"]


def searched(workspace, dataset, paths, **options):
    answers = workspace.search(dataset, SENTENCES, only="pictures", qb_norm=False, **options)
    return [
        [{own["video"]: own["score"] for own in answer["results"]}[path.name] for path in paths] for answer in answers
    ]


def test_every_retriever_scores_files_as_search_scores_the_cache(workspace, clips, encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    experts = [encoders.siglip, encoders.dinov2]
    workspace.extract("d", videos=clips.videos, captions=clips.captions, experts=experts, text=encoders.gpt2)
    workspace.train("d", name="run", model="moee", text=encoders.gpt2, epochs=1)
    workspace.export("run", to=tmp_path / "bundle")
    paths = sorted(clips.videos.iterdir())
    for retriever, run in (
        (Retriever.pretrained(encoders.siglip), None),
        (workspace.retriever("d"), None),
        (workspace.retriever("run"), "run"),
        (Retriever.load(tmp_path / "bundle"), "run"),
    ):
        scores = retriever.score(retriever.encode_text(SENTENCES), retriever.encode_video(paths))
        np.testing.assert_allclose(scores, searched(workspace, "d", paths, run=run), atol=5e-3)
    own, tested = workspace.retriever("d"), [clips.videos / "black.mp4", clips.videos / "white.mp4"]
    corrected = own.score(own.encode_text(SENTENCES[0]), own.encode_video(tested), qb_norm=True)[0]
    found = {result["video"]: result["score"] for result in workspace.search("d", SENTENCES[0], only="pictures")}
    for path, score in zip(tested, corrected.tolist(), strict=True):
        assert score == pytest.approx(found[path.name], abs=5e-3)
    assert retriever.score(retriever.encode_text("red"), retriever.encode_video(paths[0])).shape == (1, 1)
    for wrong, message in (([clips.captions], "not a video"), (["none.mp4"], "no file"), ([], "at least one")):
        with pytest.raises(TeachTextError, match=message):
            retriever.encode_video(wrong)
    with pytest.raises(TeachTextError, match="no text tower"):
        Retriever.pretrained(encoders.dinov2)


def test_the_torch_dataset_has_an_item_for_each_caption_with_its_cached_rows(workspace):
    toy = fill(workspace)
    dataset = workspace.torch_dataset("toy", split="test")
    (batch,) = DataLoader(dataset, batch_size=len(dataset))
    keys = {video.name: video.key for video in toy.videos}
    assert list(zip(batch["video"], batch["caption"], strict=True)) == [own[:2] for own in toy.captions[-60:]]
    for kind, name, modality, items in (
        ("experts", "hear", "sound", [keys[video] for video in batch["video"]]),
        ("text", "words", "tokens", list(map(text_key, batch["caption"]))),
    ):
        values, mask = batch[kind][name]
        expected = torch.zeros_like(values)
        for at, rows in workspace.cache.open(spec(name, modality)).read(items):
            expected[at, : len(rows.values)] = torch.tensor(rows.values)
        assert torch.equal(values, expected)
        assert torch.equal(mask, expected.any(dim=2))


def test_without_captions_it_has_an_item_for_each_video(workspace, clips, encoders):
    workspace.extract("d", videos=clips.videos, experts=encoders.siglip, frames=2)
    items = list(workspace.torch_dataset("d"))
    assert [item["experts"][encoders.siglip].values.shape for item in items] == [(2, 32)] * 6


@pytest.mark.parametrize(
    "call",
    [
        lambda workspace: workspace.search("d", "w1", top="many"),
        lambda workspace: workspace.search("d", 3),
        lambda workspace: workspace.search("d"),
        lambda workspace: workspace.extract("d", frames=2.5),
        lambda workspace: workspace.extract(None),
        lambda workspace: workspace.evaluate("run", ranks=3),
        lambda workspace: workspace.evaluate(3),
        lambda workspace: workspace.status(verbose=True),
        lambda workspace: workspace.train("d", name=3),
        lambda workspace: Workspace(3),
    ],
)
def test_a_wrong_type_gets_a_message(workspace, world, call):
    with pytest.raises(TeachTextError):
        call(workspace)


def test_numpy_values_are_valid_arguments(workspace, world):
    assert len(workspace.search("d", np.array(["w1", "w2"]), top=np.int64(2), windows=np.False_)[1]["results"]) == 2


def test_signatures_can_be_read_though_they_name_late_imports():
    for name, method in inspect.getmembers(Workspace, inspect.isfunction):
        if not name.startswith("_"):
            assert "self" in inspect.signature(method).parameters, name
