"""A segment of an index: one model's vectors for some videos, in one immutable safetensors file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from teachtext.base.checksums import verify_checksum
from teachtext.base.errors import StorageError
from teachtext.base.files import FORMATS, KEY, UNIQUE, check_format, digest, unique_name
from teachtext.base.fingerprints import Stamp, file_key, has_stamp
from teachtext.base.keys import hex_keys
from teachtext.batches.loader import Loader
from teachtext.evaluate.hubness import Hubness, video_ids
from teachtext.models.base import Embedding
from teachtext.models.embedded import select
from teachtext.models.shared_frames import SharedFrames
from teachtext.models.weights import save_tensors
from teachtext.retriever import Retriever
from teachtext.search.moments import Scenes, spans_between
from teachtext.search.views import WINDOW_SECONDS

RANKED = ("whole", "window", "scene")
# The name holds the file's checksum, so that the two appear together. Files that lack one are used unchecked.
SEGMENT_NAME = rf"{UNIQUE}(?:-(?P<checksum>{KEY}))?\.safetensors"


class IndexSegment:
    """`tensors` holds the videos' "keys", and the embeddings "whole.N", "window.N", "scene.N" and "moment.N".

    A long video has scenes. Any other has moments: scenes that only choose a time. Both have their "KIND.spans".
    Rows lie video by video, with "KIND.counts" for each video and "KIND.times" for each row. With a bank, each
    ranked kind has the fields of its `Hubness` too, as "KIND.offsets" and so on. "absent.N" holds the keys of the
    videos for which expert N had no rows. Where there is a "frames.N", "window.N" and "scene.N" hold places in it.

    `mapped` is the path and the stamp of the file that backs the tensors, if one does.
    """

    def __init__(self, tensors: dict[str, Tensor], mapped: tuple[Path, Stamp] | None = None) -> None:
        self.tensors, self.mapped = tensors, mapped
        self.keys = hex_keys(tensors["keys"].numpy())
        self.size = sum(tensor.nbytes for tensor in tensors.values())
        self._ends = {kind: self.counts(kind).numpy().cumsum() for kind in ("window", "scene", "moment")}

    @classmethod
    def joined(cls, parts: Sequence[dict[str, Tensor]], retriever: Retriever) -> Self:
        names = {name for part in parts for name in part}
        parts = list(_with_joint_places(parts))
        segment = cls({name: torch.cat([part[name] for part in parts if name in part]) for name in names})
        for kind in RANKED:
            if retriever.bank and (embedding := segment.embedding(kind)):
                hubness = retriever.bank.hubness(
                    retriever.model, embedding, video_ids(segment.keys)[segment.owners(kind)]
                )
                segment.tensors |= {f"{kind}.{name}": tensor.cpu() for name, tensor in hubness._asdict().items()}
        return segment

    @classmethod
    def open(cls, path: Path, retriever: Retriever, bundled: bool = False) -> Self | None:
        """Map a file into memory. None if it is another model's, outdated, damaged or gone."""
        name = re.fullmatch(SEGMENT_NAME, path.name)
        try:
            stamp = verify_checksum(path, name["checksum"] if name else None, retriever.cache.fingerprints, remedy="")
        except StorageError:
            return None
        try:
            with safe_open(path, "pt") as file:
                about = file.metadata() or {}
                check_format(int(about["format"]), "index", path)
                if not bundled and about["model"] != _about(retriever)["model"]:
                    return None
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if "scene.counts" not in tensors:  # Format 1, in which long videos have moments too.
                    if tensors["window.counts"].any() and not bundled:
                        return None
                    tensors |= _lacking_in_format_1(tensors)
                return cls(tensors, (path, stamp))
        except SafetensorError, OSError, RuntimeError, KeyError, ValueError:  # torch's mapping raises RuntimeError.
            return None

    def save(self, folder: Path, retriever: Retriever) -> Path:
        """Write a new file, and return its path."""
        return save_with_checksum(folder, "safetensors", self.tensors, _about(retriever))

    def is_current(self) -> bool:
        """False once its file has been retired, deleted or written to. Its tensors must then not be read."""
        return not self.mapped or has_stamp(*self.mapped)

    def is_outdated(self, loader: Loader) -> bool:
        """Whether an expert now has rows for a video that was embedded without them, as after --retry-failed."""
        experts = range(len(loader.inputs.experts))
        if "absent.0" not in self.tensors:  # Format 1 does not say. A model's only expert is never absent.
            return len(experts) > 1
        absent = [(expert, key) for expert in experts for key in hex_keys(self.tensors[f"absent.{expert}"].numpy())]
        return any(loader.features[expert].lengths.get(key) for expert, key in absent)

    def embedding(self, kind: str) -> Embedding:
        """Empty if no video has a row of this kind."""
        parts: list[Any] = []
        while (part := self.tensors.get(f"{kind}.{len(parts)}")) is not None:
            parts.append(part if part.is_floating_point() else SharedFrames(self.tensors[f"frames.{len(parts)}"], part))
        return tuple(parts)

    def owners(self, kind: str) -> Tensor:
        """The position of each row's video."""
        return torch.repeat_interleave(self.counts(kind))

    def counts(self, kind: str) -> Tensor:
        """How many rows of this kind each video has."""
        return torch.ones(len(self.keys), dtype=torch.long) if kind == "whole" else self.tensors[f"{kind}.counts"]

    def hubness(self, kind: str, live: Tensor, retriever: Retriever) -> Hubness:
        """As if the segment held only the `live` rows. The others keep an offset, and are no caption's best."""
        assert retriever.bank
        offsets, best, best_at = (self.tensors[f"{kind}.{name}"].clone() for name in Hubness._fields)
        if len(lost := (~live[best_at]).nonzero()[:, 0]):
            best[lost] = -torch.inf
            if len(rows := live.nonzero()[:, 0]):
                bank = retriever.bank.select(lost.to(retriever.memory.device))
                again = bank.hubness(
                    retriever.model, select(self.embedding(kind), rows), video_ids(self.keys)[self.owners(kind)[rows]]
                )
                best[lost], best_at[lost] = again.best.cpu(), rows[again.best_at.cpu()]
        return Hubness(*(tensor.to(retriever.memory.device) for tensor in (offsets, best, best_at)))

    def scenes(self, video: int) -> Scenes:
        """A video's scenes, or else its moments."""
        kind = "scene" if self.counts("scene")[video] else "moment"
        return Scenes(self.tensors[f"{kind}.times"][self._rows(kind, video)].double().numpy(), self.spans(kind, video))

    def moments(self, video: int) -> Embedding:
        """As they are stored. Empty if the video has none."""
        rows = self._rows("moment", video)
        return tuple(tensor[rows] for tensor in self.embedding("moment")) if rows.stop > rows.start else ()

    def spans(self, kind: str, video: int | None = None) -> np.ndarray:
        """The start and end of each window or scene: of one video, or of all."""
        rows = slice(None) if video is None else self._rows(kind, video)
        if kind != "window":
            return self.tensors[f"{kind}.spans"][rows].double().numpy()
        return self.tensors["window.times"][rows].double().numpy()[:, None] + [0, WINDOW_SECONDS]

    def _rows(self, kind: str, video: int) -> slice:
        ends = self._ends[kind]
        return slice(int(ends[video - 1]) if video else 0, int(ends[video]))


def save_with_checksum(folder: Path, suffix: str, tensors: dict[str, Tensor], about: dict[str, str]) -> Path:
    """Write a new file whose name holds its checksum, and return its path."""
    temporary = folder / f".tmp-{unique_name()}"
    save_tensors(temporary, tensors, about, summed=False)
    return temporary.replace(folder / f"{unique_name()}-{file_key(temporary)}.{suffix}")


def _with_joint_places(parts: Sequence[dict[str, Tensor]]) -> Iterator[dict[str, Tensor]]:
    """Each part, with its places counted from the start of the first part's frames."""
    before: Counter[str] = Counter()
    for part in parts:
        moved = dict(part)
        for table in (name for name in part if name.startswith("frames.")):
            for name in {table.replace("frames", kind) for kind in ("window", "scene")} & part.keys():
                moved[name] = part[name] + before[table]
            before[table] += len(part[table])
        yield moved


def _lacking_in_format_1(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    counts = tensors["moment.counts"]
    spans = [spans_between(times.numpy()) for times in tensors["moment.times"].split(counts.tolist())]
    return {
        "moment.spans": torch.tensor(np.concatenate(spans), dtype=torch.float32),
        "scene.counts": torch.zeros_like(counts),
        "scene.times": torch.empty(0),
        "scene.spans": torch.empty(0, 2),
    }


def _about(retriever: Retriever) -> dict[str, str]:
    """The address of all that decides a video's vectors. A run's options show in the hash of its weights."""
    experts = [
        {**asdict(expert), "name": None, "spec": expert.spec.key} for expert in retriever.architecture.inputs.experts
    ]
    return {
        "format": str(FORMATS["index"]),
        "model": digest([retriever.architecture.model, {}, experts, retriever.weights]),
    }
