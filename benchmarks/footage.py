"""Synthetic H.264 that costs about as much to decode as the real thing: edited footage, and the slides of a talk."""

from itertools import cycle, islice

import av
import numpy as np
from PIL import Image, ImageDraw

RATE = 30
MEDIAN_SHOT_SECONDS = 5
SLIDE_SECONDS = 120
GROUP_SECONDS = 2
LOOP_SECONDS = 60


def write_clip(path, height, seconds, key_seconds=None):
    """Edited footage at a streaming bit rate. By default its key frames are x264's own: at cuts, and 250 apart."""
    options = {"g": str(round(key_seconds * RATE)), "sc_threshold": "0"} if key_seconds else {}
    options["b"] = str(round(5e6 * (height / 1080) ** 1.75))
    return _encode(path, islice(_shots(height), round(seconds * RATE)), height, options)


def write_footage(path, height, seconds):
    """A minute of edited footage with a key frame every 2 s, over and over."""
    loop = write_clip(path.with_suffix(".loop.mp4"), height, min(seconds, LOOP_SECONDS), GROUP_SECONDS)
    return _join(path, [loop] * max(1, seconds // LOOP_SECONDS))


def write_talk(path, height, seconds):
    """A slide every two minutes, with a speaker who moves in a corner, and a key frame every 2 s."""
    random, parts = np.random.default_rng(0), []
    for start in range(0, seconds, SLIDE_SECONDS):
        frames = islice(_slide(height, random), GROUP_SECONDS * RATE)
        group = _encode(path.with_suffix(f".{start}.mp4"), frames, height, {"sc_threshold": "0"})
        parts += [group] * (min(SLIDE_SECONDS, seconds - start) // GROUP_SECONDS)
    return _join(path, parts)


def _width(height):
    return height * 16 // 9 // 16 * 16


def _texture(height, width, random):
    """(height, width, 3) blotches of every size, of which the larger are the stronger, as in a photograph."""
    total = np.zeros((1, 1, 3), np.float32)
    for cells in (4, 12, 36, 108, 324):
        size = (cells * 16 // 9, cells)
        total = np.dstack([Image.fromarray(total[..., axis]).resize(size, Image.BICUBIC) for axis in range(3)])
        total += random.normal(0, 50 / cells**0.4, total.shape) * (1, 0.4, 0.4)
    total += random.uniform((70, 105, 105), (170, 150, 150))
    return np.asarray(Image.fromarray(total.clip(16, 235).astype(np.uint8)).resize((width, height), Image.BICUBIC))


def _shots(height):
    """Endless (height, width, 3) YUV frames. In each shot a subject moves, and in two of three the camera pans."""
    width, random = _width(height), np.random.default_rng(0)
    # Without grain, nearly all the bits would go to key frames.
    grain = cycle([_texture(height, width, random) // 16 * np.uint8([1, 0, 0]) for _ in range(7)])
    while True:
        length = round(RATE * np.clip(random.lognormal(np.log(MEDIAN_SHOT_SECONDS), 0.6), 2, 20))
        scenery, subject = _texture(height, 2 * width, random), _texture(height // 2, width // 4, random)
        speed = random.choice([0, 0.02, 0.05]) * width / RATE
        for step in range(length):
            frame = scenery[:, round(step * speed) :][:, :width].copy()
            left = round(width * (0.35 + 0.1 * np.sin(step / RATE)))
            frame[-len(subject) :, left : left + width // 4] = subject
            frame += next(grain)
            yield frame


def _slide(height, random):
    """Endless YUV frames of one slide."""
    image = Image.new("RGB", (_width(height), height), "white")
    lines = ["".join(random.choice(list("etaoin shrdlu "), random.integers(15, 60))) for _ in range(8)]
    ImageDraw.Draw(image).text((height / 9,) * 2, "\n".join(lines), "black", font_size=height / 18, spacing=height / 27)
    frame, side = np.array(image.convert("YCbCr")), height // 5
    speaker = _texture(side, side, np.random.default_rng(0))
    while True:
        frame[-side:, -side:] = speaker = np.roll(speaker, random.integers(-2, 3), axis=1)
        yield frame


def _encode(path, frames, height, options):
    with av.open(str(path), "w") as container:
        options = {"preset": "superfast", **options}
        stream = container.add_stream("libx264", RATE, options, width=_width(height), height=height)
        stream.codec_context.thread_type = "FRAME"  # Slices would make a file unlike most.
        for pixels in frames:
            planes = [pixels[..., 0], pixels[::2, ::2, 1], pixels[::2, ::2, 2]]
            stacked = np.concatenate([plane.reshape(-1) for plane in planes]).reshape(-1, stream.width)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(stacked, format="yuv420p")))
        container.mux(stream.encode())
    return path


def _join(path, parts):
    """Put files end to end, and delete them. A filler unit keeps any two key frames from having the same bytes."""
    with av.open(str(path), "w") as joined:
        with av.open(str(parts[0])) as first:
            stream = joined.add_stream_from_template(first.streams.video[0])
        start = 0
        for number, part in enumerate(parts):
            with av.open(str(part)) as source:
                for packet in source.demux():
                    if packet.size:
                        filler = b"\x0c" + b"\xff" * number + b"\x80"
                        copy = av.Packet(bytes(packet) + (len(filler).to_bytes(4) + filler) * packet.is_keyframe)
                        copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                        copy.pts, copy.dts, copy.duration = start + packet.pts, start + packet.dts, packet.duration
                        joined.mux(copy)
                start += source.streams.video[0].duration
    for part in set(parts):
        part.unlink()
    return path
