"""A dataset whose features are written straight into the cache, for tests of stage two."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.files import text_key
from teachtext.batches.inputs import Inputs
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.models.architecture import Architecture
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec
from teachtext.train.losses.base import Batch, Encoded

QUICK = {
    "model": "ce+",
    "epochs": 3,
    "width": 16,
    "batch_size": 16,
    "text_clusters": 2,
    "expert_clusters": 2,
    "device": "cpu",
}
EXPERTS = {"look": ("picture", 12), "move": ("motion", 10), "hear": ("sound", 6)}
TEXTS = {"words": ("tokens", 8), "pieces": ("tokens", 14), "look": ("sentence", 12)}


def spec(name, modality="picture"):
    return Spec(family="synthetic", version=1, modality=modality, checkpoint=Checkpoint(location=name, revision=name))


def build(model, texts, experts, **options):
    return Architecture(model=model, inputs=Inputs(texts, experts), options=options).build()


def batch_of(scores, scale=1.0, teachers=(), present=()):
    """A batch with no overlapping clips, whose teachers give these scores."""
    scorers = [SimpleNamespace(score=lambda text, video, own=own: own) for own in teachers]
    encoded = [Encoded(scorer, (), (), has) for scorer, has in zip(scorers, present, strict=True)]
    return Batch(scores, ~torch.eye(len(scores), dtype=torch.bool), scale, None, encoded)


def fill(workspace, name="toy", train=60, val=12, test=20, hub=0):
    """Every feature is a noisy linear view of a hidden vector per video. A third of the videos are silent.

    The expert and the text called "look" are aligned: they share their view. `hub` adds one direction to all
    its captions, so that the videos that lie along it match everything.
    """
    random = np.random.default_rng(0)
    splits = ["train"] * train + ["val"] * val + ["test"] * test
    videos = [Video(f"{index}.mp4", text_key(f"video {index}"), split) for index, split in enumerate(splits)]
    captions = [Caption(video.name, f"caption {take} of {video.name}") for video in videos for take in range(3)]
    hidden = {video.name: random.normal(size=5) for video in videos}
    views = {own: random.normal(size=(5, width)) for own, (_, width) in {**EXPERTS, **TEXTS}.items()}

    def values(feature, video, count):
        bias = hub * views[feature][0] * (feature == "look" and count == 1)
        return bias + hidden[video] @ views[feature] + 0.5 * random.normal(size=(count, views[feature].shape[1]))

    for feature, (modality, _) in EXPERTS.items():
        items = {}
        for index, video in enumerate(videos):
            count = int(random.integers(2, 7))
            silent = modality == "sound" and index % 3 == 0
            items[video.key] = ABSENT if silent else Rows(values(feature, video.name, count), np.arange(count) + 0.5)
        workspace.cache.write(spec(feature, modality), items)
        workspace.datasets.pin(name, f"experts/{feature}", spec(feature, modality))
    for feature, (modality, _) in TEXTS.items():
        counts = random.integers(2, 8, len(captions)) if modality == "tokens" else [1] * len(captions)
        items = {
            text_key(own.text): Rows(values(feature, own.video, n)) for own, n in zip(captions, counts, strict=True)
        }
        workspace.cache.write(spec(feature, modality), items)
        workspace.datasets.pin(name, f"text/{feature}", spec(feature, modality))
    dataset = Dataset(name=name, videos=videos, captions=captions)
    workspace.datasets.save(dataset)
    return dataset


def resplit(workspace, toy, name, splits):
    videos = [video._replace(split=splits[video.split]) for video in toy.videos]
    workspace.datasets.save(replace(toy, name=name, videos=videos))
    for label, own in workspace.datasets.pins("toy").labelled().items():
        workspace.datasets.pin(name, label, own)
