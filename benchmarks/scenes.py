"""Frames by content beside a frame every 5 s, on long videos: frames taken, and CPU seconds to decode and encode them.

SigLIP's cost for a frame is timed once, on random weights of its size.
"""

import tempfile
import time
from pathlib import Path

import av
import click
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.inputs import random_encoder
from benchmarks.timing import record
from teachtext.embeddings.family import DEFAULT_FRAMES, Context
from teachtext.experts.registry import EXPERTS, load_expert
from teachtext.media.decode import decode
from teachtext.media.requests import FrameRequest, Sample
from teachtext.store.cache import Cache

SIDE = 224
RATE = 30


def write_slides(path, slides=30, seconds=120):
    """An hour of a 1080p screen, with a key frame every 2 s. Two seconds of each slide are repeated."""
    random, stamp = np.random.default_rng(0), 0
    options = {"preset": "ultrafast", "g": str(2 * RATE)}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, options, width=1920, height=1080)
        stream.codec_context.thread_count = 1  # It then gives each frame's packet at once.
        for _ in range(slides):
            image = Image.new("RGB", (1920, 1080), "white")
            lines = ["".join(random.choice(list("etaoin shrdlu "), random.integers(15, 60))) for _ in range(8)]
            ImageDraw.Draw(image).text((120, 120), "\n".join(lines), "black", font_size=60, spacing=40)
            frame = av.VideoFrame.from_image(image).reformat(format="yuv420p")
            group = []
            for _ in range(2 * RATE):
                frame.pts = None
                group += [(bytes(packet), packet.is_keyframe) for packet in stream.encode(frame)]
            for data, is_key in group * (seconds // 2):
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, stream.codec_context.time_base, is_key
                packet.pts = packet.dts = stamp
                stamp += 1
                container.mux(packet)
    return path


def cpu_seconds(function):
    began = time.process_time()
    result = function()
    return time.process_time() - began, result


def seconds_per_frame(folder):
    cache = Cache(folder / "cache")
    spec = EXPERTS.resolve(f"hf:{random_encoder('siglip', folder)}", Context(cache))
    expert = load_expert(spec, cache, "cpu")
    batch = [Sample(0.0, np.zeros((1, SIDE, SIDE, 3), np.uint8))] * expert.batch_size
    return min(cpu_seconds(lambda: expert.encode(batch))[0] for _ in range(3)) / len(batch)


def measure(path, by_content):
    """The CPU seconds to decode, and the number of frames."""
    request = FrameRequest(frames=DEFAULT_FRAMES, resize=(SIDE, SIDE), by_content=by_content)
    return cpu_seconds(lambda: sum(1 for _ in decode(path, [request])))


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(videos):
    with tempfile.TemporaryDirectory() as temporary:
        encoding = seconds_per_frame(Path(temporary))
        for path in [*videos, write_slides(Path(temporary) / "slides.mp4")]:
            (decoding, frames), (even_decoding, even_frames) = measure(path, True), measure(path, False)
            ours, theirs = decoding + frames * encoding, even_decoding + even_frames * encoding
            record(
                f"{path.name} by content",
                frames=frames,
                decoding=decoding,
                seconds=ours,
                baseline="a frame every 5 s",
                baseline_frames=even_frames,
                baseline_decoding=even_decoding,
                baseline_seconds=theirs,
                ratio=theirs / ours,
            )


if __name__ == "__main__":
    main()
