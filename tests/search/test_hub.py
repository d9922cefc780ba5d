"""A bundle has a model card, and loads from a Hub id. The Hub's client is a mock."""

import shutil
import sys

import huggingface_hub
import pytest
import torch

from teachtext import Retriever, TeachTextError, Workspace
from teachtext.base import hub

COMMIT = "c" * 40


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a folder's files where the client's cache would have them, as links to blobs. It returns the requests."""
    snapshot, requests = tmp_path / "hub/snapshots" / COMMIT, []

    def one_file(repository, name, revision):
        requests.append((repository, revision))
        if repository != "lab/model" or not (snapshot / name).exists():
            raise OSError("404")
        return str(snapshot / name)

    def all_files(repository, revision):
        requests.append((repository, revision))
        return str(snapshot)

    def publish(folder):
        for number, file in enumerate(path for path in folder.rglob("*") if path.is_file()):
            (link := snapshot / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shutil.copyfile(file, tmp_path / f"hub/blob{number}"))
        return requests

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", one_file)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", all_files)
    yield publish
    hub._download.cache_clear()


def test_a_published_bundle_has_a_card_and_searches_as_its_folder(workspace, world, tmp_path, publish):
    world.add(4, "val").train()
    workspace.export("run", to=(folder := tmp_path / "bundle"))
    card = huggingface_hub.ModelCard.load(folder / "README.md")
    assert card.data.library_name == "teachtext"
    recall = workspace.runs.finished("run").summary()["val"]["R@1"]
    assert all(
        part in card.text for part in ("`ce+`", "52 videos", "Datasets: `d`", "`width`: `8`", f"| {recall:.1f} |")
    )
    assert str(tmp_path) not in card.content

    requests, elsewhere = publish(folder), Workspace(tmp_path / "empty")
    assert elsewhere.search("hf:lab/model@v1", "w1 w2") == elsewhere.search(folder, "w1 w2")
    assert elsewhere.folder_to_index("hf:lab/model@v1") is None
    torch.testing.assert_close(*(Retriever.load(own).encode_text("w1") for own in ("hf:lab/model@v1", folder)))
    assert requests == [("lab/model", "v1"), ("lab/model", COMMIT)]
    with pytest.raises(TeachTextError, match="Cannot get the bundle hf:lab/typo"):
        Retriever.load("hf:lab/typo")


def test_a_published_bundle_chooses_no_code(workspace, world, tmp_path, publish):
    workspace.export("d", to=(folder := tmp_path / "bundle"))
    assert "with no training" in (folder / "README.md").read_text()
    (folder / "stranger.py").write_text("class Model: ...")
    record = folder / "bundle.json"
    record.write_text(record.read_text().replace('"weighted-frames"', '"stranger:Model"'))
    publish(folder)
    with pytest.raises(TeachTextError, match="--plugin stranger"):
        Retriever.load("hf:lab/model")
    assert "stranger" not in sys.modules
