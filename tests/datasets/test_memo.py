"""A scan that goes by its memo gives what a whole scan gives, and repeats no work."""

import os
import random
from dataclasses import replace

import pytest

from teachtext.base.errors import InputError
from teachtext.datasets import memo, scan
from teachtext.datasets.catalog import Catalog
from teachtext.pipeline.shards import save_scan


class Archive:
    """Sixty files that pass for videos, and their captions."""

    def __init__(self, root):
        self.root, self.catalog = root, Catalog(root / "datasets")
        self.videos, self.captions = root / "videos", root / "captions.csv"
        self.videos.mkdir()
        for number in range(60):
            (self.videos / f"{number}.mp4").write_text(f"video {number}")
        self.rows = [f"{number},clip {number},{'test' if number < 3 else ''}" for number in range(64)]
        self.write()
        self.scan(self.videos, self.captions)

    def write(self):
        self.captions.write_text("\n".join(["video,caption,split", *self.rows]))

    def scan(self, videos=None, captions=None, **options):
        since = self.catalog.current("d") if self.catalog.has("d") else None
        arguments = ("d", videos, captions, self.catalog.load("d") if since else None, self.root / "hashes")
        found = scan.scan(*arguments, **options, memo=self.catalog.memo("d"))
        assert save_scan(found, since, self.catalog)
        return found

    def check(self, **options):
        """Scan without the memo, and then with it."""
        whole = scan.scan("d", None, None, self.catalog.load("d"), self.root / "hashes", **options)
        found = self.scan(**options)
        assert (self.catalog.load("d"), found.dataset) == (whole.dataset, whole.dataset)
        assert (found.unmatched, found.removed, found.splits) == (whole.unmatched, whole.removed, whole.splits)
        return found.dataset


@pytest.fixture
def archive(tmp_path):
    return Archive(tmp_path)


def edit_in_place(path, old, new):
    """Keep the size and the mtime."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_are_all_seen(archive, seed):
    chance, folder = random.Random(seed), archive.videos

    def video():
        return chance.choice(sorted(path for path in folder.iterdir() if path.is_file()))

    def free_name():
        return folder / f"{chance.choice([n for n in range(70) if not list(folder.glob(f'{n}.*'))])}.mp4"

    def change_rows(rows):
        archive.rows = rows
        archive.write()

    def break_link():
        (path := video()).unlink()
        path.symlink_to("nowhere")

    changes = [
        lambda: edit_in_place(video(), "video", "VIDEO"),
        lambda: free_name().write_text(f"video {chance.random()}"),
        lambda: free_name().write_bytes(video().read_bytes()),
        lambda: video().unlink(),
        lambda: video().rename(free_name()),
        lambda: (path := video()).rename(path.with_suffix(".mkv")),
        break_link,
        lambda: edit_in_place(archive.captions, "clip 1", "film 1"),
        lambda: change_rows([*archive.rows, f"{chance.randrange(3, 70)},more,"]),
        lambda: change_rows(chance.sample(archive.rows, len(archive.rows) - 2)),
        lambda: archive.check(exclude=["2?.mp4"]),
        lambda: archive.check(remove_exclude=["2?.mp4"]),
        lambda: archive.catalog.update("d", lambda dataset: replace(dataset, captions=dataset.captions[1:])),
    ]
    for change in chance.sample(changes, len(changes)):
        change()
        archive.check()
        archive.check()
    archive.captions.unlink()
    assert archive.check() == archive.check()
    change_rows(["5,back,", "6,again,", "7,here,"])
    assert set(archive.check().texts) <= {"back", "again", "here"}


def test_unchanged_captions_are_not_parsed_again_and_an_unchanged_dataset_is_not_assembled(archive, monkeypatch):
    monkeypatch.setattr(scan, "read_file", pytest.fail)
    (archive.videos / "61.mp4").write_text("new")
    assert "clip 61" in archive.scan().dataset.texts
    monkeypatch.setattr(scan, "assemble", pytest.fail)
    assert archive.scan(archive.videos, archive.captions).unmatched == ["60", "62", "63"]


def test_a_link_that_leads_elsewhere_changes_which_videos_the_captions_name(archive, tmp_path):
    (tmp_path / "link").symlink_to(archive.videos)
    archive.rows = ["1,plain,", f"{tmp_path}/link/2.mp4,linked,"]
    archive.write()
    assert archive.check().texts == ["plain", "linked"]
    (tmp_path / "link").unlink()
    (tmp_path / "link").mkdir()
    assert archive.check().texts == ["plain"]


def test_a_new_video_can_show_that_a_quote_in_unchanged_captions_joins_rows(archive):
    archive.rows = ['1,"a stray quote,', 'new,and another",']
    archive.write()
    archive.check()
    (archive.videos / "new.mp4").write_text("new")
    with pytest.raises(InputError, match="joins the rows"):
        archive.scan()


def test_prune_spares_the_rows_that_a_running_shard_reads_when_the_captions_change(archive):
    (archive.videos / "61.mp4").write_text("new")
    shard = archive.scan(only=lambda name: False).dataset
    for path in (archive.catalog.root / "d").glob("*/*"):
        os.utime(path, (0, 0))
    archive.rows.append("1,another,")
    archive.write()
    archive.scan()
    archive.catalog.prune("d", set, delete=True)
    assert "clip 61" in shard.texts


def test_a_damaged_memo_or_one_of_other_code_costs_only_a_whole_scan(archive, monkeypatch):
    path = archive.catalog.memo("d").reading.rows.path
    path.write_bytes(bytes(200) + path.read_bytes()[200:])
    (archive.videos / "61.mp4").write_text("new")
    assert "clip 61" in archive.check().texts
    assert archive.catalog.memo("d").reading.rows.is_sound()
    monkeypatch.setattr(memo, "_code", lambda: "other")
    assert archive.catalog.memo("d") is None
    (archive.catalog.root / "d/scan.json").write_text("{")
    archive.check()
    assert archive.catalog.memo("d")
