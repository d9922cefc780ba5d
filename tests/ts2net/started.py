"""A TS2-Net as it is before its first step, and its inputs."""

import torch

from teachtext.batches.loader import Loader
from teachtext.batches.tensors import Memory
from teachtext.datasets.dataset import Clip
from teachtext.models.architecture import Architecture
from teachtext.models.features import Features
from teachtext.train.config import Config

CAPTIONS = ("right", "moves to the left")


def loader(workspace, dataset, expert, **options):
    features = Features(dataset, workspace.datasets.pins(dataset), workspace.cache).choose([], [expert])
    architecture = Architecture.of("ts2net", features, Config.of({"model": "ts2net", **options}).model_options)
    return Loader(
        workspace.cache, architecture.inputs, Memory(torch.device("cpu"), workspace.path), dataset
    ), architecture


def started(workspace, dataset, expert, captions=CAPTIONS, **options):
    """The model, the tokens of the captions, and those of every video."""
    own, architecture = loader(workspace, dataset, expert, **options)
    clips = [Clip(video, captions=captions) for video in workspace.datasets.load(dataset).videos]
    torch.manual_seed(0)
    model = architecture.build()
    model.start(None, workspace.cache)
    texts = own.queries(clips).take(torch.arange(len(captions)))
    return model.eval(), texts, own.gallery(clips).take(torch.arange(len(clips)))
