"""Video and text vectors as .npy files, for a vector database that ranks by inner product."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachtext.base.results import Vectors
from teachtext.datasets.dataset import Dataset
from teachtext.models.base import Embedding
from teachtext.models.embedded import embed_texts, select
from teachtext.retriever import Retriever
from teachtext.search.searcher import Searcher
from teachtext.search.segment import RANKED

TEXTS_AT_ONCE = 8192
EXACT = "The score is the inner product of a row of texts.npy and a row of videos.npy."


def write_vectors(folder: Path, searcher: Searcher, queries: Sequence[str] | None) -> Vectors:
    """Write the videos' vectors, and those of the queries or else of the dataset's captions. Returns what they are."""
    model, dataset = searcher.retriever.model, searcher.dataset
    folder.mkdir()
    rows, blocks = _video_rows(searcher)
    formula = model.formula([embedding for embedding, _ in blocks])
    exact, scoring = formula is None, formula or EXACT
    videos = (select(embedding, index) for embedding, index in blocks)
    width = _write(folder, "videos", len(rows), ((model.video_vectors(block), block) for block in videos), exact)
    sentences = dataset.texts if queries is None else queries
    texts = _text_batches(searcher.retriever, dataset, queries)
    _write(folder, "texts", len(sentences), ((model.text_vectors(batch), batch) for batch in texts), exact)
    if not sentences:
        np.save(folder / "texts.npy", np.empty((0, width), np.float32))
    if searcher.retriever.bank:
        correction = "QB-Norm" if searcher.retriever.beta else "The correction of hubs"
        scoring = f"{scoring.removesuffix('.')}. {correction}, which this model's searches apply, is left out."
    about = {"width": width, "exact": exact, "scoring": scoring}
    (folder / "vectors.json").write_text(json.dumps({**about, "videos": rows, "texts": sentences}))
    return {"width": width, "exact": exact, "scoring": scoring, "videos": len(rows), "texts": len(sentences)}


def _video_rows(searcher: Searcher) -> tuple[list[dict[str, Any]], list[tuple[Embedding, Tensor]]]:
    """A row for each video that can be searched, then one for each window and scene; and where their vectors are."""
    names: dict[str, list[str]] = {}
    for video in searcher.dataset.videos:
        names.setdefault(video.key, []).append(video.name)
    rows, blocks = [], []
    for kind in RANKED:
        for segment in searcher.index.segments:
            owners = segment.owners(kind).tolist()
            spans = [None] * len(owners) if kind == "whole" else segment.spans(kind).round(3).tolist()
            if found := [(row, name) for row, owner in enumerate(owners) for name in names[segment.keys[owner]]]:
                blocks.append((segment.embedding(kind), torch.tensor([row for row, _ in found])))
            rows += [{"video": name, "window": spans[row]} for row, name in found]
    return rows, blocks


def _text_batches(retriever: Retriever, dataset: Dataset, queries: Sequence[str] | None) -> Iterator[Embedding]:
    """Of the queries, or else of the dataset's captions as the cache has them."""
    sentences, loader = dataset.texts if queries is None else queries, retriever.loader(dataset.name)
    for start in range(0, len(sentences), TEXTS_AT_ONCE):
        part = sentences[start : start + TEXTS_AT_ONCE]
        yield (
            retriever.encode_text(part) if queries else embed_texts(retriever.model, loader.texts(part), loader.memory)
        )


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
            # A scene has fewer frames than the file has room for.
            file[start : start + len(tensor), : tensor.shape[1]] = tensor.cpu().numpy()
        start += len(vectors)
    return files[0].shape[1] if files else 0
