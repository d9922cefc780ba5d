"""Checkpoints of sentence-transformers: a transformer, a pooling and perhaps a normalisation."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, chain
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from teachtext.base.checkpoints import POOLING
from teachtext.base.errors import EncoderError
from teachtext.embeddings.transformer import MASKED_TYPES, TokenEncoder
from teachtext.int8.converted import Converted, in_threads
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec

INT8_TOKENS = 256  # In a batch. With fewer, a product waits for its weights to arrive from memory.
POOLINGS = {"mean": lambda rows: rows.mean(axis=0), "cls": lambda rows: rows[0], "max": lambda rows: rows.max(axis=0)}


class SentenceEncoder(TokenEncoder):
    """One row per caption, as `SentenceTransformer.encode` gives it."""

    modality = "sentence"
    presets = {
        "minilm": "sentence-transformers/all-MiniLM-L6-v2",
        "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    }
    model_types = MASKED_TYPES
    int8_types = ["bert"]
    int8_checkpoints = list(presets.values())
    has_modules = True

    def __init__(self, spec: Spec, cache: Cache, device: str, precision: str) -> None:
        folder = spec.checkpoint.folder(cache.fingerprints)
        steps = [module["type"].rpartition(".")[2] for module in _settings(folder / "modules.json")]
        modes = _pooling_modes(_settings(folder / POOLING))
        prompt = _settings(folder / "config_sentence_transformers.json").get("default_prompt_name")
        self.normalise = steps == ["Transformer", "Pooling", "Normalize"]
        if not (self.normalise or steps == ["Transformer", "Pooling"]) or modes not in POOLINGS or prompt:
            raise EncoderError(
                f"{spec.checkpoint.location} has the steps {', '.join(steps)}, pooling {modes!r} and prompt {prompt}. "
                "Use a checkpoint with a transformer, one pooling (mean, cls or max), no Dense step and no prompt."
            )
        self.pool = POOLINGS[modes]
        super().__init__(spec, cache, device, precision)
        settings = _settings(folder / "sentence_bert_config.json")
        self.max_tokens = min(self.max_tokens, settings.get("max_seq_length") or self.tokenizer.model_max_length)
        self.lower = settings.get("do_lower_case", False)

    def convert(self, model: Any, folder: Path) -> dict[str, Any]:
        from teachtext.int8.bert import write_bert

        write_bert(model, folder)
        return {"positions": self.positions(model)}

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        texts = [text.lower() for text in texts] if self.lower else texts
        tokens = _int8_rows(self.int8, self.tokenize(texts)) if self.int8 else super().encode(texts)
        pooled = np.stack([self.pool(rows.astype(np.float32)) for rows in tokens])  # (B, D)
        if self.normalise:
            pooled /= np.linalg.norm(pooled, axis=1, keepdims=True)
        return list(pooled[:, None].astype(np.float16))


def _int8_rows(int8: Converted, ids: list[list[int]]) -> list[np.ndarray]:
    """Each caption's (T, D) rows. A batch has captions of one length, so it needs no mask."""
    by_length = defaultdict(list)
    for position, tokens in enumerate(ids):
        by_length[len(tokens)].append(position)
    batches = [batch for length, alike in by_length.items() for batch in batched(alike, ceil(INT8_TOKENS / length))]

    def run(batch: tuple[int, ...]) -> np.ndarray:
        tokens = np.array([ids[position] for position in batch])
        return int8.run("bert", tokens=tokens, positions=np.arange(tokens.shape[1]))[0]

    rows = dict(zip(chain.from_iterable(batches), chain.from_iterable(in_threads(run, batches)), strict=True))
    return [rows[position] for position in range(len(ids))]


def _settings(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise EncoderError(f"{path} is not valid JSON ({error}). Save or download the model again.") from error


def _pooling_modes(config: dict[str, Any]) -> str:
    """Newer checkpoints name their modes; older ones have a switch for each, such as pooling_mode_cls_token."""
    switches = [key.removeprefix("pooling_mode_") for key, on in config.items() if "pooling_mode_" in key and on]
    modes = config.get("pooling_mode") or [name.partition("_token")[0] for name in switches]
    return modes if isinstance(modes, str) else "+".join(modes)
