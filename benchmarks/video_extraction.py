"""Videos into the cache through three experts, beside decord with the transformers processors.

Both sides load their models. The baseline takes a video and an expert at a time, as research code does.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel

from benchmarks.timing import report, require_same, timed
from teachtext import Workspace
from teachtext.datasets.folder import find_videos
from teachtext.experts.decode import decode
from teachtext.experts.registry import DEFAULT_FRAMES, PRESETS, load_expert

FEATURES = {
    "siglip": lambda model, pixels: model.get_image_features(pixel_values=pixels).pooler_output,
    "dinov2": lambda model, pixels: model(pixel_values=pixels).pooler_output,
    "xclip": lambda model, pixels: model.get_video_features(pixel_values=pixels).pooler_output,
}


@torch.inference_mode()
def peer(name, paths):
    import decord  # After torch, as decord asks.

    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor, model = AutoImageProcessor.from_pretrained(PRESETS[name]), AutoModel.from_pretrained(PRESETS[name])
    model, rows = model.to(device), []
    for path in paths:
        reader = decord.VideoReader(str(path))
        indices = ((np.arange(DEFAULT_FRAMES) + 0.5) * len(reader) / DEFAULT_FRAMES).astype(int)
        pixels = processor(list(reader.get_batch(indices).asnumpy()), return_tensors="pt")["pixel_values"]
        rows.append(FEATURES[name](model, pixels.to(device)).cpu().numpy())
    return rows


def parts_alone(workspace, specs, paths):
    """The seconds to decode on one core, and to load the models and encode what was decoded."""
    loading, experts = timed(lambda: [load_expert(spec, workspace.cache) for spec in specs])
    decoding, samples = timed(lambda: [own for path in paths for own in decode(path, [e.request for e in experts])])

    def encode():
        for position, expert in enumerate(experts):
            own = [sample for index, sample in samples if index == position]
            for start in range(0, len(own), expert.batch_size):
                expert.encode(own[start : start + expert.batch_size])

    return decoding, loading + timed(encode)[0]


@click.command(help=__doc__)
@click.argument("videos", type=Path)
@click.option("--count", default=12, help="How many videos to take. They must be under 40 s, at a steady frame rate.")
def main(videos, count):
    with tempfile.TemporaryDirectory() as folder:
        workspace, chosen = Workspace(folder, Path(folder, "cache")), Path(folder, "videos")
        paths = [(videos / name).resolve() for name in find_videos(videos)[:count]]
        chosen.mkdir()
        for index, path in enumerate(paths):
            (chosen / f"{index:06}{path.suffix}").symlink_to(path)
        workspace.download(experts=list(FEATURES))
        for name in FEATURES:
            peer(name, paths[:1])
        theirs, expected = timed(lambda: {name: peer(name, paths) for name in FEATURES})
        ours, _ = timed(lambda: workspace.extract("timed", videos=chosen, experts=list(FEATURES)))
        specs, keys = workspace.datasets.pins("timed").experts, [v.key for v in workspace.datasets.load("timed").videos]
        found = {name: dict(workspace.cache.open(spec).read(keys)) for name, spec in specs.items()}
        decoding, encoding = parts_alone(workspace, specs.values(), paths)
    report(f"{len(paths)} videos through three experts", "decord", theirs, ours)
    print(f"  decoding alone on one core {decoding:.2f} s, encoding alone {encoding:.2f} s")
    for name in FEATURES:
        require_same([found[name][position].values for position in range(len(paths))], expected[name])


if __name__ == "__main__":
    main()
