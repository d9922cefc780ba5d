"""A model's ranks on held-out clips, and the correction of hubs that they support."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from teachtext.batches.loader import Examples
from teachtext.batches.overlaps import Overlaps
from teachtext.batches.tensors import Memory
from teachtext.evaluate.hubness import BETAS, Bank, Hubness, video_ids
from teachtext.evaluate.metrics import SMALLEST_GALLERY, rank, selection_key, summarize
from teachtext.models.base import Model
from teachtext.models.embedded import Embedded

STANDARD_ERRORS = 2.0


def held_out_ranks(model: Model, examples: Examples, memory: Memory) -> tuple[Tensor, ...]:
    """Text-to-video and video-to-text ranks, with every caption as a query."""
    return _rank(Embedded.of(model, examples, memory), examples, [])


def corrected_ranks(model: Model, examples: Examples, bank: Bank | None, memory: Memory) -> Tensor:
    """Text-to-video ranks, with the bank's correction if there is one."""
    embedded = Embedded.of(model, examples, memory)
    if bank is None:
        return _rank(embedded, examples, [])[0]
    return _rank(embedded, examples, [bank.hubness(model, embedded.videos, _ids(examples))])[2]


def bank_does_harm(model: Model, bank: Bank, validation: Examples, memory: Memory) -> bool:
    """A few dozen validation videos cannot tell a gain of two points from a loss, so they only get a veto."""
    embedded = Embedded.of(model, validation, memory)
    plain, _, corrected = _rank(embedded, validation, [bank.hubness(model, embedded.videos, _ids(validation))])
    return clearly_better(plain, corrected, validation.queries.clip_of)


def clearly_better(ours: Tensor, theirs: Tensor, clip_of: Tensor, errors: float = STANDARD_ERRORS) -> bool:
    """Whether our reciprocal ranks beat theirs by so many standard errors. Captions of one clip count as one sample."""
    counts = clip_of.bincount()
    if len(counts) < SMALLEST_GALLERY:  # Too few to estimate the error from.
        return False
    gains = ours.new_zeros(len(counts)).index_add(0, clip_of, 1 / ours - 1 / theirs) / counts
    return bool(gains.mean() > errors * gains.std() / len(gains) ** 0.5)


def qb_norm_bank(model: Model, training: Examples, validation: Examples | None, memory: Memory) -> Bank | None:
    """The bank with the beta that is best on validation data, or None if no beta beats plain scores."""
    if validation is None:
        return None
    embedded, bank = Embedded.of(model, validation, memory), Bank.of(model, training)
    if not bank.usable:  # All are captions of one video.
        return None
    hubs = bank.hubness_at(BETAS, model, embedded.videos, _ids(validation))
    plain, _, *normalized = _rank(embedded, validation, hubs)
    results = [selection_key(summarize(t2v)) for t2v in (plain, *normalized)]
    best = results.index(max(results))
    return replace(bank, beta=BETAS[best - 1]) if best else None


def _ids(examples: Examples) -> Tensor:
    return video_ids([clip.video.key for clip in examples.gallery.clips])


def _rank(embedded: Embedded, examples: Examples, hubs: Sequence[Hubness]) -> tuple[Tensor, ...]:
    queries, clips = examples.queries, examples.gallery.clips
    return rank(
        lambda rows, columns: embedded.scores(queries.text_of[rows], columns),
        queries.clip_of,
        len(clips),
        overlaps=Overlaps.find(clips, [clip.video.name for clip in clips], queries.clip_of.device),
        adjustments=[hubness.normalize for hubness in hubs],
    )
