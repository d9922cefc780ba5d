"""A model as search uses it: a scorer, its query bank, and the text encoders that turn a sentence into its input."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import torch

from teachtext.base.errors import InputError, StorageError
from teachtext.base.files import digest
from teachtext.base.fingerprints import fingerprint, stamp_of
from teachtext.embeddings.registry import TextEncoder, load_text_encoder
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows
from teachtext.train.architecture import Architecture
from teachtext.train.models import build_model
from teachtext.train.models.scorer import Embedding, Scorer
from teachtext.train.qbnorm import Bank
from teachtext.train.rows import keep_rows
from teachtext.train.runs import Run
from teachtext.train.tensors import Memory, Padded
from teachtext.train.weights import load_bank, load_model

# Models that are loaded at the same time share their encoders.
_encoders: "WeakValueDictionary[tuple[str, torch.device], TextEncoder]" = WeakValueDictionary()


@dataclass(frozen=True, kw_only=True)
class Model:
    """`run` is None for a dataset's zero-shot scorer. `weights` hashes what training made. `cache` has the encoders."""

    run: str | None
    architecture: Architecture
    scorer: Scorer
    bank: Bank | None = None
    weights: str = ""
    cache: Cache
    memory: Memory

    @classmethod
    def zero_shot(cls, architecture: Architecture, cache: Cache, memory: Memory) -> Self:
        return cls(run=None, architecture=architecture, scorer=build_model(architecture), cache=cache, memory=memory)

    @classmethod
    def trained(cls, run: Run, cache: Cache, memory: Memory) -> Self:
        # The bank counts too: it is all that tells two runs of a model without weights apart.
        files, _ = fingerprint(run.folder, [run.weights_path.name, run.bank_path.name], cache.fingerprints)
        scorer, bank = load_model(run, memory.device), load_bank(run, memory.device)
        if run.weights_path.name not in files or files[run.weights_path.name].stamp != stamp_of(run.weights_path):
            raise StorageError(f"The run {run.name!r} changed while it was loaded. Run this again.")
        weights = digest([{name: file.key for name, file in files.items()}, bank and bank.beta])
        return cls(
            run=run.name,
            architecture=run.architecture,
            scorer=scorer,
            bank=bank,
            weights=weights,
            cache=cache,
            memory=memory,
        )

    @cached_property
    def key(self) -> str:
        """The address of all that decides a video's vectors."""
        architecture = self.architecture
        experts = [{**asdict(expert), "name": None, "spec": expert.spec.key} for expert in architecture.experts]
        return digest([architecture.model, architecture.settings, experts, self.weights])

    @cached_property
    def encoders(self) -> list[TextEncoder]:
        """One for each of the architecture's texts."""
        encoders, device = [], self.memory.device
        for text in self.architecture.texts:
            if text.spec.is_imported:
                raise InputError(
                    f"This run reads imported {text.name} features, so nothing can encode a sentence. "
                    "Run teachtext extract DATASET --text gpt2, and train with that."
                )
            key = text.spec.key, device
            encoder = _encoders[key] = _encoders.get(key) or load_text_encoder(text.spec, self.cache, str(device))
            encoders.append(encoder)
        return encoders

    @torch.no_grad()
    def embed(self, sentences: Sequence[str]) -> Embedding:
        inputs = []
        for text, encoder in zip(self.architecture.texts, self.encoders, strict=True):
            # Rounded as the cache rounds, so that a caption scores here as it does in evaluation.
            rows = [keep_rows(text, Rows(values.astype(np.float16))) for values in encoder.encode(sentences)]
            inputs.append(self.padded(rows, rows[0].shape[1]))
        return self.scorer.encode_text(inputs)

    def padded(self, items: Sequence[np.ndarray], width: int) -> Padded:
        """Items of (T, width) rows as one batch on the device."""
        lengths = np.array([len(rows) for rows in items])
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        values = np.zeros((*mask.shape, width), np.float32)
        if filled := [rows for rows in items if len(rows)]:
            values[mask] = np.concatenate(filled)
        return Padded(torch.from_numpy(values).to(self.memory.device), torch.from_numpy(mask).to(self.memory.device))
