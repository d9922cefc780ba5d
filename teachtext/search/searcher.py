"""Exact search: embed a dataset's videos once, then rank them for each sentence."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachtext.base.errors import InputError
from teachtext.datasets.dataset import Clip, Dataset, Video
from teachtext.embeddings.registry import load_text_encoder
from teachtext.store.segment import Rows
from teachtext.train.data import Gallery, Loader, report_left_out
from teachtext.train.models.scorer import Embedding, Scorer
from teachtext.train.rows import SPARSE_MODALITIES, keep_rows
from teachtext.train.scoring import embed_videos
from teachtext.train.tensors import Padded

VIDEOS_PER_PRODUCT = 1 << 18


class Searcher:
    """Needs only the model's own text encoder. The videos come from the cache."""

    def __init__(self, model: Scorer, loader: Loader, dataset: Dataset) -> None:
        self.model, self.loader, self.text, self.memory = (
            model.eval(),
            loader,
            loader.architecture.texts[0],
            loader.memory,
        )
        if self.text.spec.is_imported:
            raise InputError(
                f"This run reads imported {self.text.name} features, so nothing can encode a sentence. "
                f"Run teachtext extract {dataset.name} --text gpt2, and train with that."
            )
        gallery = self.loader.gallery([Clip(video) for video in dataset.videos])
        report_left_out(gallery, "the search")
        gallery = gallery.only_present()
        if not gallery.clips:
            raise InputError(f"No video of {dataset.name!r} can be searched. See: teachtext status {dataset.name}")
        self.videos = [clip.video for clip in gallery.clips]
        self.embedded = embed_videos(model, gallery, self.memory)
        self.encoder = load_text_encoder(self.text.spec, loader.cache, str(self.memory.device), "auto")

    @torch.no_grad()
    def search(self, query: str, top: int) -> list[dict[str, Any]]:
        """The best videos first, each with its score and its best moment in seconds."""
        # Rounded as the cache rounds, so that a caption scores here as it does in evaluation.
        rows = keep_rows(self.text, Rows(self.encoder.encode([query])[0].astype(np.float16)))
        values = torch.from_numpy(rows)[None].float().to(self.memory.device)
        text = self.model.encode_text([Padded(values, torch.ones_like(values[..., 0], dtype=torch.bool))])
        scores, best = self._scores(text, self.embedded).topk(min(top, len(self.videos)))
        found = sorted(zip(scores.tolist(), best.tolist(), strict=True), key=lambda pair: (-pair[0], pair[1]))
        moments = self._moments(text, [self.videos[index] for _, index in found])
        return [
            {"video": self.videos[index].name, "score": score, "time": moments.get(self.videos[index].key)}
            for score, index in found
        ]

    def _scores(self, text: Embedding, videos: Embedding) -> Tensor:
        parts = zip(*(tensor.split(VIDEOS_PER_PRODUCT) for tensor in videos), strict=True)
        return torch.cat(
            [self.model.score(text, tuple(own.to(self.memory.device) for own in part))[0] for part in parts]
        )

    def _moments(self, text: Embedding, videos: list[Video]) -> dict[str, float]:
        """For each video's key, the time that scores best when the rows at that time are taken as a video."""
        times: dict[Video, list[float]] = {}
        experts = zip(self.loader.architecture.experts, self.loader.features, strict=True)
        # Frames mark the moments where there are any; words and faces only where there are none.
        for expert, feature in sorted(experts, key=lambda pair: pair[0].spec.modality != "picture"):
            unmarked = [video for video in videos if len(times.get(video, ())) < 2]
            if expert.spec.modality in SPARSE_MODALITIES:
                unmarked = [video for video in unmarked if video not in times]
            for position, rows in feature.read([video.key for video in unmarked]):
                if rows.times is not None:
                    times[unmarked[position]] = np.unique(rows.times).tolist()
        if not times:
            return {}
        instants: Gallery = self.loader.gallery([Clip(video, time, time) for video in times for time in times[video]])
        scores = self._scores(text, embed_videos(self.model, instants, self.memory))
        ascending = [instants.clips[index] for index in scores.argsort(stable=True).tolist()]
        return {clip.video.key: round(clip.start or 0.0, 3) for clip in ascending}
