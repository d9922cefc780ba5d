"""The protocols of the published benchmarks: which videos are in which split, and what the queries are."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from teachtext.base.errors import InputError, some
from teachtext.base.files import text_key
from teachtext.datasets import annotations as formats
from teachtext.datasets.annotations import Annotations, Reader, read_list
from teachtext.datasets.captions import CaptionRow
from teachtext.datasets.pickles import read_pickle

log = logging.getLogger(__name__)

ARCHIVE_CAPTIONS = ("raw-captions.pkl", "raw-captions-train-val_1.pkl", "raw_captions_combined_filtered.pkl")
QUERY_INDEX = "jsfusion_val_caption_idx.pkl"
QUERY_FILE = "MSRVTT_JSFUSION_test.csv"
ONE_HELD_OUT_IN = 20

Sentences = dict[str, list[str]]


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """`captions` are the published files, and `splits` the files that can each list a split, the best first.

    The splits in `first_only` are queried with one caption a video. With `paragraphs`, all of a video's sentences
    make one caption. With `fixed_queries`, a further file says which caption tests each video.
    """

    name: str
    reader: Reader
    captions: tuple[str, ...]
    splits: dict[str, tuple[str, ...]]
    first_only: tuple[str, ...] = ()
    paragraphs: bool = False
    fixed_queries: bool = False

    def video_id(self, name: str) -> str:
        """DiDeMo names its videos with an extension in some files, and without in others."""
        return name.partition(".")[0] if self.name == "didemo" else name

    def sentences(self, files: Annotations, *, archive: bool = False) -> Sentences:
        """Each video's sentences, from the published files or else, or if asked, from a feature archive's pickle."""
        published = [] if archive else files.find(*self.captions)
        paths = published or files.find(*ARCHIVE_CAPTIONS)[:1]
        if not paths:
            raise self._lacks("captions", ARCHIVE_CAPTIONS if archive else self.captions or ARCHIVE_CAPTIONS, files)
        sentences: Sentences = {}
        for path in paths:
            in_file: Sentences = {}
            for row in files.rows(path, self.reader if published else formats.pickled):
                in_file.setdefault(self.video_id(row.video), []).append(row.text)
            sentences = in_file | sentences  # A video that two files describe keeps the first description.
        return sentences

    def rows(self, files: Annotations, *, archive: bool = False) -> list[CaptionRow]:
        """The protocol's captions. A listed video that has none gets one row with no text."""
        sentences, splits = self.sentences(files, archive=archive), self._splits(files)
        if self.fixed_queries:
            sentences |= self._queries(files, sentences, splits["test"], archive or not files.find(*self.captions))
        rows = []
        for split, videos in splits.items():
            for video in videos:
                texts = list(filter(None, sentences.get(video, ())))
                if self.paragraphs:
                    texts = ["\n".join(texts)]
                rows += [CaptionRow(video, text, split) for text in texts[: 1 if split in self.first_only else None]]
                if not texts:
                    rows.append(CaptionRow(video, "", split))
        if not any(row.text for row in rows if row.split == "test"):
            raise self._lacks(f"captions of test videos such as {splits['test'][0]}", self.captions, files)
        if bare := [row.video for row in rows if not row.text]:
            log.warning("%d listed videos have no caption in %s: %s", len(bare), files.where, some(bare))
        return rows

    def _splits(self, files: Annotations) -> dict[str, list[str]]:
        splits = {split: self._listed(files, split) for split in self.splits}
        # The test split serves alone, for a zero-shot score. Training without the published validation does not.
        for split in ("test", "val") if splits["train"] else ("test",):
            if splits.get(split) == []:
                raise self._lacks(f"{split} split", self.splits[split], files)
        if not splits["train"]:
            log.warning(
                "%s Without it, nothing can be trained.", self._lacks("train split", self.splits["train"], files)
            )
        if "val" not in splits and len(train := splits["train"]) > 1:
            held_out = set(sorted(train, key=text_key)[: max(len(train) // ONE_HELD_OUT_IN, 1)])
            splits["val"] = [video for video in train if video in held_out]
            splits["train"] = [video for video in train if video not in held_out]
        return splits

    def _listed(self, files: Annotations, split: str) -> list[str]:
        paths = next(filter(None, map(files.find, self.splits[split])), None)
        if not paths:
            return []
        if re.fullmatch(r".*\.txt|.*\.9k\.csv", paths[0].name.lower()):
            names = read_list(paths[0])
        else:
            names = [row.video for row in files.rows(paths[0], self.reader) if row.split in ("", split)]
        return list(dict.fromkeys(map(self.video_id, names)))

    def _queries(self, files: Annotations, sentences: Sentences, videos: list[str], pickled: bool) -> Sentences:
        """The one caption of each test video. The index counts in the order of the archive's pickle."""
        index, queries = files.find(QUERY_INDEX), files.find(QUERY_FILE)
        if index and (pickled or not queries):
            found = _indexed(index[0], sentences, videos)
        elif queries:
            found = {row.video: [row.text] for row in files.rows(queries[0], self.reader)}
        else:
            raise self._lacks("test queries", (QUERY_FILE, QUERY_INDEX), files)
        return {video: found.get(video, []) for video in videos}

    def _lacks(self, what: str, names: tuple[str, ...], files: Annotations) -> InputError:
        return InputError(
            f"The {what} of {self.name} must come from {' or '.join(names or ARCHIVE_CAPTIONS)}, which is missing "
            f"from {files.where} or incomplete. Put it in the folder given as --annotations."
        )


def _indexed(path: Path, sentences: Sentences, videos: list[str]) -> Sentences:
    index = read_pickle(path)
    try:
        return {video: [sentences[video][index[video]]] for video in videos if video in sentences}
    except (LookupError, TypeError) as error:
        raise InputError(f"{path} does not fit the captions ({error!r}). Use {QUERY_FILE} in its place.") from error


MSRVTT = ("train_val_videodatainfo.json", "test_videodatainfo.json", "MSRVTT_data.json")
LSMDC = ("LSMDC16_annos_training.csv", "LSMDC16_annos_val.csv", "LSMDC16_challenge_1000_publictect.csv")
DIDEMO = ("train_data.json", "val_data.json", "test_data.json")


def _lists(ending: str = "", published: tuple[str, ...] = ()) -> dict[str, tuple[str, ...]]:
    """Splits from train_list.txt and its kin, or else from one published file each."""
    return {
        split: (f"{split}_list{ending}.txt", *published[at : at + 1])
        for at, split in enumerate(("train", "val", "test"))
    }


BENCHMARKS = [
    Benchmark(
        name="msrvtt",
        reader=formats.msrvtt,
        captions=MSRVTT,
        splits=_lists("_full", (MSRVTT[0], MSRVTT[0], MSRVTT[1])),
        first_only=("val",),
    ),
    Benchmark(
        name="msrvtt-1ka",
        reader=formats.msrvtt,
        captions=MSRVTT,
        splits={
            "train": ("train_list_jsfusion.txt", "MSRVTT_train.9k.csv"),
            "test": ("val_list_jsfusion.txt", QUERY_FILE),
        },
        fixed_queries=True,
    ),
    Benchmark(
        name="msrvtt-1kb",
        reader=formats.msrvtt,
        captions=MSRVTT,
        splits={"train": ("train_list_miech.txt",), "test": ("test_list_miech.txt",)},
        first_only=("test",),
    ),
    Benchmark(name="msvd", reader=formats.msvd, captions=("captions_msvd.json",), splits=_lists()),
    Benchmark(name="didemo", reader=formats.didemo, captions=DIDEMO, splits=_lists("", DIDEMO), paragraphs=True),
    Benchmark(name="lsmdc", reader=formats.lsmdc, captions=LSMDC, splits=_lists("", LSMDC), first_only=("val", "test")),
    Benchmark(
        name="activitynet",
        reader=formats.activitynet,
        captions=("train.json", "val_1.json"),
        splits={"train": ("train_list.txt", "train.json"), "test": ("val_1_list.txt", "val_1.json")},
        paragraphs=True,
    ),
    Benchmark(
        name="vatex",
        reader=formats.vatex,
        captions=("vatex*.json", "ref_captions.json"),
        splits={
            "train": ("train_list.txt", "vatex_training*.json"),
            "val": ("val_list_split1.txt", "val_list.txt"),
            "test": ("val_list_split2.txt", "test_list.txt"),
        },
    ),
    Benchmark(name="queryd", reader=formats.pickled, captions=(), splits=_lists(), paragraphs=True),
]


def find_benchmark(name: str) -> Benchmark | None:
    """The benchmark under any spelling of its name, such as "MSR-VTT 1k-A"."""
    plain = re.sub(r"[\W_]+", "", name).casefold().removesuffix("full")
    return next((benchmark for benchmark in BENCHMARKS if benchmark.name.replace("-", "") == plain), None)


def benchmark_named(name: str) -> Benchmark:
    if benchmark := find_benchmark(name):
        return benchmark
    raise InputError(f"There is no benchmark {name!r}. Use one of: {', '.join(known.name for known in BENCHMARKS)}.")
