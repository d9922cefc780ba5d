"""A TS2-Net step from cached tokens, against one that decodes its videos and trains every block.

Both use the paper's recipe on 12 frames, and a CLIP ViT-B/32 with random weights.
"""

import csv
import tempfile
from pathlib import Path

import click
import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

from benchmarks.inputs import write_video
from benchmarks.timing import median_seconds, report, require_same
from teachtext import Workspace
from teachtext.base.devices import choose_device
from teachtext.batches.loader import Loader
from teachtext.batches.tensors import Memory, Padded
from teachtext.experiments.recipes import recipe_named
from teachtext.media.decode import decode
from teachtext.media.requests import FrameRequest
from teachtext.models.architecture import Architecture
from teachtext.models.features import Features
from teachtext.train.config import Config
from teachtext.train.step import Step
from tests import tiny

FRAMES = 12
CAPTION = "a man in a red car talks to a woman and a small dog"


def write_inputs(folder, count):
    """A checkpoint, captions, and videos at MSR-VTT's size and length, thinned to 3 frames a second."""
    config = transformers.CLIPConfig(text_config={**tiny.TOKEN_IDS, "eos_token_id": 0})
    parts = tiny.tokenizer("$A <s>"), transformers.CLIPImageProcessorPil()
    tiny.save(folder / "clip", transformers.CLIPModel, config, *parts)
    for number in range(count):
        write_video(folder / f"videos/{number}.mp4", rate=3, seed=number)
    with (folder / "captions.csv").open("w", newline="") as file:
        rows = [[number, f"{CAPTION} {number}", "train"] for number in range(count)]
        csv.writer(file).writerows([["video", "caption", "split"], *rows])


def prepared(workspace, folder, frozen, config, device):
    """A step on the dataset's tokens, with `frozen` blocks below them."""
    source = {"videos": folder / "videos", "captions": folder / "captions.csv", "experts": f"hf-tokens:{folder}/clip"}
    workspace.extract("d", **source, frames=FRAMES, frozen_blocks=frozen, device=str(device))
    features = Features("d", workspace.datasets.pins("d"), workspace.cache)
    architecture = Architecture.of("ts2net", features, config.model_options)
    loader = Loader(workspace.cache, architecture.inputs, Memory(device, folder), "d")
    examples, _ = loader.examples(workspace.datasets.load("d").clips("train"), "training")
    torch.manual_seed(0)
    model = architecture.build().to(device)
    model.start(examples, workspace.cache)
    return Step(model, examples, [], config)


def from_files(folder, clips, device):
    """A function that gives the input embeddings of both towers, from the captions and the video files."""
    backbone = transformers.CLIPModel.from_pretrained(folder / "clip").to(device).requires_grad_(False)
    tokenizer, processor = tiny.tokenizer("$A <s>"), transformers.CLIPImageProcessorPil()
    mean, deviation = (torch.tensor(values, device=device) for values in (processor.image_mean, processor.image_std))
    request, tower = FrameRequest(frames=FRAMES, resize=224, crop=(224, 224)), backbone.vision_model

    def inputs():
        samples = [
            sample.data for clip in clips for _, sample in decode(folder / "videos" / clip.video.name, [request])
        ]
        pixels = (torch.from_numpy(np.concatenate(samples)).to(device) / 255 - mean) / deviation
        frames = tower.pre_layrnorm(tower.embeddings(pixels.permute(0, 3, 1, 2))).view(len(clips), FRAMES, -1)
        words = tokenizer([clip.captions[0] for clip in clips], padding=True, return_tensors="pt").to(device)
        text = Padded(backbone.text_model.embeddings(words["input_ids"]), words["attention_mask"].bool())
        return [text], [Padded(frames, frames.new_ones(frames.shape[:2], dtype=torch.bool))]

    return inputs


@click.command(help=__doc__)
@click.option("--device", default="auto")
@click.option("--batch-size", default=8)
@click.option("--steps", default=3)
def main(device, batch_size, steps):
    device, config = choose_device(device), Config.of(recipe_named("msrvtt/ts2net").options)
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), batch_size)
        cached, whole = (prepared(Workspace(folder / "w"), folder, frozen, config, device) for frozen in (10, 0))
        batch, inputs = (
            torch.arange(batch_size, device=device),
            from_files(folder, whole.examples.gallery.clips, device),
        )

        def vectors(model, texts, videos):
            """From before token selection, where rounding to float16 can decide between two random patches."""
            frames, _ = model.eval().picture(videos[0], [None] * model.shifts)
            return [model.encode_text(texts)[0].cpu(), frames.cpu()]

        with torch.no_grad():
            tokens = cached.examples.queries.take(batch), cached.examples.gallery.take(batch)
            require_same(vectors(cached.model, *tokens), vectors(whole.model, *inputs()))

        def papers_step():
            (texts, videos), model = inputs(), whole.model.train()
            with torch.autocast(device.type, torch.bfloat16, enabled=whole.bfloat16):
                embedded = model.encode_text(texts), model.encode_video(videos)
            logits = model.logit_scale() * model.score(*embedded)
            loss = (cross_entropy(logits, batch) + cross_entropy(logits.T, batch)) / 2
            whole.optimizer.update(loss)
            return loss.item()

        theirs, ours = median_seconds(papers_step, steps), median_seconds(lambda: cached(batch).item(), steps)
        report(f"TS2-Net step of {batch_size} videos on {device}", "the whole backbone from files", theirs, ours)


if __name__ == "__main__":
    main()
