"""Feature matching: the student's text vectors follow its teachers' own."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cosine_similarity

from teachtext.base.options import option
from teachtext.train.losses.base import Batch
from teachtext.train.losses.distillation import KL


@dataclass(frozen=True, kw_only=True)
class Match(KL):
    """KL, plus the cosine distance between the student's and each teacher's text vectors where they share a space."""

    match_weight: float = option(1.0, "Weight of the text vectors' distance, beside that of the scores.", ge=0)

    def __call__(self, batch: Batch) -> Tensor:
        ours = batch.student.model.tower_vectors(batch.student.text)
        distances = [
            1 - cosine_similarity(ours[space], vectors).mean()
            for teacher in batch.teachers
            for space, vectors in teacher.model.tower_vectors(teacher.text).items()
            if space in ours
        ]
        return super().__call__(batch) + self.match_weight * sum(distances) / max(len(distances), 1)
