"""Videos into the cache through three experts, beside decord with the transformers processors.

Both sides load their models. The baseline takes a video and an expert at a time, as research code does.
"""

import os
import tempfile
from pathlib import Path

import av
import click
import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModel

from benchmarks.inputs import random_encoder, write_videos
from benchmarks.timing import report, require_same, timed
from teachtext import Workspace
from teachtext.datasets.folder import find_videos
from teachtext.embeddings.family import DEFAULT_FRAMES
from teachtext.experts.registry import EXPERTS, load_expert
from teachtext.media.decode import decode

FEATURES = {
    "siglip": lambda model, pixels: model.get_image_features(pixel_values=pixels).pooler_output,
    "dinov2": lambda model, pixels: model(pixel_values=pixels).pooler_output,
    "xclip": lambda model, pixels: model.get_video_features(pixel_values=pixels).pooler_output,
}


@torch.inference_mode()
def peer(name, weights, paths):
    import decord  # After torch, as decord asks.

    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor, model = AutoImageProcessor.from_pretrained(weights), AutoModel.from_pretrained(weights)
    model, rows = model.to(device), []
    for path in paths:
        reader = decord.VideoReader(str(path))
        indices = ((np.arange(DEFAULT_FRAMES) + 0.5) * len(reader) / DEFAULT_FRAMES).astype(int)
        pixels = processor(list(reader.get_batch(indices).asnumpy()), return_tensors="pt")["pixel_values"]
        rows.append(FEATURES[name](model, pixels.to(device)).cpu().numpy())
    return rows


def parts_alone(workspace, specs, paths, precision):
    """The seconds to decode on one core, and to load the models and encode what was decoded."""
    loading, experts = timed(lambda: [load_expert(spec, workspace.cache, "auto", precision) for spec in specs])
    decoding, samples = timed(lambda: [item for path in paths for item in decode(path, [e.request for e in experts])])

    def encode():
        for position, expert in enumerate(experts):
            inputs = [sample for index, sample in samples if index == position]
            for start in range(0, len(inputs), expert.batch_size):
                expert.encode(inputs[start : start + expert.batch_size])

    return decoding, loading + timed(encode)[0]


def has_square_pixels(path):
    """decord ignores the shape of pixels, so on other videos the two sides do not see the same picture."""
    with av.open(str(path)) as container:
        return container.streams.video[0].sample_aspect_ratio in (None, 1)


@click.command(help=__doc__)
@click.option("--videos", type=Path, help="Under 40 s each, at a steady frame rate. Default: synthetic ones.")
@click.option("--height", default=240, help="Of the synthetic videos, which last 15 s.")
@click.option("--count", default=8, help="How many videos to take.")
@click.option("--random-weights", is_flag=True)
@click.option("--precision", default="auto", help="That of teachtext. The peer runs in float32.")
def main(videos, height, count, random_weights, precision):
    with tempfile.TemporaryDirectory() as name:
        workspace, chosen = Workspace(folder := Path(name), Path(name, "cache")), Path(name, "videos")
        if videos:
            chosen.mkdir()
            found = ((videos / file).resolve() for file in find_videos(videos))
            for index, path in zip(range(count), filter(has_square_pixels, found), strict=False):
                (chosen / f"{index:06}{path.suffix}").symlink_to(path)
        else:
            write_videos(chosen, count, height=height)
        paths = [chosen / file for file in find_videos(chosen)]
        weights = {
            preset: random_encoder(preset, folder) if random_weights else EXPERTS.find(preset).presets[preset]
            for preset in FEATURES
        }
        experts = [f"hf:{location}" for location in weights.values()]
        workspace.download(experts=experts)
        for pair in weights.items():
            peer(*pair, paths[:1])
        theirs, expected = timed(lambda: [peer(*pair, paths) for pair in weights.items()])
        ours, _ = timed(lambda: workspace.extract("timed", videos=chosen, experts=experts, precision=precision))
        specs, keys = workspace.datasets.pins("timed").experts, [v.key for v in workspace.datasets.load("timed").videos]
        for expert, rows in zip(experts, expected, strict=True):
            require_same([found.values for _, found in sorted(workspace.cache.open(specs[expert]).read(keys))], rows)
        decoding, encoding = parts_alone(workspace, specs.values(), paths, precision)
    gpu, decoding = torch.cuda.is_available(), decoding / len(os.sched_getaffinity(0))
    work = f"{len(paths)} {'given' if videos else f'{height}p'} videos through three experts"
    report(work, "decord and the processors", theirs, ours)
    report(work, "decoding and encoding alone", max(decoding, encoding) if gpu else decoding + encoding, ours)


if __name__ == "__main__":
    main()
