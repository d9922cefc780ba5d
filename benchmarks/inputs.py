"""Synthetic inputs: videos, captions, cached features, and full-size encoders with random weights."""

import av
import numpy as np
import transformers

from teachtext.base.files import text_key
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.store.segment import Rows
from tests import tiny
from tests.synthetic import spec

MSRVTT_SPLITS = {"train": 6513, "val": 497, "test": 2990}
ROWS_PER_SEGMENT = 16384


def write_video(path, height=240, seconds=15, rate=30, sound=False, seed=0):
    """H.264 of a blotchy picture that drifts, with B-frames and x264's usual distance between key frames.

    Its `sound` is noise.
    """
    width, random = height * 16 // 9 // 16 * 16, np.random.default_rng(seed)
    planes = random.integers(16, 236, (height * 3 // 2 // 4, width // 4), np.uint8).repeat(4, 0).repeat(4, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=rate, width=width, height=height, options={"preset": "superfast"})
        if sound:
            track = container.add_stream("aac", rate=48000, layout="mono")
            noise = av.AudioFrame.from_ndarray(random.random((1, seconds * 48000), np.float32) - 0.5, "fltp", "mono")
            noise.rate = 48000
            container.mux([*track.encode(noise), *track.encode()])
        for step in range(seconds * rate):
            frame = av.VideoFrame.from_ndarray(np.roll(planes, 2 * step, axis=1), format="yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_videos(folder, count, **shape):
    first = write_video(folder / "first.mp4", **shape)
    data = first.read_bytes()
    first.unlink()
    return write_copies(data, folder, count)


def write_copies(data, folder, count):
    """Copies of an MP4 file's bytes that differ in a trailing `free` box, a thousand to a folder."""
    names = [f"{index // 1000}/{index}.mp4" for index in range(count)]
    for index, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data + b"\0\0\0\x10free" + index.to_bytes(8))
    return names


def sentences(count, words=9):
    """Words of a small vocabulary, drawn by Zipf's law."""
    vocabulary, random = tiny.WORDS.split(), np.random.default_rng(words)
    shares = 1 / np.arange(1, len(vocabulary) + 1)
    lengths = 1 + random.poisson(words - 1, count)
    return [" ".join(random.choice(vocabulary, length, p=shares / shares.sum())) for length in lengths]


def fill(workspace, name, experts, texts, times=1.0):
    """A dataset of `times` MSR-VTT's size, whose features are noise. Each feature is (modality, width, rows)."""
    splits = [split for split, count in MSRVTT_SPLITS.items() for _ in range(max(2, round(count * times)))]
    videos = [Video(f"{index}.mp4", text_key(f"{name} {index}"), split) for index, split in enumerate(splits)]
    captions = [Caption(video.name, f"take {take} of {video.name}") for video in videos for take in range(20)]
    keys = {"experts": [video.key for video in videos], "text": [text_key(caption.text) for caption in captions]}
    random = np.random.default_rng(0)
    for kind, features in (("experts", experts), ("text", texts)):
        for feature, (modality, width, rows) in features.items():
            described, items = spec(feature, modality), ROWS_PER_SEGMENT // rows
            noise = random.standard_normal((4096 + rows, width)).astype(np.float16)
            times_of = np.arange(rows) + 0.5 if kind == "experts" else None
            for start in range(0, len(keys[kind]), items):
                firsts = zip(keys[kind][start : start + items], random.integers(4096, size=items), strict=False)
                workspace.cache.write(
                    described, {key: Rows(noise[first : first + rows], times_of) for key, first in firsts}
                )
            workspace.datasets.pin(name, f"{kind}/{feature}", described)
    workspace.datasets.save(Dataset(name=name, videos=videos, captions=captions))


def random_encoder(name, folder):
    """The folder of a checkpoint with the size of the named preset. It needs no download."""
    square, words = {"height": 224, "width": 224}, tiny.tokenizer("$A </s>")
    cropped = {"size": {"shortest_edge": 224}, "crop_size": square}
    parts = {
        "siglip": (
            transformers.SiglipConfig(text_config=tiny.TOKEN_IDS),
            words,
            transformers.SiglipImageProcessorPil(),
        ),
        "xclip": (transformers.XCLIPConfig(), words, transformers.VideoMAEImageProcessorPil(**cropped)),
        "dinov2": (
            transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14),
            transformers.BitImageProcessorPil(**cropped),
        ),
        "gpt2": (transformers.GPT2Config(**tiny.TOKEN_IDS), tiny.tokenizer()),
    }
    return tiny.save(folder / name, transformers.AutoModel.from_config, *parts[name])
