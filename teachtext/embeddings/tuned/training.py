"""Next-token training of a GPT-2 on captions."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from teachtext.base.devices import announce_device, seed_torch, training_dtype
from teachtext.base.errors import TeachTextError
from teachtext.base.pretrained import Frozen, load_tokenizer
from teachtext.base.progress import progress_bar
from teachtext.embeddings.transformer import by_length, padded, tokens_per_batch
from teachtext.embeddings.tuned.options import Epoch, Outcome, Tuning

BATCHES_SORTED_TOGETHER = 50


def tune(
    folder: Path, training: Sequence[str], validation: Sequence[str], tuning: Tuning, device: str
) -> tuple[Any, Any, Outcome]:
    """The model on the CPU, its tokenizer, and the history. It stops once validation perplexity rises."""
    tokenizer, frozen = load_tokenizer(folder), Frozen(folder, device, "float32")
    model, end = frozen.model, tokenizer.eos_token_id
    announce_device(model.device, training_dtype(model.device))

    def tokenized(texts: Sequence[str]) -> list[list[int]]:
        ids = tokenizer(list(texts), truncation=True, max_length=model.config.n_positions)["input_ids"] if texts else []
        return [[*(tokens or [end]), end] for tokens in ids]

    captions, held_out = tokenized(training), tokenized(validation)
    optimizer = torch.optim.AdamW(model.parameters(), lr=tuning.learning_rate, fused=True)
    perplexities, best_epoch, best = [perplexity(model, held_out)], 0, {}
    with torch.random.fork_rng([frozen.device] if frozen.device.type == "cuda" else []):
        seed_torch(tuning.seed, frozen.device)
        for epoch in range(1, tuning.epochs + 1):
            _epoch(model, optimizer, _batches(captions, tuning, epoch), f"epoch {epoch}")
            perplexities.append(perplexity(model, held_out))
            if held_out and epoch > 1 and perplexities[-1] >= perplexities[-2]:
                break
            best_epoch, best = epoch, {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}
    if held_out and perplexities[best_epoch] >= perplexities[0]:
        raise TeachTextError("Tuning made the model worse on the validation captions. Use a lower --learning-rate.")
    model.cpu().requires_grad_(False).load_state_dict(best)
    history = [Epoch(epoch=epoch, perplexity=value) for epoch, value in enumerate(perplexities)]
    return model, tokenizer, {"best_epoch": best_epoch, "history": history}


def caption_loss(model: Any, captions: Sequence[list[int]]) -> Tensor:
    """The mean cross-entropy of each token after a caption's first, the end token included."""
    tokens = padded(captions, -1).to(model.device)
    real = tokens[:, 1:] >= 0
    # Padding is on the right, where a causal model never looks. GPT-2's output layer is its embedding table.
    hidden = model(input_ids=tokens[:, :-1].clamp(min=0), use_cache=False)[0][real]
    return torch.nn.functional.cross_entropy(hidden @ model.wte.weight.T, tokens[:, 1:][real])


@torch.no_grad()
def perplexity(model: Any, captions: Sequence[list[int]]) -> Any:
    """None without captions."""
    total, count = 0.0, 0
    for batch in by_length(captions, len, tokens_per_batch(model.device) // 4):
        tokens = sum(len(captions[position]) - 1 for position in batch)
        total += tokens * float(caption_loss(model.eval(), [captions[position] for position in batch]))
        count += tokens
    return math.exp(min(total / count, 700)) if count else None


def _epoch(model: Any, optimizer: torch.optim.Optimizer, batches: list[list[list[int]]], title: str) -> None:
    bfloat16 = training_dtype(model.device) == torch.bfloat16
    with progress_bar(title, len(batches), "step") as bar:
        for batch in batches:
            with torch.autocast(model.device.type, torch.bfloat16, enabled=bfloat16):
                loss = caption_loss(model.train(), batch)
            if not loss.isfinite():
                raise TeachTextError("The loss is not finite. Tune with a lower --learning-rate.")
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            bar.update()


def _batches(captions: list[list[int]], tuning: Tuning, epoch: int) -> list[list[list[int]]]:
    """Shuffled batches of captions of similar length, which need little padding."""
    random, size = np.random.default_rng([tuning.seed, epoch]), tuning.batch_size
    shuffled, batches = [captions[index] for index in random.permutation(len(captions))], []
    for start in range(0, len(shuffled), size * BATCHES_SORTED_TOGETHER):
        pool = sorted(shuffled[start : start + size * BATCHES_SORTED_TOGETHER], key=len)
        batches += [pool[first : first + size] for first in range(0, len(pool), size)]
    return [batches[index] for index in random.permutation(len(batches))]
