"""Transformers that give one row per token: the last hidden layer."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from teachtext.base.pretrained import Frozen, load_tokenizer
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

Item = TypeVar("Item")


def tokens_per_batch(device: torch.device) -> int:
    """Enough to fill a GPU; on a CPU, few enough to stay in its caches."""
    return 32768 if device.type == "cuda" else 1024


def by_length(items: Sequence[Item], length: Callable[[Item], int], budget: int) -> Iterator[list[int]]:
    """Batches of positions in `items`, of similar lengths, that hold at most `budget` tokens once padded."""
    batch: list[int] = []
    for position in sorted(range(len(items)), key=lambda position: length(items[position])):
        if batch and (len(batch) + 1) * length(items[position]) > budget:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


def padded(sequences: Sequence[Sequence[int]], fill: int = 0) -> torch.Tensor:
    """A (B, T) tensor of sequences padded on the right."""
    longest = max(map(len, sequences))
    return torch.tensor([[*sequence, *[fill] * (longest - len(sequence))] for sequence in sequences])


class TokenEncoder:
    """RoBERTa, ALBERT and their kin. Rows include the start and end tokens, where the tokenizer adds them."""

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        folder = self.folder(spec, cache)
        self.tokenizer = load_tokenizer(folder)
        self.frozen = Frozen(folder, device, precision, unused=("pooler",))
        model = self.frozen.model
        # RoBERTa and its kin count positions from after their padding index.
        first_position = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1
        self.max_tokens = model.config.max_position_embeddings - first_position

    def folder(self, spec: Spec, cache: Cache) -> Path:
        return spec.checkpoint.folder(cache.fingerprints)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, cut to what the model takes. A text with no tokens becomes the end token."""
        ids = self.tokenizer(list(texts), truncation=True, max_length=self.max_tokens)["input_ids"]
        return [tokens or [self.tokenizer.eos_token_id or 0] for tokens in ids]

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        ids, device, rows = self.tokenize(texts), self.frozen.device, {}
        for batch in by_length(ids, len, tokens_per_batch(device)):
            tokens = padded([ids[position] for position in batch], self.tokenizer.pad_token_id or 0)
            mask = padded([[1] * len(ids[position]) for position in batch])
            with self.frozen.running() as model:
                hidden = model(input_ids=tokens.to(device), attention_mask=mask.to(device))[0]  # (B, T, D)
            for position, states in zip(batch, hidden.half().cpu().numpy(), strict=True):
                rows[position] = states[: len(ids[position])]
        return [rows[position] for position in range(len(texts))]
