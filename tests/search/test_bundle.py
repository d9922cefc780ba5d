import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from teachtext import Workspace
from teachtext.base.errors import InputError, StorageError
from teachtext.cli import main
from tests.search.world import scores

QUERIES = ["w1 w2", "w7", "w3 w20 w11"]


def moved(workspace, tmp_path):
    """Another machine: the bundle lies elsewhere, and the workspace and its cache are gone."""
    shutil.rmtree(workspace.path)
    return Workspace(tmp_path / "empty"), (tmp_path / "bundle").rename(tmp_path / "moved")


@pytest.mark.parametrize("model", [None, "aligned", "ce+"])
def test_a_bundle_searches_the_same_without_the_workspace(workspace, world, small_segments, tmp_path, model):
    run = model and world.train(model=model, text="look,words", bank=True)
    world.put("long.mp4", world.frames([7] * 30, seconds=5))
    workspace.search("d", "w1", run=run)
    gone = world.videos.pop(3)
    world.save()
    workspace.export(run or "d", to=tmp_path / "bundle")
    expected = workspace.search("d", QUERIES, run=run)
    other, bundle = moved(workspace, tmp_path)
    for ours, theirs in zip(other.search(bundle, QUERIES), expected, strict=True):
        assert scores(ours["results"]) == pytest.approx(scores(theirs["results"]), abs=1e-6)
        assert [own["time"] for own in ours["results"]] == [own["time"] for own in theirs["results"]]
    assert not any(bytes.fromhex(gone.key) in path.read_bytes() for path in (bundle / "index").iterdir())
    assert not other.path.exists()


def test_a_bundle_carries_a_local_encoder(workspace, clips, encoders, tmp_path):
    local = shutil.copytree(encoders.siglip.removeprefix("hf:"), tmp_path / "local")
    workspace.extract("d", videos=clips.videos, experts=f"hf:{local}")
    expected = workspace.search("d", "a red screen")
    assert workspace.export("d", to=tmp_path / "bundle")["downloads"] == []
    shutil.rmtree(local)
    other, bundle = moved(workspace, tmp_path)
    assert scores(other.search(bundle, "a red screen")) == pytest.approx(scores(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("model", "experts", "exact"),
    [("zero-shot", "look", True), ("ce+", "look", True), ("ce+", "look,hear", False), ("aligned", "look,hear", False)],
)
def test_the_exported_arrays_give_the_models_scores(workspace, world, tmp_path, model, experts, exact):
    run, folder = world.train(model=model, experts=experts), tmp_path / "bundle" / "vectors"
    workspace.export(run, to=folder.parent)
    about = json.loads((folder / "vectors.json").read_text())
    arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    answers = workspace.search("d", about["texts"], run=run, top=100, only="pictures")
    found = [scores(own["results"]) for own in answers]
    expected = np.array([[own[row["video"]] for row in about["videos"]] for own in found])
    products = arrays["texts"] @ arrays["videos"].T
    assert about["exact"] == exact == np.allclose(products, expected, atol=1e-5)
    assert np.corrcoef(products.ravel(), expected.ravel())[0, 1] > 0.85
    if model == "aligned":
        cosines = np.einsum("qd,vtd->qvt", arrays["texts.0"], arrays["videos.0"])
        weights = np.exp(50 * cosines.astype(float)) * (arrays["videos.1"] > 0)
        weights = weights / weights.sum(axis=2, keepdims=True) + arrays["videos.1"]
        products = (weights * cosines).sum(axis=2) / 2 + arrays["texts.1"] @ arrays["videos.2"].T
    elif not exact:
        products = (arrays["texts.0"] @ arrays["videos.0"].T) / (arrays["texts.1"] @ arrays["videos.1"].T)
    np.testing.assert_allclose(products, expected, atol=1e-5)
    np.testing.assert_allclose(workspace.text_vectors(folder.parent, about["texts"]), arrays["texts"], atol=1e-5)


def test_export_overwrites_nothing_and_an_incomplete_bundle_is_refused(workspace, world, small_segments, tmp_path):
    assert workspace.export("d", to=tmp_path / "bundle", queries=QUERIES)["vectors"]["texts"] == 3
    for name, to, message in [("d", "bundle", "exists already"), ("x", "new", "no run or"), ("d", "a.h5", "--feature")]:
        with pytest.raises(InputError, match=message):
            workspace.export(name, to=tmp_path / to)
    next((tmp_path / "bundle" / "index").iterdir()).unlink()
    with pytest.raises(StorageError, match="incomplete"):
        workspace.search(tmp_path / "bundle", "w1")
    with pytest.raises(InputError, match="extract NAME --videos"):
        workspace.search(str(tmp_path), "w1")


def test_the_commands_take_many_queries_and_export_a_run(workspace, world, tmp_path):
    def run(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, [*map(str, arguments), "--workspace", str(workspace.path)], input=input)
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout

    file, text = tmp_path / "queries.txt", "\ufeffw1  w2\r\n\r\nw7\r\n"
    file.write_text(text)
    expected = workspace.search("d", QUERIES[:2], run=world.train(bank=True))
    for source in (["--queries", file], ["--queries", "-"], ["-"], []):
        assert json.loads(run("search", "d", *source, "--run=run", "--json", input=text)) == expected
    assert "teachtext search" in run("export", "run", "--to", tmp_path / "bundle", "--queries", file)
    assert "QB-Norm" in run("search", tmp_path / "bundle", "--queries", file)
    assert "QB-Norm" not in run("search", tmp_path / "bundle", "w1", "--no-qb-norm")
    assert "not both" in run("search", "d", "w1", "--queries", file, status=2)
    assert "holds no query" in run("search", "d", input="\n", status=1)
    assert "not UTF-8" in run("search", "d", input="w1".encode("utf-16"), status=1)
    assert "line 2" in run("search", "d", input="w1\n" + "w" * 30_000, status=1)


def test_export_writes_through_a_link_to_an_empty_folder(workspace, world, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    workspace.export("d", to=tmp_path / "link")
    assert workspace.search(tmp_path / "link", "w1") == workspace.search("d", "w1")
