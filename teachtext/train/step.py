"""One training step: gather a batch, score it, and update the weights."""

from collections.abc import Sequence

import torch
from torch import Tensor

from teachtext.train.config import TrainConfig
from teachtext.train.data import Examples
from teachtext.train.distillation import distillation_loss, relational_loss
from teachtext.train.losses import ranking_loss
from teachtext.train.models.scorer import Scorer
from teachtext.train.optimizers import Optimizer
from teachtext.train.scoring import Embedded

STEPS_BEFORE_CAPTURE = 3


class Step:
    """Call with the (B,) positions of a batch's captions; returns the loss, without waiting for the device.

    On CUDA the model runs in bfloat16, and when all data is on the device, full batches replay one graph.
    """

    def __init__(self, model: Scorer, examples: Examples, teachers: Sequence[Embedded], config: TrainConfig) -> None:
        self.model, self.examples, self.teachers, self.config = model, examples, teachers, config
        self.device = examples.queries.text_of.device
        cuda = self.device.type == "cuda"
        self.bfloat16 = cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        self.optimizer = Optimizer(model, config, self.device)
        data = [ragged.values for ragged in (*examples.queries.texts, *examples.gallery.experts)]
        data += [tensor for teacher in teachers for tensor in (*teacher.texts, *teacher.videos)]
        self.replay = cuda and all(tensor.is_cuda for tensor in data)
        self.graph: torch.cuda.CUDAGraph | None = None
        self.steps = 0

    def __call__(self, captions: Tensor) -> Tensor:
        if not self.replay or len(captions) != self.config.batch_size:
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
        queries, model = self.examples.queries, self.model.train()
        texts, clips = queries.text_of[captions], queries.clip_of[captions]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            text = model.encode_text(queries.take(texts))
            video = model.encode_video(self.examples.gallery.take(clips))
        scores, scale = model.score(text, video), model.logit_scale(self.config)
        loss = ranking_loss(scores, scale, self.config)
        if self.teachers and self.config.distill_weight:
            present = torch.stack([teacher.present[clips] for teacher in self.teachers])
            if self.config.distill_loss == "relational":
                sides = [
                    (model, text, video),
                    *((teacher.model, *teacher.select(texts, clips)) for teacher in self.teachers),
                ]
                ours, *theirs = [
                    (scorer.text_vectors(text), scorer.video_vectors(video)) for scorer, text, video in sides
                ]
                taught = relational_loss(ours, theirs, present)
            else:
                targets = torch.stack([teacher.scores(texts, clips) for teacher in self.teachers])
                taught = distillation_loss(scores, targets, present, scale, self.config)
            loss = loss + self.config.distill_weight * taught
        self.optimizer.update(loss)
        return loss.detach()

    def _warm_up(self, captions: Tensor) -> Tensor:
        """A real step on a side stream, as PyTorch requires before a capture."""
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            loss = self.update(captions)
        torch.cuda.synchronize()
        return loss
