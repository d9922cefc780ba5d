"""One training step: gather a batch, score it, and update the weights."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from teachtext.base.devices import announce_device, training_dtype
from teachtext.batches.loader import Examples
from teachtext.batches.overlaps import Overlaps
from teachtext.models.base import Model
from teachtext.models.embedded import Embedded, as_embedding
from teachtext.train.config import Config
from teachtext.train.losses.base import Batch, Encoded
from teachtext.train.optimizers import Optimizer, layers_to_fuse

log = logging.getLogger(__name__)

STEPS_BEFORE_CAPTURE = 3


class Step:
    """Call with the (B,) positions of a batch's captions; returns the loss, without waiting for the device.

    On CUDA the model runs in bfloat16, and when all data is on the device, full batches replay one graph.
    """

    def __init__(self, model: Model, examples: Examples, teachers: Sequence[Embedded], config: Config) -> None:
        self.model, self.examples, self.teachers, self.config = model, examples, teachers, config
        self.device, clips = examples.queries.text_of.device, examples.gallery.clips
        self.overlaps = Overlaps.find(clips, [clip.video.key for clip in clips], self.device)
        self.bfloat16 = training_dtype(self.device) == torch.bfloat16
        announce_device(self.device, training_dtype(self.device))
        groups = model.parameter_groups(config.training.learning_rate, config.training.weight_decay)
        fused = layers_to_fuse(model, config.training, self.device)
        self.optimizer = Optimizer(groups, config.training, self.device, fused)
        self.replay = self.device.type == "cuda" and self._can_replay()
        self.graph: torch.cuda.CUDAGraph | None = None
        self.steps = 0

    def __call__(self, captions: Tensor) -> Tensor:
        if not self.replay or len(captions) != self.config.training.batch_size:
            return self.update(captions)
        with torch.cuda.device(self.device):
            self.steps += 1
            if self.steps <= STEPS_BEFORE_CAPTURE:
                return self._warm_up(captions)
            if self.graph is None:
                self.graph, self.captions = torch.cuda.CUDAGraph(), captions.clone()
                self.optimizer.inner.zero_grad()
                with torch.cuda.graph(self.graph, stream=torch.cuda.Stream()):
                    self.loss = self.update(self.captions)
            self.captions.copy_(captions)
            self.graph.replay()
            return self.loss.clone()

    def update(self, captions: Tensor) -> Tensor:
        config, batch = self.config, self.batch(captions)
        loss = config.loss(batch)
        if config.teaching and config.distill_loss and config.teaching.distill_weight:
            loss = loss + config.teaching.distill_weight * config.distill_loss(batch)
        self.optimizer.update(loss)
        return loss.detach()

    def batch(self, captions: Tensor) -> Batch:
        queries, gallery, model = self.examples.queries, self.examples.gallery, self.model.train()
        texts, clips = queries.text_of[captions], queries.clip_of[captions]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            text = as_embedding(model.encode_text(queries.take(texts)))
            video = as_embedding(model.encode_video(gallery.take(clips)))
        student = Encoded(model, text, video, gallery.present[clips])
        teachers = [
            Encoded(teacher.model, *teacher.select(texts, clips), teacher.present[clips]) for teacher in self.teachers
        ]
        shared = self.overlaps.between(clips, clips) if self.overlaps else clips[:, None] == clips
        return Batch(student.scores(), ~shared, model.logit_scale(), student, teachers)

    def _can_replay(self) -> bool:
        if not all(part.replayable for part in (self.model, self.config.loss, self.config.distill_loss) if part):
            return False
        if not all(teacher.model.replayable or not teacher.model.score_uses_weights for teacher in self.teachers):
            return False
        data = [items.values for items in (*self.examples.queries.texts, *self.examples.gallery.experts)]
        data += [tensor for teacher in self.teachers for tensor in (*teacher.texts, *teacher.videos)]
        if outside := sum(tensor.nbytes for tensor in data if not tensor.is_cuda):
            log.warning(
                f"{outside / 1e9:.1f} GB of features do not fit on the GPU beside the model. They are read from main "
                "memory, and steps are not replayed as a CUDA graph, so training is slower."
            )
        return not outside

    def _warm_up(self, captions: Tensor) -> Tensor:
        """A real step on a side stream, as PyTorch requires before a capture."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            loss = self.update(captions)
        torch.cuda.synchronize()
        return loss
