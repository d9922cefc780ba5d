"""Transformers that give one row per token: the last hidden layer."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.pretrained import load_tokenizer
from teachtext.embeddings.family import CheckpointFamily
from teachtext.embeddings.registry import TextEncoder
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

MASKED_TYPES = ["roberta", "albert", "bert", "distilbert", "xlm-roberta", "mpnet"]


def tokens_per_batch(device: Any) -> int:
    """Enough to fill a GPU; on a CPU, few enough to stay in its caches."""
    return 32768 if device.type == "cuda" else 1024


def by_length[Item](items: Sequence[Item], length: Callable[[Item], int], budget: int) -> Iterator[list[int]]:
    """Batches of positions in `items`, of similar lengths, that hold at most `budget` tokens once padded."""
    batch: list[int] = []
    for position in sorted(range(len(items)), key=lambda position: length(items[position])):
        if batch and (len(batch) + 1) * length(items[position]) > budget:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


def padded(sequences: Sequence[Sequence[int]], fill: int = 0) -> Any:
    """A (B, T) tensor of sequences padded on the right."""
    import torch

    lengths = np.fromiter(map(len, sequences), np.int64)
    table = np.full((len(lengths), lengths.max()), fill, np.int64)
    table[np.arange(lengths.max()) < lengths[:, None]] = np.fromiter(chain.from_iterable(sequences), np.int64)
    return torch.from_numpy(table)


class TokenEncoder(CheckpointFamily, TextEncoder):
    """RoBERTa, ALBERT and their kin. Rows include the start and end tokens, where the tokenizer adds them."""

    modality = "tokens"
    presets = {
        "openai-gpt": "openai-community/openai-gpt",
        "roberta": "FacebookAI/roberta-base",
        "albert": "albert/albert-base-v2",
    }
    model_types = [*MASKED_TYPES, "openai-gpt"]
    bfloat16_types = ["roberta", "bert"]
    unused = ["pooler"]
    has_modules = False  # Whether its checkpoints have the modules.json of sentence-transformers.

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        super().__init__(spec, cache, device, precision)
        self.tokenizer = self.open_tokenizer(spec.checkpoint)
        self.max_tokens = self.int8.settings["positions"] if self.int8 else self.positions(self.frozen.model)

    def open_tokenizer(self, checkpoint: Checkpoint) -> Any:
        return load_tokenizer(self.folder)

    @classmethod
    def runs(cls, checkpoint: Checkpoint, model_type: str | None) -> bool:
        return model_type in cls.model_types and ("modules.json" in checkpoint.files) == cls.has_modules

    def positions(self, model: Any) -> int:
        # RoBERTa and its kin count positions from after their padding index.
        first_position = getattr(getattr(model, "embeddings", None), "padding_idx", -1) + 1
        return model.config.max_position_embeddings - first_position

    def features(self, model: Any, tokens: Any, mask: Any) -> Any:
        """(B, T) token ids to (B, rows, D). A caption keeps no more rows than it has tokens."""
        return model(input_ids=tokens, attention_mask=mask)[0]

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, cut to what the model takes. A text with no tokens becomes the end token."""
        only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
        ids = self.tokenizer(list(texts), truncation=True, max_length=self.max_tokens, **only_ids)["input_ids"]
        return [tokens or [self.tokenizer.eos_token_id or 0] for tokens in ids]

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        ids, device, rows = self.tokenize(texts), self.device, {}
        for batch in by_length(ids, len, tokens_per_batch(device)):
            tokens = padded([ids[position] for position in batch], self.tokenizer.pad_token_id or 0)
            mask = padded([[1] * len(ids[position]) for position in batch])
            with self.frozen.running() as model:
                hidden = self.features(model, tokens.to(device), mask.to(device))
            for position, states in zip(batch, hidden.half().cpu().numpy(), strict=True):
                rows[position] = states[: len(ids[position])]
        return [rows[position] for position in range(len(texts))]
