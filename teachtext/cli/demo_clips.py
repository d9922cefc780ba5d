"""The demo's data: clips of two shapes side by side, captioned from templates. One has subtitles."""

import csv
import random
from itertools import permutations, product
from pathlib import Path

import av
from PIL import Image, ImageDraw

from teachtext.base.files import staged

COLOURS = {"red": (220, 30, 30), "green": (30, 170, 60), "blue": (40, 80, 230), "yellow": (245, 215, 20)}
SHAPES = ("circle", "square", "triangle")
BACKGROUND = (235, 235, 235)
# A collection has words of its own, which no pretrained model knows. Here, colours have team names.
TEAMS = {"red": "Lions", "green": "Otters", "blue": "Herons", "yellow": "Badgers"}
TEMPLATES = (
    "a {colours[0]} {shapes[0]} to the left of a {colours[1]} {shapes[1]}",
    "first a {colours[0]} {shapes[0]}, then a {colours[1]} {shapes[1]}",
    "a {shapes[0]} of the {teams[0]} meets a {shapes[1]} of the {teams[1]}",
    "{teams[0]} {shapes[0]} against {teams[1]} {shapes[1]}",
)
SUBTITLES = "1\n00:00:00,500 --> 00:00:02,000\nEvery employee gets thirty days of holiday a year.\n"
SIDE, FRAMES, RATE = 224, 16, 8
HELD_OUT = {"test": 30, "val": 20}


def draw_clips(videos: Path, captions: Path) -> int:
    """Write the clips that are not there yet and their captions file, and return how many clips there are.

    Held-out clips show pairs that training never sees.
    """
    pairs = product(permutations(COLOURS, 2), product(SHAPES, repeat=2))
    scenes = [list(zip(colours, shapes, strict=True)) for colours, shapes in pairs]
    random.Random(0).shuffle(scenes)
    splits = [split for split, count in HELD_OUT.items() for _ in range(count)]
    splits += ["train"] * (len(scenes) - len(splits))
    rows = [("video", "caption", "split")]
    for scene, split in zip(scenes, splits, strict=True):
        path = videos / ("_".join(f"{colour}-{shape}" for colour, shape in scene) + ".mp4")
        if not path.exists():
            _write_clip(path, scene)
        colours, shapes = zip(*scene, strict=True)
        words = {"colours": colours, "shapes": shapes, "teams": [TEAMS[colour] for colour in colours]}
        rows += [(path.name, template.format(**words), split) for template in TEMPLATES]
    path.with_suffix(".srt").write_text(SUBTITLES)
    with captions.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return len(scenes)


def _write_clip(path: Path, scene: list[tuple[str, str]]) -> None:
    """Each shape drifts up or down in its half of the picture."""
    chance = random.Random(path.name)
    radius = chance.uniform(36, 48)
    heights = [[chance.uniform(radius, SIDE - radius) for _ in ("start", "end")] for _ in scene]
    with staged(path) as temporary, av.open(str(temporary.absolute()), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=RATE, options={"preset": "veryfast", "threads": "1"})
        stream.codec_context.width = stream.codec_context.height = SIDE
        for index in range(FRAMES):
            image = Image.new("RGB", (SIDE, SIDE), BACKGROUND)
            for x, (colour, shape), (start, end) in zip((SIDE / 4, 3 * SIDE / 4), scene, heights, strict=True):
                y = start + (end - start) * index / (FRAMES - 1)
                _draw(ImageDraw.Draw(image), shape, x, y, radius, COLOURS[colour])
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def _draw(pen: ImageDraw.ImageDraw, shape: str, x: float, y: float, radius: float, ink: tuple[int, int, int]) -> None:
    if shape == "circle":
        pen.circle((x, y), radius, fill=ink)
    else:
        pen.regular_polygon((x, y, radius), 4 if shape == "square" else 3, fill=ink)
