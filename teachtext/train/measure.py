"""A model's ranks on held-out clips, and the choice of QB-Norm that they support."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from teachtext.base.cpu import fast_products
from teachtext.train.data import Examples
from teachtext.train.metrics import merit, rank, summarize
from teachtext.train.models.scorer import Scorer
from teachtext.train.qbnorm import BETAS, Bank, Hubness, ids
from teachtext.train.scoring import Embedded
from teachtext.train.tensors import Memory


@fast_products()
def ranks(model: Scorer, examples: Examples, memory: Memory, bank: Bank | None = None) -> tuple[Tensor, Tensor]:
    """Text-to-video and video-to-text ranks, with every caption as a query. A bank changes only the former."""
    embedded = Embedded.of(model, examples, memory)
    hubs = [bank.hubness(model, embedded.videos, _ids(examples))] if bank else []
    t2v, v2t, *normalized = _rank(embedded, examples, hubs)
    return normalized[0] if bank else t2v, v2t


def choose_bank(model: Scorer, training: Examples, validation: Examples, memory: Memory) -> Bank | None:
    """The bank with the beta that is best on validation data, or None if no beta beats plain scores."""
    embedded, bank = Embedded.of(model, validation, memory), Bank.of(model, training)
    plain, _, *normalized = _rank(
        embedded, validation, bank.hubness_at(BETAS, model, embedded.videos, _ids(validation))
    )
    merits = [merit(summarize(t2v)) for t2v in (plain, *normalized)]
    best = merits.index(max(merits))
    return replace(bank, beta=BETAS[best - 1]) if best else None


def _ids(examples: Examples) -> Tensor:
    return ids([clip.video.key for clip in examples.gallery.clips])


def _rank(embedded: Embedded, examples: Examples, hubs: Sequence[Hubness]) -> tuple[Tensor, ...]:
    queries = examples.queries
    return rank(
        lambda rows, columns: embedded.scores(queries.text_of[rows], columns),
        queries.clip_of,
        len(examples.gallery.clips),
        adjustments=[hubness.normalize for hubness in hubs],
    )
