import pytest
import torch
from torch.nn.functional import normalize

from teachtext import retriever
from teachtext.base.errors import LeakError
from teachtext.base.files import text_key
from teachtext.datasets.dataset import Caption
from teachtext.embeddings.registry import load_text_encoder
from teachtext.evaluate import hubness
from teachtext.models.zero_shot import ZeroShot
from teachtext.store.segment import Rows
from tests.search.world import VOCABULARY, World
from tests.synthetic import QUICK, fill, resplit


@pytest.mark.parametrize("seed", range(3))
def test_scores_rank_as_the_published_dynamic_inverted_softmax(seed, monkeypatch):
    monkeypatch.setattr(hubness, "VIDEOS_PER_PRODUCT", 4)
    torch.manual_seed(seed)
    bank, queries, videos = (normalize(torch.randn(count, 6, dtype=torch.float64)) for count in (7, 30, 15))
    scores, probes = queries @ videos.T, bank @ videos.T
    owners = torch.arange(7) + 12  # Videos 12 to 14 are training videos, whose own captions must not count.
    bank[:3] = videos[12:]
    probes[:3] = bank[:3] @ videos.T
    probes[[0, 1, 2], [12, 13, 14]] = -torch.inf
    hubs = probes.argmax(dim=1).tolist()
    expected = [(20 * row).exp() / (20 * probes).exp().sum(dim=0) if row.argmax() in hubs else row for row in scores]
    found = (
        hubness.Bank((bank,), owners, 20.0).hubness(ZeroShot(None, None), (videos,), torch.arange(15)).normalize(scores)
    )
    assert torch.equal(found.argsort(), torch.stack(expected).argsort())
    assert 0 < (found == scores).all(dim=1).sum() < 30
    assert torch.equal(scores, queries @ videos.T)


def test_validation_data_chooses_beta_and_results_say_so(workspace):
    toy = fill(workspace, val=40, test=40, hub=3)
    plain, normalized = (workspace.train("toy", name=f"z{on}", model="zero-shot", qb_norm=on) for on in (False, True))
    assert plain["qb_norm"] is None
    assert normalized["qb_norm"] in hubness.BETAS
    off, on = workspace.evaluate("zFalse", "zTrue")
    assert (off["qb_norm"], on["qb_norm"]) == (None, normalized["qb_norm"])
    assert on["t2v"]["geomean"] > off["t2v"]["geomean"]
    assert on["v2t"] == off["v2t"]
    assert workspace.evaluate("zTrue", qb_norm=False)[0]["t2v"] == off["t2v"]
    resplit(workspace, toy, "swapped", {"train": "test", "val": "val", "test": "train"})
    with pytest.raises(LeakError):
        workspace.evaluate("zTrue", dataset="swapped")


def test_qb_norm_stays_off_without_validation_data_or_without_a_gain(workspace, monkeypatch):
    fill(workspace, val=0)
    assert workspace.train("toy", name="unvalidated", **QUICK | {"qb_norm": True})["hub_correction"] is None
    fill(workspace)
    monkeypatch.setattr(hubness.Hubness, "normalize", lambda self, scores: scores)
    assert workspace.train("toy", name="no-gain", **QUICK | {"qb_norm": True})["hub_correction"] is None


def test_neighbours_are_the_default_unless_captions_are_few_or_validation_clearly_objects(workspace, monkeypatch):
    def correction(name):
        return workspace.train("toy", name=name, model="aligned", epochs=1)["hub_correction"]

    fill(workspace, val=40, test=40, hub=3)
    assert correction("few") is None  # No encoder can add generic sentences to these captions.
    monkeypatch.setattr(retriever, "generic_sentences", lambda: ["fewer than the captions"])
    assert correction("default") == "neighbours"
    on, off = (workspace.evaluate("default", qb_norm=on)[0] for on in (True, False))
    assert (on["hub_correction"], on["qb_norm"], off["hub_correction"]) == ("neighbours", None, None)
    assert on["t2v"]["geomean"] > off["t2v"]["geomean"]
    for name, change, expected in (("no-gain", torch.clone, "neighbours"), ("harm", torch.neg, None)):
        monkeypatch.setattr(hubness.Hubness, "normalize", lambda self, scores, change=change: change(scores))
        assert correction(name) == expected


@pytest.mark.parametrize("seed", range(3))
def test_without_beta_each_video_loses_a_share_of_its_nearest_sentences(seed, monkeypatch):
    monkeypatch.setattr(hubness, "VIDEOS_PER_PRODUCT", 4)
    torch.manual_seed(seed)
    bank, queries, videos = (normalize(torch.randn(count, 6)) for count in (150, 5, 9))
    bank[0], owners = videos[0], torch.tensor([0] + [1] * 100 + [hubness.NOBODY] * 49)
    found = hubness.Bank((bank,), owners).hubness(ZeroShot(None, None), (videos,), torch.arange(9))
    for number, video in enumerate(videos):
        others = sorted(float(text @ video) for text, owner in zip(bank, owners, strict=True) if owner != number)
        nearest = others[-1:] if number == 1 else others[-3:]  # 2% of 50, and of 149 or 150.
        expected = queries @ video - 0.75 * sum(nearest) / len(nearest)
        torch.testing.assert_close(found.normalize(queries @ videos.T)[:, number], expected)


def test_a_video_that_has_all_the_captions_does_not_come_first_for_everything(workspace):
    world = World(workspace).add(1, "train").add(30)
    texts = [f"{first} {second}" for first in VOCABULARY for second in VOCABULARY]
    world.captions = [Caption("0.mp4", text) for text in texts]
    for spec in world.texts.values():
        rows = map(Rows, load_text_encoder(spec, workspace.cache).encode(texts))
        workspace.cache.write(spec, dict(zip(map(text_key, texts), rows, strict=True)))
    world.save()
    answers = workspace.search("d", VOCABULARY, top=1, only="pictures")
    assert sum(answer["results"][0]["video"] == "0.mp4" for answer in answers) < len(VOCABULARY) / 4
