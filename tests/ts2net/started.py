"""A TS2-Net as it is before its first step, and its inputs."""

import torch

from teachtext.datasets.dataset import Clip
from teachtext.train.choose import Chooser
from teachtext.train.config import TrainConfig
from teachtext.train.data import Loader
from teachtext.train.models import build_model
from teachtext.train.tensors import Memory

CAPTIONS = ("right", "moves to the left")


def loader(workspace, dataset, expert, **options):
    config = TrainConfig.from_options({"model": "ts2net", **options})
    chooser = Chooser(dataset, workspace.datasets.pins(dataset), workspace.cache)
    architecture = chooser.architecture(config, experts=[expert])
    return Loader(workspace.cache, architecture, Memory(torch.device("cpu"), workspace.path), dataset), config


def started(workspace, dataset, expert, captions=CAPTIONS, **options):
    """The model, the tokens of the captions, and those of every video."""
    own, config = loader(workspace, dataset, expert, **options)
    clips = [Clip(video, captions=captions) for video in workspace.datasets.load(dataset).videos]
    torch.manual_seed(0)
    model = build_model(own.architecture)
    model.start(None, config, workspace.cache)
    texts = own.queries(clips).take(torch.arange(len(captions)))
    return model.eval(), texts, own.gallery(clips).take(torch.arange(len(clips)))
