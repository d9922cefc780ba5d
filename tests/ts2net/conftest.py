import csv
from types import SimpleNamespace

import av
import numpy as np
import pytest

from teachtext import Workspace
from tests import tiny

SPLITS = ["train"] * 8 + ["val"] * 2 + ["test"] * 4


def write_frames(path, frames):
    """Without loss, so that a clip and its reverse hold exactly the same pictures."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("png", rate=1, width=32, height=32, pix_fmt="rgb24")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


@pytest.fixture(scope="session")
def bars(tmp_path_factory):
    """The dataset "bars": a bar of some colour crosses the picture, once each way. One more video is shorter.

    It has the tokens of a tiny CLIP and a tiny SigLIP of four blocks, and their ordinary features.
    """
    folder, random = tmp_path_factory.mktemp("bars"), np.random.default_rng(0)
    (videos := folder / "videos").mkdir()
    rows = [["video", "caption", "split"]]
    for number, split in enumerate(SPLITS):
        frames = np.zeros((4, 32, 32, 3), np.uint8)
        colour = random.integers(128, 256, 3)
        for step, frame in enumerate(frames):
            frame[:, 8 * step : 8 * step + 8] = colour
        for way, ordered in (("right", frames), ("left", frames[::-1])):
            write_frames(videos / f"{split}-{way}-{number}.mov", ordered)
            rows.append([f"{split}-{way}-{number}", "right" if way == "right" else "moves to the left", split])
    write_frames(videos / "short.mov", random.integers(0, 256, (2, 32, 32, 3), np.uint8))
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    models = {name: getattr(tiny, f"tiny_{name}")(folder / name, num_hidden_layers=4) for name in ("clip", "siglip")}
    tokens, plain = ({name: f"{prefix}:{path}" for name, path in models.items()} for prefix in ("hf-tokens", "hf"))
    workspace, experts = Workspace(folder / "workspace"), [*tokens.values(), *plain.values()]
    sources = {"videos": videos, "captions": folder / "captions.csv"}
    workspace.extract("bars", **sources, experts=experts, frames=4, precision="float32")
    return SimpleNamespace(workspace=workspace, videos=videos, models=models, tokens=tokens, plain=plain)
