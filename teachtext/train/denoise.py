"""TeachText's caption denoising: drop the training captions whose own video the teachers rank badly."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from teachtext.batches.loader import Examples
from teachtext.batches.overlaps import Overlaps
from teachtext.evaluate.metrics import rank
from teachtext.models.embedded import Embedded
from teachtext.train.losses.base import DistillLoss
from teachtext.train.losses.distillation import aggregate, moments

ITEMS_FOR_SCALE = 1024


def denoise(
    examples: Examples, teachers: Sequence[Embedded], worst_rank: int, joining: DistillLoss
) -> tuple[Examples, list[dict[str, Any]], list[dict[str, Any]]]:
    """The examples without the captions that rank past `worst_rank`; those captions; and the doubtful ones.

    Captions are ranked against all training clips. A clip keeps all its captions if no teacher has it, and else
    its best one, which is doubtful if it too ranks past `worst_rank`. Both lists have the worst first.
    """
    queries, clips = examples.queries, examples.gallery.clips
    present = torch.stack([teacher.present for teacher in teachers])
    known = present.any(dim=0)
    scales = [_scale(teacher, queries.text_of) if joining.rescale else (0.0, 1.0) for teacher in teachers]

    def scores(rows: slice, columns: slice) -> Tensor:
        tiles = [
            (teacher.scores(queries.text_of[rows], columns) - mean) / deviation
            for teacher, (mean, deviation) in zip(teachers, scales, strict=True)
        ]
        return aggregate(torch.stack(tiles), present[:, columns], joining.aggregate).masked_fill(~known[columns], -1e4)

    overlaps = Overlaps.find(clips, [clip.video.key for clip in clips], known.device)
    ranks = rank(scores, queries.clip_of, len(clips), overlaps=overlaps)[0]
    best = ranks.new_full((len(clips),), torch.inf).scatter_reduce(0, queries.clip_of, ranks, "amin")
    kept = (ranks <= best.clamp(min=worst_rank)[queries.clip_of]) | ~known[queries.clip_of]
    doubtful = kept & known[queries.clip_of] & (ranks > worst_rank)

    def listed(chosen: Tensor) -> list[dict[str, Any]]:
        captions = ((clip, caption) for clip in clips for caption in clip.captions)
        records = [
            {"video": clip.video.name, "caption": caption, "rank": place}
            for (clip, caption), place, is_chosen in zip(captions, ranks.tolist(), chosen.tolist(), strict=True)
            if is_chosen
        ]
        return sorted(records, key=lambda record: -record["rank"])

    fewer = replace(queries, text_of=queries.text_of[kept], clip_of=queries.clip_of[kept])
    return replace(examples, queries=fewer), listed(~kept), listed(doubtful)


def _scale(teacher: Embedded, text_of: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation of a teacher's scores, from an even sample of captions and clips."""
    clips = torch.arange(0, len(teacher.present), len(teacher.present) // ITEMS_FOR_SCALE + 1, device=text_of.device)
    return moments(teacher.scores(text_of[:: len(text_of) // ITEMS_FOR_SCALE + 1], clips), teacher.present[clips])
