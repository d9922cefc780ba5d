"""Video and text vectors as .npy files, for a vector database that ranks by inner product."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachtext.datasets.dataset import Clip, Dataset, Video
from teachtext.search.model import Model
from teachtext.search.searcher import Searcher
from teachtext.search.segment import RANKED
from teachtext.search.views import WINDOW_SECONDS
from teachtext.train.data import Loader
from teachtext.train.models.aligned import FRAME_SHARPNESS, Aligned
from teachtext.train.models.mixtures import Mixture
from teachtext.train.models.scorer import Embedding
from teachtext.train.scoring import select

TEXTS_AT_ONCE = 256

EXACT = "The score is the inner product of a row of texts.npy and a row of videos.npy."
MIXTURE = (
    "The inner product is the score for a video that has every expert, and too small in size for any other. "
    "The score is (texts.0 @ videos.0.T) / (texts.1 @ videos.1.T)."
)
ALIGNED = (
    "The inner product is approximate: it takes the mean frame where the model weights the frames by the query. "
    "With c the cosines of texts.0 and the frames of videos.0 whose videos.1 is above 0, the score is "
    f"sum((softmax({FRAME_SHARPNESS:g} * c) + videos.1) * c) / 2 + texts.1 @ videos.2.T."
)
FRAMES = (
    "The inner product is approximate: it takes the mean frame where the model weights the frames by the query. "
    "videos.0 holds a vector for each frame, and videos.1 is above 0 for the real ones. For exact scores, search "
    "the bundle."
)


def embedded_sentences(model: Model, sentences: Sequence[str]) -> Iterator[Embedding]:
    return (model.embed(sentences[start : start + TEXTS_AT_ONCE]) for start in range(0, len(sentences), TEXTS_AT_ONCE))


def write_vectors(folder: Path, searcher: Searcher, queries: Sequence[str] | None) -> dict[str, Any]:
    """Write the videos' vectors, and those of the queries or else of the dataset's captions. Returns what they are."""
    model, dataset = searcher.model, searcher.dataset
    folder.mkdir()
    rows, blocks = _video_rows(searcher)
    exact, scoring = _scoring(model, [embedding for embedding, _ in blocks])
    videos = (select(embedding, index) for embedding, index in blocks)
    width = _write(folder, "videos", len(rows), ((model.scorer.video_vectors(block), block) for block in videos), exact)
    sentences = dataset.texts if queries is None else queries
    texts = _cached_captions(model, dataset) if queries is None else embedded_sentences(model, queries)
    _write(folder, "texts", len(sentences), ((model.scorer.text_vectors(batch), batch) for batch in texts), exact)
    if not sentences:
        np.save(folder / "texts.npy", np.empty((0, width), np.float32))
    scoring += " QB-Norm, which this run's searches apply, is left out." if model.bank else ""
    about = {"width": width, "exact": exact, "scoring": scoring}
    (folder / "vectors.json").write_text(json.dumps({**about, "videos": rows, "texts": sentences}))
    return {**about, "videos": len(rows), "texts": len(sentences)}


def _video_rows(searcher: Searcher) -> tuple[list[dict[str, Any]], list[tuple[Embedding, Tensor]]]:
    """A row for each video that can be searched, then one for each window; and where their vectors are."""
    names: dict[str, list[str]] = {}
    for video in searcher.dataset.videos:
        names.setdefault(video.key, []).append(video.name)
    rows, blocks = [], []
    for kind in RANKED:
        for segment in searcher.index.segments:
            owners, starts = segment.owners(kind).tolist(), segment.tensors["window.times"].tolist()
            if found := [(row, name) for row, owner in enumerate(owners) for name in names[segment.keys[owner]]]:
                blocks.append((segment.embedding(kind), torch.tensor([row for row, _ in found])))
            rows += [
                {"video": name, "window": None if kind == "whole" else [starts[row], starts[row] + WINDOW_SECONDS]}
                for row, name in found
            ]
    return rows, blocks


def _scoring(model: Model, videos: list[Embedding]) -> tuple[bool, str]:
    """Whether the inner product is the model's score, and how the files give that score."""
    if videos[0][0].ndim == 3:
        return False, ALIGNED if isinstance(model.scorer, Aligned) else FRAMES
    if isinstance(model.scorer, Mixture) and not all(embedding[1].all() for embedding in videos):
        return False, MIXTURE
    return True, EXACT


@torch.no_grad()
def _cached_captions(model: Model, dataset: Dataset) -> Iterator[Embedding]:
    if dataset.texts:
        loader = Loader(model.cache, model.architecture, model.memory, dataset.name, model.run)
        queries = loader.queries([Clip(Video("", ""), captions=tuple(dataset.texts))])
        for index in queries.text_of.split(min(TEXTS_AT_ONCE, *(rows.batch_size for rows in queries.texts))):
            yield model.scorer.encode_text(queries.take(index))


def _write(folder: Path, name: str, count: int, parts: Iterable[tuple[Tensor, Embedding]], exact: bool) -> int:
    """Write NAME.npy and, unless that is exact, the embedding's tensors as NAME.0.npy and so on. Returns the width."""
    files: list[np.ndarray] = []
    start = 0
    for vectors, embedding in parts:
        tensors = {name: vectors} | ({} if exact else {f"{name}.{index}": part for index, part in enumerate(embedding)})
        files = files or [
            np.lib.format.open_memmap(folder / f"{stem}.npy", "w+", np.float32, (count, *tensor.shape[1:]))
            for stem, tensor in tensors.items()
        ]
        for file, tensor in zip(files, tensors.values(), strict=True):
            file[start : start + len(tensor)] = tensor.cpu().numpy()
        start += len(vectors)
    return files[0].shape[1] if files else 0
