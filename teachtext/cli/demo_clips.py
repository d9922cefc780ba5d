"""The demo's data: one clip for each colour, shape and background, captioned from templates."""

import csv
import random
from itertools import product
from pathlib import Path

import av
from PIL import Image, ImageDraw

from teachtext.base.files import staged

COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 170, 60),
    "blue": (40, 80, 230),
    "yellow": (245, 215, 20),
    "purple": (140, 50, 190),
    "orange": (250, 135, 20),
    "pink": (255, 140, 200),
}
SHAPES = ("circle", "square", "triangle", "cross", "ring")
BACKGROUNDS = {"black": (10, 10, 10), "white": (245, 245, 245), "grey": (128, 128, 128)}
TEMPLATES = (
    "{article} {colour} {shape} on a {background} background",
    "the background is {background} and {article} {colour} {shape} moves",
    "a {shape} in {colour} drifts over {background}",
)
SIDE, FRAMES, RATE = 224, 16, 8
HELD_OUT = {"test": 24, "val": 12}


def draw_clips(videos: Path, captions: Path) -> int:
    """Write the clips that are not there yet and their captions file, and return how many clips there are.

    Held-out clips show combinations that training never sees.
    """
    scenes = list(product(COLOURS, SHAPES, BACKGROUNDS))
    random.Random(0).shuffle(scenes)
    splits = [split for split, count in HELD_OUT.items() for _ in range(count)]
    splits += ["train"] * (len(scenes) - len(splits))
    rows = [("video", "caption", "split")]
    for (colour, shape, background), split in zip(scenes, splits, strict=True):
        path = videos / f"{colour}-{shape}-on-{background}.mp4"
        if not path.exists():
            _write_clip(path, colour, shape, background)
        words = {"article": "an" if colour[0] in "aeiou" else "a", "colour": colour, "shape": shape}
        rows += [(path.name, template.format(**words, background=background), split) for template in TEMPLATES]
    with captions.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return len(scenes)


def _write_clip(path: Path, colour: str, shape: str, background: str) -> None:
    chance = random.Random(path.name)
    radius = chance.uniform(42, 58)
    start, end = (complex(*(chance.uniform(radius, SIDE - radius) for _ in "xy")) for _ in range(2))
    with staged(path) as temporary, av.open(str(temporary.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "threads": "1"})
        stream.width = stream.height = SIDE
        for index in range(FRAMES):
            image = Image.new("RGB", (SIDE, SIDE), BACKGROUNDS[background])
            centre = start + (end - start) * index / (FRAMES - 1)
            _draw(ImageDraw.Draw(image), shape, centre.real, centre.imag, radius, COLOURS[colour])
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def _draw(pen: ImageDraw.ImageDraw, shape: str, x: float, y: float, radius: float, ink: tuple[int, int, int]) -> None:
    if shape == "circle":
        pen.circle((x, y), radius, fill=ink)
    elif shape == "ring":
        pen.circle((x, y), radius, outline=ink, width=round(radius / 3))
    elif shape == "cross":
        pen.line((x - radius, y, x + radius, y), fill=ink, width=round(radius / 2))
        pen.line((x, y - radius, x, y + radius), fill=ink, width=round(radius / 2))
    else:
        pen.regular_polygon((x, y, radius), 4 if shape == "square" else 3, fill=ink)
