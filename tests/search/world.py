"""A dataset that can be searched without a pretrained model: a frame is a noisy word vector, and text is words."""

from dataclasses import replace

import numpy as np

from teachtext.base.checkpoints import Checkpoint
from teachtext.base.files import text_key, write_record
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.embeddings.registry import load_text_encoder
from teachtext.embeddings.words import WordEncoder
from teachtext.evaluate.hubness import Bank
from teachtext.store.segment import ABSENT, Rows
from teachtext.store.spec import Spec

VOCABULARY = [f"w{index}" for index in range(24)]
WIDTH = 16
QUICK = {"epochs": 2, "width": 8, "batch_size": 16, "text_clusters": 2, "expert_clusters": 2, "qb_norm": False}


class World:
    """The expert "look" is aligned with the text "look". A third of the videos lack "hear"."""

    def __init__(self, workspace):
        self.workspace, self.random, self.videos, self.captions = workspace, np.random.default_rng(0), [], []
        self.vectors, self.texts, self.source = {}, {}, {}
        for name, modality in (("look", "sentence"), ("words", "tokens")):
            checkpoint = Checkpoint(location=name, revision=text_key(name))
            self.vectors[name] = self.random.normal(size=(len(VOCABULARY), WIDTH)).astype(np.float32)
            folder = workspace.cache.encoder_folder(checkpoint.revision)
            write_record(folder / "words.json", "encoder", {"words": VOCABULARY})
            np.save(folder / "vectors.npy", self.vectors[name])
            self.texts[name] = replace(WordEncoder.make_spec(checkpoint), modality=modality)
        self.experts = {
            name: Spec(family="synthetic", version=1, modality=modality, checkpoint=self.texts["look"].checkpoint)
            for name, modality in (("look", "picture"), ("hear", "sound"))
        }

    def frames(self, words, seconds=1.0):
        noise = 0.3 * self.random.normal(size=(len(words), WIDTH))
        return Rows(self.vectors["look"][words] + noise, (np.arange(len(words)) + 0.5) * seconds)

    def add(self, count, split="", keys=None):
        """`keys` are those of the videos' files, if they have any."""
        start, looks, sounds, texts = len(self.videos), {}, {}, []
        for index in range(start, start + count):
            video = Video(f"{index}.mp4", keys[index - start] if keys else text_key(str(self.random.random())), split)
            words = self.random.choice(len(VOCABULARY), self.random.integers(3, 11))
            looks[video.key], sounds[video.key] = self.frames(words), self.frames(words[:2], 2) if index % 3 else ABSENT
            self.videos.append(video)
            own = [" ".join(VOCABULARY[word] for word in words[take : take + 2]) for take in range(2)] if split else []
            self.captions += [Caption(video.name, text) for text in own]
            texts += own
        for name, items in (("look", looks), ("hear", sounds)):
            self.workspace.cache.write(self.experts[name], items)
        for spec in self.texts.values() if texts else ():
            encoded = load_text_encoder(spec, self.workspace.cache).encode(texts)
            self.workspace.cache.write(spec, dict(zip(map(text_key, texts), map(Rows, encoded), strict=True)))
        return self.save()

    def put(self, name, frames, key=None):
        """Add or replace a silent video. Without frames, it is on record as failed."""
        video = Video(name, key or text_key(str(self.random.random())))
        self.videos = [own for own in self.videos if own.name != name] + [video]
        for expert, rows in (("look", frames), ("hear", ABSENT)):
            self.workspace.cache.write(
                self.experts[expert], *(({video.key: rows},) if frames else ({}, {video.key: "bad"}))
            )
        self.save()
        return video

    def save(self, name="d", videos=None):
        videos = self.videos if videos is None else videos
        names = {video.name for video in videos}
        for kind, specs in (("experts", self.experts), ("text", self.texts)):
            for feature, spec in specs.items():
                self.workspace.datasets.pin(name, f"{kind}/{feature}", spec)
        captions = [own for own in self.captions if own.video in names]
        self.workspace.datasets.save(Dataset(name=name, videos=list(videos), captions=captions, source=self.source))
        return self

    def train(self, name="run", model="ce+", bank=False, **options):
        """With `bank`, the run uses QB-Norm whatever validation would say."""
        workspace = self.workspace
        workspace.train("d", name=name, model=model, **{**QUICK, **options})
        if bank:
            run, retriever = workspace.runs.finished(name), workspace.retriever(name, device="cpu")
            examples, _ = retriever.loader("d").examples(workspace.datasets.load("d").clips("train")[:6], "the bank")
            bank = replace(Bank.of(retriever.model, examples), beta=20.0)
            replace(retriever, bank=bank).save(run.folder, run.identity)
            run.save_history({**run.history(), "qb_norm": 20.0}, finished=True)
        return name


def scores(results):
    return {own["video"]: own["score"] for own in results}
