"""Plain search on the cached frames of a real, captioned dataset: events in a long video, and "nothing matches"."""

import random
import string
import tempfile

import click
import numpy as np

from benchmarks.timing import record
from teachtext import Workspace
from teachtext.base.files import text_key
from teachtext.datasets.dataset import Dataset, Video
from teachtext.store.segment import Rows

EVENTS, EVENT_SECONDS, NONSENSE = 200, 15, 100
GALLERIES = (10, 30, 100)


class Clips:
    """A dataset's clips in a workspace of their own, where they have no captions."""

    def __init__(self, workspace, name, split):
        real = Workspace()
        dataset, pins = real.datasets.load(name), real.datasets.pins(name)
        pair = pins.aligned()[0]
        self.workspace, self.specs = workspace, {f"{kind}/{pair}": specs[pair] for kind, specs in vars(pins).items()}
        self.expert, keys = pins.experts[pair], [video.key for video in dataset.videos]
        self.rows = {keys[position]: rows for position, rows in real.cache.open(self.expert).read(keys)}
        workspace.cache.write(self.expert, self.rows)
        clips = [clip for own in ("train", "val", "test") for clip in dataset.clips(own) if clip.video.key in self.rows]
        self.chosen = [clip for clip in clips if clip.video.split == split][:EVENTS]
        self.others = [clip for clip in clips if clip.video.split != "test" and clip not in self.chosen]

    def search(self, videos, queries):
        for label, spec in self.specs.items():
            self.workspace.datasets.pin("d", label, spec)
        self.workspace.datasets.save(Dataset(name="d", videos=[video._replace(split="") for video in videos]))
        return self.workspace.search("d", queries, only="pictures")


def events(clips):
    """Join three frames of each chosen clip, 5 s apart, into one video. The other clips compete with it."""
    frames = [clips.rows[clip.video.key] for clip in clips.chosen]
    values = np.concatenate([rows.values[len(rows.values) * np.array([1, 3, 5]) // 6] for rows in frames])
    long, others = Video("long", text_key("long")), [clip.video for clip in clips.others]
    clips.workspace.cache.write(clips.expert, {long.key: Rows(values, 5 * (np.arange(len(values)) + 0.5))})
    answers = clips.search([long, *others], [clip.captions[0] for clip in clips.chosen])
    hits = [(at, own) for at, answer in enumerate(answers) for own in answer["results"] if own["video"] == "long"]
    right = [[moment["time"] // EVENT_SECONDS == at for moment in own["moments"]] for at, own in hits]
    record(
        f"{len(clips.chosen)} events in {len(values) / 12:.0f} minutes, among {len(others)} clips",
        in_top_10=len(hits),
        first_moment=sum(own[0] for own in right),
        first_3_moments=sum(any(own[:3]) for own in right),
        any_moment=sum(map(any, right)),
        moments_listed=float(np.mean([len(own) for own in right])),
    )
    rivals = {"alone": [], "beside the long video": [long], "beside its clips": [clip.video for clip in clips.chosen]}
    for label, videos in rivals.items():
        answers = clips.search([*videos, *others], [clip.captions[0] for clip in clips.others])
        firsts = [answer["results"][0]["video"] for answer in answers]
        found = sum(first == clip.video.name for first, clip in zip(firsts, clips.others, strict=True))
        record(f"{len(others)} short clips {label}", found_first=found, long_video_first=firsts.count("long"))


def nothing_matches(clips):
    """How often search says so, in percent: for captions of the gallery's clips, of other clips, and for nonsense."""
    generator = random.Random(0)

    def word():
        return "".join(generator.choices(string.ascii_lowercase, k=generator.randint(3, 8)))

    nonsense = [" ".join(word() for _ in range(generator.randint(1, 4))) for _ in range(NONSENSE)]
    captions = [clip.captions[0] for clip in clips.chosen]
    for size in GALLERIES:
        said = {"present": [], "absent": [], "nonsense": []}
        for start in range(0, len(captions) - size + 1, size):
            answers = clips.search([clip.video for clip in clips.chosen[start : start + size]], captions + nonsense)
            for position, answer in enumerate(answers):
                kind = "present" if start <= position < start + size else "absent"
                said["nonsense" if position >= len(captions) else kind].append(answer["nothing_matches"])
        record(f"nothing matches among {size}", **{kind: f"{100 * np.mean(own):.0f}%" for kind, own in said.items()})


@click.command(help=__doc__)
@click.argument("dataset")
@click.option("--split", default="test", show_default=True, help="Whose clips are looked for. Tune on train.")
def main(dataset, split):
    with tempfile.TemporaryDirectory() as folder:
        clips = Clips(Workspace(folder, f"{folder}/cache"), dataset, split)
        events(clips)
        nothing_matches(clips)


if __name__ == "__main__":
    main()
