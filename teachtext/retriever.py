"""A model that you can use: its encoders, its scorer and its hubness correction."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from teachtext.base.devices import choose_device
from teachtext.base.errors import EXPORT_AGAIN, InputError, StorageError
from teachtext.base.files import Location, digest, read_record, text_key, user_path
from teachtext.base.hub import bundle_folder
from teachtext.base.plugins import allow
from teachtext.batches.inputs import Input
from teachtext.batches.loader import Loader, pack
from teachtext.batches.tensors import Memory, Ragged
from teachtext.datasets.catalog import Pins
from teachtext.datasets.dataset import CaptionTable, Dataset
from teachtext.embeddings.registry import EMBEDDINGS, load_text_encoder
from teachtext.evaluate.generic import cached_rows, generic_sentences
from teachtext.evaluate.hubness import NOBODY, Bank, video_ids
from teachtext.experts.registry import DEFAULT_EXPERT, load_expert
from teachtext.models import UNTRAINED
from teachtext.models.architecture import Architecture
from teachtext.models.base import Embedding, Model
from teachtext.models.embedded import embed_texts, embed_videos
from teachtext.models.features import Features
from teachtext.models.packing import BundleRecord, read_bundle
from teachtext.models.weights import load_tensors, load_weights, save_tensors, uninitialised
from teachtext.store.cache import Cache
from teachtext.store.segment import Rows

WEIGHTS, BANK = "weights.safetensors", "bank.safetensors"
SENTENCES_AT_ONCE = 256
BANK_CAPTIONS = 2048

# Retrievers that are loaded at the same time share their encoders.
_encoders: WeakValueDictionary[tuple[str, torch.device], Any] = WeakValueDictionary()


@dataclass(frozen=True, kw_only=True)
class Retriever:
    """Encodes sentences and videos, and scores them against each other.

        retriever = Retriever.pretrained("siglip2")   # or workspace.retriever("RUN"), or Retriever.load(BUNDLE)
        scores = retriever.score(retriever.encode_text(sentences), retriever.encode_video(paths))

    `run` names the run that trained `model`, if one did, and `weights` hashes its files where an index needs that.
    `cache` holds the encoders that are not on the Hub.
    """

    architecture: Architecture
    model: Model
    bank: Bank | None = None
    run: str | None = None
    weights: str = ""
    cache: Cache
    memory: Memory

    @classmethod
    def pretrained(cls, name: str = DEFAULT_EXPERT, *, frames: int | str | None = None, device: str = "auto") -> Self:
        """The untrained scorer of an aligned expert, named as for `extract --experts`. It needs no workspace."""
        from teachtext.pipeline.pins import choose_pins

        cache = Cache(user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "teachtext")
        nothing = Dataset(name=name, videos=[])
        pins = choose_pins(Pins({}, {}), nothing, cache, experts=[name], text=[], frames=frames, refresh=False)
        if not pins.aligned():
            raise InputError(f"{name} has no text tower, so it scores nothing untrained. Use one such as siglip2.")
        return cls.untrained(Features(name, pins, cache), Memory(choose_device(device), cache.root))

    @classmethod
    def load(cls, bundle: Location, *, device: str = "auto", plugins: Iterable[str] = ()) -> Self:
        """The model of a bundle that `export` wrote, by its path or as hf:ORG/NAME.

        `plugins` names the modules of your own that it may import.
        """
        allow([plugins] if isinstance(plugins, str) else plugins)
        folder = bundle_folder(bundle)
        return cls.bundled(folder, read_bundle(folder)[0], choose_device(device))

    @classmethod
    def bundled(cls, folder: Path, record: BundleRecord, device: torch.device) -> Self:
        cache, memory = Cache(folder), Memory(device, folder)
        opened = cls.open(
            folder, record.architecture, cache, memory, run=record.run, owner=record.weights, remedy=EXPORT_AGAIN
        )
        return replace(opened, weights=record.weights)

    @classmethod
    def untrained(cls, features: Features, memory: Memory, model: str = UNTRAINED) -> Self:
        """A model without weights on a dataset's aligned pairs. It has no bank yet."""
        architecture = Architecture.of(model, features)
        return cls(architecture=architecture, model=architecture.build().eval(), cache=features.cache, memory=memory)

    @classmethod
    def open(
        cls,
        folder: Path,
        architecture: Architecture,
        cache: Cache,
        memory: Memory,
        *,
        run: str | None,
        owner: str,
        remedy: str,
    ) -> Self:
        """Read what `save` wrote. `owner` is what it was given."""
        tensors, about = load_tensors(folder / WEIGHTS, remedy)
        if about.get("owner", owner) != owner:
            raise StorageError(f"{folder / WEIGHTS} holds the weights of another run. {remedy}")
        with uninitialised():
            model = architecture.build()
        load_weights(model, tensors, folder / WEIGHTS, remedy, assign=True)
        bank = None
        beta = float(about["qb_norm"]) if "qb_norm" in about else _beta_of_format_1(folder, remedy)
        if beta or "neighbours" in about:
            tensors, about = load_tensors(folder / BANK, remedy)
            if about.get("owner", owner) != owner or "0" not in tensors:
                raise StorageError(f"{folder / BANK} holds the query bank of another run. {remedy}")
            owners, *texts = (tensors[str(index)].to(memory.device) for index in range(len(tensors)))
            bank = Bank(tuple(texts), owners, beta or None)
        model = model.to(memory.device).eval().requires_grad_(False)
        return cls(architecture=architecture, model=model, bank=bank, run=run, cache=cache, memory=memory)

    def save(self, folder: Path, owner: str) -> None:
        """Store the bank, and then the weights, which mark a run as finished."""
        if self.bank:
            tensors = {str(index): tensor for index, tensor in enumerate((self.bank.owners, *self.bank.texts))}
            save_tensors(folder / BANK, tensors, {"owner": owner})
        about = {"owner": owner, "qb_norm": str(self.beta or 0)}
        if self.bank and not self.beta:
            about["neighbours"] = "yes"
        save_tensors(folder / WEIGHTS, self.model.state_dict(), about)

    @property
    def beta(self) -> float | None:
        """That of its QB-Norm, if it uses that."""
        return self.bank.beta if self.bank else None

    @property
    def hub_correction(self) -> str | None:
        if not self.bank:
            return None
        return "qb-norm" if self.beta else "neighbours"

    def with_bank(self, dataset: Dataset | None) -> Self:
        """With a bank of the dataset's training captions, and of generic sentences unless those are more."""
        loader = self.loader(dataset.name if dataset else "")
        captions = _bank_captions(dataset, loader) if dataset else []
        bank = None
        if captions:
            embedded = embed_texts(self.model, loader.texts([text for text, _ in captions]), self.memory)
            bank = Bank(self._joined([embedded]), video_ids([key for _, key in captions]).to(self.memory.device))
        if not (bank := self.filled(bank)):
            return self
        texts = [text.spec.key for text in self.architecture.inputs.texts]
        return replace(self, bank=bank, weights=digest([texts, captions, generic_sentences()]))

    def filled(self, captions: Bank | None) -> Bank | None:
        """A bank of captions, joined by the generic sentences unless it has as many."""
        sentences = generic_sentences()
        if captions and captions.usable >= len(sentences):
            return captions
        if not self.has_text_encoders:
            return None  # A few captions alone do harm.
        generic = Bank(self.encode_generic(sentences), torch.full((len(sentences),), NOBODY, device=self.memory.device))
        if not captions:
            return generic
        return Bank(self._joined([captions.texts, generic.texts]), torch.cat([captions.owners, generic.owners]))

    @property
    def has_text_encoders(self) -> bool:
        """False if it reads imported text, or that of a family which is not installed."""
        return all(EMBEDDINGS.of(text.spec) for text in self.architecture.inputs.texts)

    def weight_bytes(self) -> int:
        """Of all that a search holds in memory beside its index: the model and its text encoders."""
        own = sum(weight.nbytes for weight in self.model.parameters())
        return own + sum(encoder.weight_bytes() for encoder in self._text_encoders)

    def loader(self, dataset: str) -> Loader:
        """Reads this model's inputs for a dataset from the cache."""
        return Loader(self.cache, self.architecture.inputs, self.memory, dataset, self.run)

    def encode_text(self, sentences: str | Sequence[str]) -> Embedding:
        """An embedding for `score`: a tuple of tensors, each with a row for each sentence."""
        sentences = [sentences] if isinstance(sentences, str) else list(sentences)
        if not sentences or not all(isinstance(sentence, str) for sentence in sentences):
            raise InputError("encode_text takes a sentence, or a list of at least one. Give text.")
        sentences, parts = [" ".join(sentence.split()) for sentence in sentences], []
        for start in range(0, len(sentences), SENTENCES_AT_ONCE):
            texts = []
            for text, encoder in zip(self.architecture.inputs.texts, self._text_encoders, strict=True):
                encoded = encoder.encode(sentences[start : start + SENTENCES_AT_ONCE])
                texts.append(self._packed(text, [Rows(values) for values in encoded]))
            parts.append(embed_texts(self.model, texts, self.memory))
        return self._joined(parts)

    def text_encoders(self) -> list[Any]:
        """One for each of its text inputs, loaded at the first call."""
        return self._text_encoders

    def encode_generic(self, sentences: Sequence[str]) -> Embedding:
        """`encode_text` for generic sentences, whose rows the cache keeps."""
        pairs = zip(self.architecture.inputs.texts, self.generic_rows(sentences), strict=True)
        texts = [self._packed(text, [Rows(values) for values in rows]) for text, rows in pairs]
        return self._joined([embed_texts(self.model, texts, self.memory)])

    def generic_rows(self, sentences: Sequence[str]) -> list[list[np.ndarray]]:
        """For each text encoder, each sentence's rows."""

        def encode(position: int, batch: Sequence[str]) -> list[np.ndarray]:
            return self._text_encoders[position].encode(batch)

        texts = enumerate(self.architecture.inputs.texts)
        return [cached_rows(self.cache, text.spec, sentences, partial(encode, position)) for position, text in texts]

    def encode_video(self, paths: Location | Sequence[Location]) -> Embedding:
        """An embedding for `score`, with a row for each file. Nothing is cached: for many videos, use `extract`."""
        files = [user_path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        if not files:
            raise InputError("encode_video takes a path, or a list of at least one.")
        from teachtext.experts.files import encode_files

        found = encode_files(files, self._experts)
        for path, *rows in zip(files, *found, strict=True):
            if not any(len(part.values) for part in rows):
                raise InputError(f"{path} has nothing that this model reads, such as pictures. Give another file.")
        experts = [self._packed(*pair) for pair in zip(self.architecture.inputs.experts, found, strict=True)]
        return tuple(tensor.to(self.memory.device) for tensor in embed_videos(self.model, experts, self.memory))

    @torch.no_grad()
    def score(self, text: Embedding, video: Embedding, *, qb_norm: bool = False) -> Tensor:
        """(Q, V) scores. With `qb_norm`, the run's bank corrects them among these videos, as search does."""
        scores = self.model.score(text, video)
        if qb_norm and self.bank:
            unknown = torch.full((scores.shape[1],), NOBODY - 1)
            return self.bank.hubness(self.model, video, unknown).normalize(scores)
        return scores

    def _joined(self, parts: Sequence[Embedding]) -> Embedding:
        return tuple(torch.cat(pieces).to(self.memory.device) for pieces in zip(*parts, strict=True))

    def _packed(self, source: Input, items: Sequence[Rows]) -> Ragged:
        """Fresh rows, rounded as the cache rounds them so that they score as cached ones do."""
        source = replace(source, width=source.width or max(rows.values.shape[1] for rows in items))
        rounded = (rows._replace(values=rows.values.astype(np.float16)) for rows in items)
        return pack(source, [len(rows.values) for rows in items], enumerate(rounded), self.memory)

    @cached_property
    def _text_encoders(self) -> list[Any]:
        return [self._encoder(text, load_text_encoder, "a sentence") for text in self.architecture.inputs.texts]

    @cached_property
    def _experts(self) -> list[Any]:
        return [self._encoder(expert, load_expert, "a video") for expert in self.architecture.inputs.experts]

    def _encoder(self, source: Input, load: Any, item: str) -> Any:
        if source.spec.is_imported:
            raise InputError(
                f"This model reads imported {source.name} features, so nothing can encode {item}. "
                "Add an encoder with teachtext extract, and train with that."
            )
        key = source.spec.key, self.memory.device
        encoder = _encoders[key] = _encoders.get(key) or load(source.spec, self.cache, str(self.memory.device))
        return encoder


def _bank_captions(dataset: Dataset, loader: Loader) -> list[tuple[str, str]]:
    """Training captions that the cache has, spread evenly over the dataset, each with its video's key."""
    held_out = {key for video in dataset.videos if video.split in ("val", "test") for key in dataset.keys_of(video)}
    training = [video for video in dataset.videos if video.split == "train" and video.key]
    keys = {video.name: video.key for video in training if held_out.isdisjoint(dataset.keys_of(video))}
    table = CaptionTable.of(dataset.captions)
    positions = np.flatnonzero(table.among("video", keys))
    count = min(len(positions), BANK_CAPTIONS)
    chosen = list(table.take(positions[[index * len(positions) // count for index in range(count)]]))
    cached = np.ones(count, bool)
    for feature in loader.text_features:
        cached &= feature.lengths_of(text_key(caption.text) for caption in chosen) > 0
    return [(caption.text, keys[caption.video]) for caption in compress(chosen, cached)]


def _beta_of_format_1(folder: Path, remedy: str) -> float | None:
    """Format 1 kept it in the history alone."""
    if (folder / "history.json").exists():
        history = read_record(folder / "history.json", "run", dict[str, Any], remedy)
        if isinstance(history.get("qb_norm"), float):
            return history["qb_norm"]
    if (folder / BANK).exists():
        raise StorageError(f"{folder / 'history.json'} is missing or lacks the setting of QB-Norm. {remedy}")
    return None
