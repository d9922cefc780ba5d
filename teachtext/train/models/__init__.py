"""The models. Each is a `Scorer`; a new one is a module here, an entry below and a name in config.MODELS."""

from collections.abc import Callable

from teachtext.train.architecture import Architecture
from teachtext.train.models.aligned import Aligned
from teachtext.train.models.mixtures import CollaborativeExperts, MixtureOfExperts
from teachtext.train.models.mmt import MultiModalTransformer
from teachtext.train.models.scorer import Scorer
from teachtext.train.models.zero_shot import ZeroShot


def _ts2net(architecture: Architecture) -> Scorer:
    from teachtext.train.models.ts2net.model import TS2Net  # It imports transformers, which takes seconds.

    return TS2Net(architecture)


BUILDERS: dict[str, Callable[[Architecture], Scorer]] = {
    "aligned": Aligned,
    "moee": MixtureOfExperts,
    "ce": CollaborativeExperts,
    "ce+": CollaborativeExperts,
    "mmt": MultiModalTransformer,
    "ts2net": _ts2net,
    "zero-shot": ZeroShot,
}


def build_model(architecture: Architecture) -> Scorer:
    return BUILDERS[architecture.model](architecture)
