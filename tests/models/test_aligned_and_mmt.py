"""The aligned model, MMT and joined text embeddings against their formulas, one item at a time."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import gelu, normalize

from teachtext.batches.inputs import Input
from teachtext.batches.rows import keep_rows, kept_shape
from teachtext.batches.tensors import Padded
from teachtext.models.pooling import TextPool
from teachtext.store.segment import Rows
from tests.synthetic import build, spec


def feature(width, **shape):
    return Input(name="x", spec=spec("x"), width=width, **shape)


def padded(items, extra=0):
    """With large values in the padding."""
    lengths = torch.tensor([len(own) for own in items])
    mask = torch.arange(max(int(lengths.max()), 1) + extra) < lengths[:, None]
    values = 9 * torch.randn(*mask.shape, items[0].shape[1])
    values[mask] = torch.cat(items)
    return Padded(values, mask)


def scrambled(name, **shape):
    torch.manual_seed(0)
    model = build(name, **shape).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        tensor.copy_(torch.rand_like(tensor) + 0.5 if name.endswith("running_var") else torch.randn_like(tensor) / 2)
    return model


@pytest.mark.parametrize("extra", [0, 3])
def test_aligned_scores_equal_the_formula(extra):
    experts = (feature(6, keep="frames", max_rows=4), feature(3))
    model = scrambled("aligned", texts=(feature(6), feature(2)), experts=experts)
    texts = [[torch.randn(1, width) for _ in range(3)] for width in (6, 2)]
    videos = [[normalize(torch.randn(n, width)) for n in counts] for width, counts in ((6, [3, 1, 0]), (3, [1, 0, 1]))]
    text, video = ([padded(own, extra) for own in side] for side in (texts, videos))
    found = model.score(model.encode_text(text), model.encode_video(video))
    for i, j in np.ndindex(3, 3):
        t, frames = normalize(texts[0][i])[0], videos[0][j]
        q = torch.cat([normalize(own[i])[0] for own in texts]) - model.text_mean
        means = zip(videos, model.video_mean.split([6, 3]), strict=True)
        x = torch.cat([(normalize(own[j].sum(0), dim=0) - mean) * bool(len(own[j])) for own, mean in means])
        weighted = (50 * frames @ t).softmax(0) @ (frames @ t)
        correction = (model.correction[:, :-1] @ q + model.correction[:, -1]) @ x
        expected = (t @ normalize(frames.sum(0), dim=0) + weighted) / 2 + correction
        torch.testing.assert_close(found[i, j], expected, atol=1e-4, rtol=0)


def plain_block(block, x, keys, heads=4):
    q, k, v = (x @ block.self_attn.in_proj_weight.T + block.self_attn.in_proj_bias).chunk(3, dim=1)
    k, v = k[keys], v[keys]
    parts = zip(*(own.chunk(heads, dim=1) for own in (q, k, v)), strict=True)
    attended = torch.cat([(a @ b.T / math.sqrt(a.shape[1])).softmax(1) @ c for a, b, c in parts], dim=1)
    x = block.norm1(x + block.self_attn.out_proj(attended))
    return block.norm2(x + block.linear2(gelu(block.linear1(x))))


def plain_mmt(model, video, limit):
    """One video's unit vectors. Its tokens stand expert by expert, and a missing expert's is only a query."""
    tokens, aggregates, missing = [model.kinds[0] + model.times[0]], [], []
    for m, rows in enumerate(video):
        aggregates.append(len(tokens))
        if not len(rows.values):
            missing.append(len(tokens))
            tokens.append(model.kinds[1 + m] + model.times[0])
            continue
        count = min(len(rows.values), limit)
        kept = [int((n + 0.5) * len(rows.values) / count) for n in range(count)]
        times = [1 if rows.times is None else min(int(rows.times[n]) + 2, limit + 1) for n in kept]
        for x, time in zip([rows.values.max(0), *rows.values[kept]], [0, *times], strict=True):
            projected = model.projections[m](model.standards[m](torch.tensor(x)))
            tokens.append(normalize(projected, dim=0) + model.kinds[1 + m] + model.times[time])
    x = model.entry(torch.stack(tokens))
    keys = [n for n in range(len(x)) if n not in missing]
    for block in model.blocks:
        x = plain_block(block, x, keys)
    return normalize(x[aggregates]).flatten()


@pytest.mark.parametrize("extra", [0, 5])
def test_mmt_video_vectors_equal_the_formula(extra):
    experts = (feature(5, keep="timed", max_rows=20), feature(3, keep="timed", max_rows=20))
    model = scrambled("mmt", texts=(feature(4),), experts=experts, width=8, layers=2, video_tokens=4)
    random = np.random.default_rng(0)
    videos = [
        [Rows(random.normal(size=(a, 5)).astype("f"), 0.8 * np.arange(a)), Rows(random.normal(size=(b, 3)).astype("f"))]
        for a, b in ((9, 2), (3, 0), (0, 6))
    ]

    def loaded(own, rows):
        return torch.tensor(keep_rows(own, rows)).float().view(kept_shape(own, len(rows.values)))

    batch = [padded([loaded(own, video[m]) for video in videos], extra) for m, own in enumerate(experts)]
    vectors, present = model.encode_video(batch)
    torch.testing.assert_close(vectors, torch.stack([plain_mmt(model, own, 4) for own in videos]), atol=1e-4, rtol=0)
    assert present.all()
    drawn = [model.train()._subset(batch[0]) for _ in range(20)]
    assert all(own.mask.sum(dim=1).tolist() == [5, 4, 0] for own in drawn)
    assert len({tuple(row) for own in drawn for row in own.values[0].tolist()}) == 10


@pytest.mark.parametrize("by_token", [True, False])
@pytest.mark.parametrize("fuse", ["concat", "mean"])
def test_text_embeddings_are_joined_by_token_or_after_pooling(fuse, by_token):
    torch.manual_seed(0)
    own = feature(3, clusters=2)
    pool = TextPool([own, own], fuse, by_token).eval()
    first, second = (padded([torch.randn(n, 3) for n in (2, 4)]) for _ in range(2))

    def join(a, b):
        return torch.cat([a, b], dim=-1) if fuse == "concat" else (a + b) / 2

    if by_token:
        expected = pool.pools[0](Padded(join(first.values, second.values), first.mask))
    else:
        expected = join(pool.pools[0](first), pool.pools[1](second))
    torch.testing.assert_close(pool([first, second]), expected)
    assert expected.shape == (2, pool.width)


def test_a_long_video_s_frames_are_averaged_in_stretches():
    values = np.random.default_rng(0).normal(size=(7, 4))
    own, unit = feature(4, keep="frames", max_rows=3), normalize(torch.tensor(values)).float()
    expected = normalize(torch.stack([unit[:2].sum(0), unit[2:4].sum(0), unit[4:].sum(0)]))
    torch.testing.assert_close(torch.tensor(keep_rows(own, Rows(values))), expected)
    torch.testing.assert_close(torch.tensor(keep_rows(replace(own, max_rows=9), Rows(values))), unit)
