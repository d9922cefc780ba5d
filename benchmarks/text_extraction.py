"""Captions into the cache, beside a peer in large batches at the machine's best precision. Both load their model.

The peer of GPT-2 is sentence-transformers, and that of the default text tower is transformers.
"""

import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import torch
import transformers
from sentence_transformers import SentenceTransformer

from benchmarks.inputs import random_encoder, sentences
from benchmarks.timing import record, report, require_same, timed
from teachtext import Workspace
from teachtext.base.devices import choose_device, encoder_dtype, int8_is_fastest
from teachtext.base.files import text_key
from teachtext.datasets.captions import read_captions
from teachtext.datasets.dataset import Caption, Dataset, Video
from teachtext.embeddings.transformer import tokens_per_batch
from teachtext.experts.aligned import AlignedExpert
from teachtext.experts.registry import DEFAULT_EXPERT

DEVICE = choose_device()
DTYPE = encoder_dtype(DEVICE)
BATCH = 1024 if DEVICE.type == "cuda" else 32


def gpt2_peer(folder, texts):
    model = SentenceTransformer(str(folder), device=str(DEVICE), model_kwargs={"dtype": DTYPE})
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    return torch.cat(model.encode(texts, batch_size=BATCH, output_value="token_embeddings")).half().cpu().numpy()


@torch.inference_mode()
def tower_peer(folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.SiglipTextModel.from_pretrained(folder, dtype=DTYPE).to(DEVICE)
    padding = {"padding": "max_length", "max_length": 64, "truncation": True}
    ids = tokenizer([text.lower() for text in texts], return_tensors="np", **padding).input_ids
    batches = torch.from_numpy(ids).to(DEVICE).split(BATCH)
    return torch.cat([model(input_ids=batch).pooler_output for batch in batches]).half().cpu().numpy()


def without_the_model(extract):
    """Run an extraction in a GPU's batches, with a GPT-2 that gives constant rows at no cost."""
    budget = tokens_per_batch(torch.device("cuda"))
    rows = torch.ones(budget, 768, dtype=torch.float16, device=DEVICE)

    def forward(model, input_ids, **inputs):
        return [rows[: input_ids.numel()].unflatten(0, input_ids.shape)]

    with (
        patch.object(transformers.GPT2Model, "forward", forward),
        patch("teachtext.embeddings.causal.tokens_per_batch", return_value=budget),
    ):
        return extract()


@click.command(help=__doc__)
@click.argument("encoder", type=click.Choice(["gpt2", "tower", "host"]), default="gpt2")
@click.option("--captions", type=Path, help="Default: synthetic sentences.")
@click.option("--random-weights", is_flag=True)
@click.option("--count", default=2000, help="How many distinct captions to encode.")
@click.option("--precision", default="auto", help="That of teachtext.")
def main(encoder, captions, random_weights, count, precision):
    texts = [row.text for row in read_captions(captions)] if captions else sentences(2 * count)
    texts = list(dict.fromkeys(" ".join(text.split()) for text in texts))[:count]
    is_tower = encoder == "tower"
    with tempfile.TemporaryDirectory() as folder:
        text = f"hf:{AlignedExpert.presets[DEFAULT_EXPERT]}" if is_tower else "gpt2"
        if random_weights:
            text = f"hf:{random_encoder('siglip' if is_tower else 'gpt2', Path(folder))}"
            if is_tower and precision == "auto" and int8_is_fastest(DEVICE):  # As the published weights would.
                precision = "int8"
        workspace = Workspace(folder, Path(folder, "cache"))
        for name, given in (("warm-up", ["warm up"]), ("timed", texts)):
            rows = [Caption("video", caption) for caption in given]
            videos = [Video("video", text_key("video"), "train")]
            workspace.datasets.save(Dataset(name=name, videos=videos, captions=rows))
        extract = partial(workspace.extract, text=text, precision=precision, workers=1)
        extract("warm-up")
        if encoder == "host":
            seconds, _ = without_the_model(lambda: timed(lambda: extract("timed")))
            record(f"{len(texts)} captions, with no encoder", seconds=seconds, per_second=len(texts) / seconds)
            return
        spec = workspace.datasets.pins("warm-up").text[text]
        peer = partial(tower_peer if is_tower else gpt2_peer, spec.checkpoint.folder(workspace.cache.fingerprints))
        peer(["warm up"])
        theirs, expected = timed(lambda: peer(texts))
        ours, _ = timed(lambda: extract("timed"))
        found = dict(workspace.cache.open(spec).read([text_key(caption) for caption in texts]))
    int8 = is_tower and (precision == "int8" or (precision == "auto" and int8_is_fastest(DEVICE)))
    require_same([found[position].values for position in range(len(texts))], [expected], int8)
    name, library = ("the default text tower", "transformers") if is_tower else ("GPT-2", "sentence-transformers")
    report(f"{len(texts)} captions through {name}", f"{library} in {str(DTYPE).removeprefix('torch.')}", theirs, ours)


if __name__ == "__main__":
    main()
