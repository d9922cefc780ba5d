"""PyTorch's and safetensors' files, and imported vectors that are declared a pair."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from teachtext.base.errors import InputError, MissingFeaturesError
from teachtext.exchange.sources import open_source

ROWS = {"a": torch.arange(6.0).reshape(2, 3), "b": torch.ones(2, 3)}
LAYOUTS = {
    "by id": ROWS,
    "bfloat16 with gradients": {name: rows.bfloat16().requires_grad_() for name, rows in ROWS.items()},
    "numpy": {name: rows.numpy() for name, rows in ROWS.items()},
    "lists": {name: list(rows) for name, rows in ROWS.items()},
    "a table": {"ids": list(ROWS), "features": torch.stack(list(ROWS.values()))},
    "groups": {name: {"features": rows, "times": [0.5, 1.5]} for name, rows in ROWS.items()},
}


def assert_holds_the_rows(path, **options):
    with open_source(path, **options) as source:
        found = {name: read()[0].tolist() for name, read in source.entries.items()}
    assert found == {name: rows.tolist() for name, rows in ROWS.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_pt_file_is_read_in_each_layout(tmp_path, layout):
    torch.save(LAYOUTS[layout], tmp_path / "f.pt")
    assert_holds_the_rows(tmp_path / "f.pt")


def test_safetensors_one_tensor_and_a_folder_are_read(tmp_path):
    save_file({name: rows.bfloat16() for name, rows in ROWS.items()}, tmp_path / "f.safetensors")
    assert_holds_the_rows(tmp_path / "f.safetensors")
    torch.save(torch.stack(list(ROWS.values())), tmp_path / "table.pth")
    (tmp_path / "ids.txt").write_text("a\nb\n")
    assert_holds_the_rows(tmp_path / "table.pth", ids=tmp_path / "ids.txt")
    (folder := tmp_path / "folder").mkdir()
    torch.save(ROWS["a"], folder / "a.pt")
    save_file({"features": ROWS["b"]}, folder / "b.safetensors")
    assert_holds_the_rows(folder)


def test_a_pt_file_runs_no_code_and_a_damaged_one_is_explained(workspace, tmp_path):
    class Call:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"a": Call()}, tmp_path / "code.pt")
    (tmp_path / "cut.safetensors").write_bytes(b"cut")
    for name in ("code.pt", "cut.safetensors"):
        with pytest.raises(InputError, match="Save it again as a dictionary of tensors"):
            workspace.import_("d", tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def vectors(workspace, tmp_path):
    """Forty videos are imported as "clip", and t.pt has a noisy copy of each as its caption's vector."""
    videos = torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    texts = videos + torch.randn(40, 8, generator=torch.Generator().manual_seed(1))
    splits = ["test"] * 20 + ["val"] * 4 + ["train"] * 16
    lines = [f"v{index},about {index},{split}\n" for index, split in enumerate(splits)]
    (tmp_path / "c.csv").write_text("video,caption,split\n" + "".join(lines))
    for name, rows in (("v", videos), ("t", texts), ("narrow", texts[:, :5])):
        torch.save({f"v{index}": row for index, row in enumerate(rows)}, tmp_path / f"{name}.pt")
    workspace.import_("d", tmp_path / "v.pt", name="clip", captions=tmp_path / "c.csv")
    return videos[:20].half().float(), texts[:20].half().float()


def test_a_declared_pair_serves_every_model_that_needs_one(workspace, vectors, tmp_path):
    workspace.import_("d", tmp_path / "t.pt", pair="clip")
    cosines = torch.cosine_similarity(vectors[1][:, None], vectors[0], dim=2)
    expected = np.mean([1 + int((row > row[index]).sum()) for index, row in enumerate(cosines)])
    for model in ("zero-shot", "weighted-frames"):
        workspace.train("d", name=model, model=model, qb_norm=False)
    results = workspace.evaluate("d", "zero-shot", "weighted-frames")
    assert [result["t2v"]["MnR"] for result in results] == pytest.approx([expected] * 3)
    assert workspace.train("d", name="learned", epochs=1)["model"] == "aligned"

    workspace.import_("d", tmp_path / "t.pt", name="clip")  # Other vectors of the videos.
    with pytest.raises(MissingFeaturesError, match="--pair"):
        workspace.evaluate("d")


def test_what_is_no_pair_is_refused(workspace, vectors, tmp_path):
    for file, options, message in (
        ("narrow.pt", {"pair": "clip"}, "not of one space"),
        ("t.pt", {"pair": "typo"}, "no expert 'typo'"),
        ("t.pt", {"pair": "clip", "modality": "tokens"}, "Leave out --name and --modality"),
    ):
        with pytest.raises(InputError, match=message):
            workspace.import_("d", tmp_path / file, **options)
    assert not workspace.datasets.pins("d").text


def test_an_imported_pair_leaves_plain_search_as_it_was(workspace, world, tmp_path):
    before = workspace.search("d", "w1 w2")
    torch.save({video.name: torch.ones(4) for video in world.videos}, tmp_path / "v.pt")
    torch.save({caption.text: torch.ones(4) for caption in world.captions}, tmp_path / "t.pt")
    workspace.import_("d", tmp_path / "v.pt", name="own")
    workspace.import_("d", tmp_path / "t.pt", pair="own")
    assert workspace.search("d", "w1 w2") == before
    assert workspace.train("d", name="r", model="zero-shot", text="own", experts="own")["text"] == "own"
