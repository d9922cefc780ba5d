"""A GPT-2 that was tuned on a dataset's captions, kept in the cache as an encoder of its own."""

import hashlib
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.errors import EncoderError, InputError
from teachtext.base.files import KEY, checked_name, digest, read_record, staged, visible, write_record
from teachtext.base.pretrained import quietly
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import Dataset
from teachtext.embeddings.causal import CausalEncoder
from teachtext.embeddings.family import Context
from teachtext.embeddings.registry import EMBEDDINGS
from teachtext.embeddings.tuned.options import Outcome, Tuning
from teachtext.store.cache import Cache
from teachtext.store.spec import Spec


class TunedEncoder(CausalEncoder):
    """Only tune-text makes its specs, and they stay pinned."""

    presets = prefixes = {}

    def weights_folder(self, spec: Spec, cache: Cache) -> Path:
        if not (folder := cache.encoder_folder(spec.checkpoint.revision)).exists():
            raise EncoderError(f"The tuned GPT-2 in {folder} is gone. Run teachtext tune-text again, and train again.")
        return folder

    @classmethod
    def update(cls, name: str, pinned: Spec, typed: bool, context: Context) -> Spec:
        return pinned


@dataclass
class _Record:
    """Other encoders in the cache have neither."""

    recipe: str = ""
    outcome: Outcome | None = None


def tuned_name(name: str | None, base: str, pins: Pins) -> str:
    """The name for a tuned encoder. It may replace an earlier tuned one, and no other."""
    name = checked_name(name or f"{Path(base.removeprefix('hf:')).name}-finetune", "text embedding")
    is_preset = any(name in family.presets for family in EMBEDDINGS.installed())
    is_other_text = name in pins.text and pins.text[name].family != TunedEncoder.family_name()
    if is_preset or is_other_text or name in pins.experts:
        raise InputError(f"{name!r} already names another encoder. Choose another --name.")
    return name


def tuned_spec(base: Spec, dataset: Dataset, tuning: Tuning, cache: Cache, device: str) -> tuple[Spec, Outcome]:
    """The spec of `base` tuned on the training captions, and how the tuning went. An identical one is reused."""
    if base.family != CausalEncoder.family_name():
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
        from teachtext.embeddings.tuned.training import tune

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
    return TunedEncoder.make_spec(Checkpoint(location="tuned on captions", revision=revision)), outcome


def _find(recipe: str, cache: Cache) -> list[tuple[str, Outcome]]:
    """The revision and outcome of each encoder in the cache that was tuned by this recipe."""
    paths = [folder / "encoder.json" for folder in visible(cache.root / "encoders", KEY)]
    records = {path.parent.name: read_record(path, "encoder", _Record) for path in paths if path.exists()}
    return [(name, record.outcome) for name, record in records.items() if record.recipe == recipe and record.outcome]
