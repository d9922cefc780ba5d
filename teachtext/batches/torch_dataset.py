"""Cached features as a torch Dataset, for a training loop of the user's own."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import pad
from torch.utils.data import Dataset

from teachtext.batches.inputs import Input, Inputs
from teachtext.batches.loader import Gallery, Queries
from teachtext.batches.tensors import Padded, Ragged


class FeatureDataset(Dataset):
    """An item for each caption or, if the clips have none, for each clip. torch's default collation batches them.

    An item has the "video" by name, the "start" and "end" of its clip, the "clip" by number, and "experts" by name.
    With captions, it has the "caption" and its "text" embeddings by name too. Each feature is `Padded`: (T, D)
    `values`, and a (T,) `mask` of the real rows. Padding is zero, and T is the same for all items.
    """

    def __init__(self, inputs: Inputs, gallery: Gallery, queries: Queries | None) -> None:
        self.inputs, self.gallery, self.queries = inputs, gallery, queries
        self.captions = [caption for clip in gallery.clips for caption in clip.captions]

    def __len__(self) -> int:
        return len(self.captions or self.gallery.clips)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        position = int(self.queries.clip_of[index]) if self.queries else index
        clip = self.gallery.clips[position]
        item = {
            "video": clip.video.name,
            "start": float(clip.start or 0),
            "end": math.inf if clip.end is None else float(clip.end),
            "clip": position,
            "experts": _features(self.inputs.experts, self.gallery.experts, position),
        }
        if self.queries:
            item["caption"] = self.captions[index]
            item["text"] = _features(self.inputs.texts, self.queries.texts, int(self.queries.text_of[index]))
        return item


def _features(sources: Sequence[Input], loaded: Sequence[Ragged], position: int) -> dict[str, Padded]:
    features = {}
    for source, items in zip(sources, loaded, strict=True):
        values, mask = items.take(torch.tensor([position]))
        missing = items.longest - mask.shape[1]
        features[source.name] = Padded(
            pad(values[0] * mask[0, :, None], (0, 0, 0, missing)), pad(mask[0], (0, missing))
        )
    return features
