"""Random lives of a dataset, checked after each step against a plain model of what should be there."""

import hashlib
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

from tests import tiny
from tests.pipeline.interrupt import interrupted

FORMATS = ("mp4", "mkv", "mov")


@dataclass(eq=False)
class Film:
    """One video, whatever its file is called. The fields after `suffix` are what the last extract saw of it."""

    folder: str
    stem: str
    suffix: str = "mp4"
    name: str = ""
    keys: list[str] = field(default_factory=list)
    split: str = ""


class Life:
    """The folder "home" is always there, and "drive" can be unplugged. The captions name every file by its stem."""

    def __init__(self, root, workspace, expert, chance):
        self.root, self.workspace, self.chance = root, workspace, chance
        self.films, self.recorded, self.imported = [], [], {}
        self.changed, self.plugged, self.frames, self.pending, self.count = [], True, 1, None, 0
        for folder in ("home", "home", "home", "drive", "drive"):
            self.add(folder)
        self.extract(videos=[root / "home", root / "drive"], captions=root / "captions.csv", experts=expert, frames=1)

    def path(self, film):
        return self.root / film.folder / f"{film.stem}.{film.suffix}"

    def reachable(self):
        return [film for film in self.films if self.plugged or film.folder == "home"]

    def new_stem(self):
        self.count += 1
        return f"v{self.count}"

    def pick(self):
        """A film to change. One that is both renamed and converted between two extracts cannot be followed."""
        film = self.chance.choice([film for film in self.reachable() if film not in self.changed] or [None])
        self.changed.append(film)
        return film

    def write(self, film):
        self.count += 1
        tiny.write_video(self.path(film), colour=(self.count * 37 % 256, self.count * 5, 90), seconds=0.3)

    def add(self, folder=None):
        film = Film(folder or self.chance.choice(self.reachable()).folder, self.new_stem())
        self.films.append(film)
        self.write(film)

    def rename(self):
        if film := self.pick():
            old, film.stem = self.path(film), self.new_stem()
            old.rename(self.path(film))

    def convert(self):
        if film := self.pick():
            self.path(film).unlink()
            film.suffix = self.chance.choice(FORMATS)
            self.write(film)

    def delete(self):
        film = self.pick()
        if film and sum(other.folder == film.folder for other in self.films) > 1:
            self.path(film).unlink()
            self.films.remove(film)

    def unplug(self):
        """Or plug in again."""
        places = (self.root / "drive", self.root / "elsewhere")
        places[not self.plugged].rename(places[self.plugged])
        self.plugged = not self.plugged

    def extract(self, **options):
        away = [film for film in self.recorded if not self.plugged and film.folder == "drive"]
        stems = [film.stem for film in self.reachable()] + [film.name.split("/")[1].split(".")[0] for film in away]
        (self.root / "captions.csv").write_text("video,caption\n" + "".join(f"{stem},a film\n" for stem in stems))
        result = self.workspace.extract("d", **options)

        left = [film.name for film in self.recorded if film not in self.films and film not in away]
        assert result["removed_videos"] == sorted(left)
        assert sum(place["videos"] for place in result["unreachable"]) == len(away)
        for film in self.reachable():
            film.name = f"{'drive/' if film.folder == 'drive' else ''}{film.stem}.{film.suffix}"
            key = hashlib.sha256(self.path(film).read_bytes()).hexdigest()[:32]
            if key not in film.keys:
                film.keys.append(key)
        self.recorded = self.reachable() + away
        self.changed = [film for film in self.changed if film and film.folder == "drive" and not self.plugged]
        if self.pending and self.plugged:
            self.frames, self.pending = self.pending, None

    def interrupt(self):
        """Begin to replace the expert, and stop after two videos."""
        if self.plugged:
            self.extract()
            self.pending = self.frames + 1
            interrupted(self.workspace, frames=self.pending)

    def import_(self):
        values = {film.name: np.full((1, 2), self.chance.randrange(1, 99), np.float32) for film in self.recorded}
        np.savez(self.root / "outside.npz", **values)
        self.workspace.import_("d", self.root / "outside.npz")
        self.imported = {film.keys[-1]: values[film.name][0, 0] for film in self.recorded}

    def prune(self):
        self.workspace.cache_prune(delete=True)

    def search(self):
        results = self.workspace.search("d", "a film", top=100)
        assert sorted(result["video"] for result in results) == sorted(film.name for film in self.recorded)

    def check(self):
        dataset, pins = self.workspace.datasets.load("d"), self.workspace.datasets.pins("d").experts
        videos = {video.name: video for video in dataset.videos}
        assert sorted(videos) == sorted(film.name for film in self.recorded)
        for film in self.recorded:
            video = videos[film.name]
            film.split = film.split or video.split
            assert (video.key, dataset.keys_of(video)) == (film.keys[-1], set(film.keys))
            assert video.split == film.split != ""
        expert = next(iter(pins.values()))
        assert expert.settings["frames"] == self.frames
        assert self.workspace.cache.open(expert).missing(video.key for video in dataset.videos) == []
        if self.imported:
            rows = self.workspace.cache.open(pins["outside"]).read(list(self.imported))
            assert {position: own.values[0, 0] for position, own in rows} == dict(enumerate(self.imported.values()))


@pytest.mark.parametrize("seed", range(3))
def test_a_dataset_matches_a_plain_model_through_random_changes(tmp_path, workspace, encoders, seed):
    chance = random.Random(seed)
    life = Life(tmp_path, workspace, encoders.siglip, chance)
    changes = [life.add, life.rename, life.convert, life.convert, life.delete, life.unplug]
    commands = [life.extract, life.extract, life.interrupt, life.import_, life.prune, life.search, life.search]
    steps = 2 * (changes + commands)
    chance.shuffle(steps)
    for step in [*steps, life.extract, life.prune, life.search]:
        print(step.__name__)  # Shown if the test fails.
        step()
        life.check()
