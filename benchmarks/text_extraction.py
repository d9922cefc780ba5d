"""Captions into the cache, beside sentence-transformers at its defaults. Both sides load their model."""

import tempfile
from pathlib import Path

import click
from sentence_transformers import SentenceTransformer

from benchmarks.inputs import random_encoder, sentences
from benchmarks.timing import report, require_same, timed
from teachtext import Workspace
from teachtext.base.files import text_key
from teachtext.datasets.captions import read_captions
from teachtext.datasets.dataset import Caption, Dataset, Video


def peer(folder, texts):
    model = SentenceTransformer(str(folder))
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    return [tokens.float().cpu().numpy() for tokens in model.encode(texts, output_value="token_embeddings")]


@click.command(help=__doc__)
@click.option("--captions", type=Path, help="Default: synthetic sentences.")
@click.option("--random-weights", is_flag=True)
@click.option("--text", default="gpt2")
@click.option("--count", default=2000, help="How many of the file's first captions to encode.")
@click.option("--precision", default="auto", help="That of teachtext. The peer runs in float32.")
def main(captions, random_weights, text, count, precision):
    texts = [row.text for row in read_captions(captions)[:count]] if captions else sentences(count)
    work = f"{len(texts)} captions through {text}"
    with tempfile.TemporaryDirectory() as folder:
        text = f"hf:{random_encoder(text, Path(folder))}" if random_weights else text
        workspace = Workspace(folder, Path(folder, "cache"))
        for name, given in (("warm-up", ["warm up"]), ("timed", texts)):
            rows = [Caption("video", caption) for caption in given]
            workspace.datasets.save(
                Dataset(name=name, videos=[Video("video", text_key("video"), "train")], captions=rows)
            )
        workspace.download(text=text)
        workspace.extract("warm-up", text=text)
        spec = workspace.datasets.pins("warm-up").text[text]
        weights = spec.checkpoint.folder(workspace.cache.fingerprints)
        peer(weights, ["warm up"])
        theirs, expected = timed(lambda: peer(weights, texts))
        ours, _ = timed(lambda: workspace.extract("timed", text=text, precision=precision))
        found = dict(workspace.cache.open(spec).read([text_key(caption) for caption in texts]))
    require_same([found[position].values for position in range(len(texts))], expected)
    report(work, "sentence-transformers", theirs, ours)


if __name__ == "__main__":
    main()
