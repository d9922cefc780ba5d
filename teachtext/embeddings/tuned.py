"""A GPT-2 that was tuned on a dataset's captions, kept in the cache as an encoder of its own."""

import hashlib
import shutil
from dataclasses import asdict
from typing import Any

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import InputError
from teachtext.base.files import KEY, digest, read_record, staged, visible, write_record
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.registry import CAUSAL, TUNED
from teachtext.embeddings.tuning_options import Tuning
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


def tuned(base: Spec, dataset: Dataset, tuning: Tuning, cache: Cache, device: str) -> tuple[Spec, dict[str, Any]]:
    """The spec of `base` tuned on the training captions, and how the tuning went. An identical one is reused."""
    if base.family != CAUSAL.name:
        raise InputError(f"tune-text tunes a GPT-2, and {base.checkpoint.location} is none. Use --text gpt2.")
    splits = dataset.training_clips(), dataset.validation_clips()
    training, validation = (sorted(text for clip in clips for text in clip.captions) for clips in splits)
    if not training:
        raise InputError(
            f"{dataset.name!r} has no training captions. Run: teachtext extract {dataset.name} --captions FILE"
        )
    trained_on, selected_on = (sorted({clip.video.key for clip in clips}) for clips in splits)
    recipe = digest([base.key, asdict(tuning), training, validation, trained_on, selected_on])
    if not (found := _find(recipe, cache)):
        from teachtext.base.pretrained import quietly
        from teachtext.embeddings.tuning import tune

        cache.prepare(base)  # Says so now if the cache cannot be written.
        folder = base.checkpoint.folder(cache.fingerprints)
        model, tokenizer, outcome = tune(folder, training, validation, tuning, device)
        # Named by the weights themselves: tuning twice on a GPU does not give the same ones.
        weights = [hashlib.sha256(tensor.contiguous().numpy()).hexdigest() for tensor in model.state_dict().values()]
        with staged(cache.encoder_folder(digest([recipe, weights])), if_exists="keep") as temporary:
            with quietly():
                model.save_pretrained(temporary)
                tokenizer.save_pretrained(temporary)
            record = {"recipe": recipe, "trained_on": trained_on, "selected_on": selected_on, "outcome": outcome}
            write_record(temporary / "encoder.json", "encoder", record)
            for path in temporary.glob("*.safetensors"):  # safetensors ignores the umask.
                shutil.copymode(temporary / "encoder.json", path)
        found = _find(recipe, cache)
    revision, outcome = found[0]
    return TUNED.spec(Checkpoint(location="tuned on captions", revision=revision)), outcome


def _find(recipe: str, cache: Cache) -> list[tuple[str, dict[str, Any]]]:
    folders = [folder for folder in visible(cache.root / "encoders", KEY) if (folder / "encoder.json").exists()]
    records = {folder.name: read_record(folder / "encoder.json", "encoder") for folder in folders}
    return [(revision, record["outcome"]) for revision, record in records.items() if record.get("recipe") == recipe]
