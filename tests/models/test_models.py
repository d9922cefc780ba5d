"""The stacked models against the papers' formulas, written out one expert and one item at a time."""

import copy

import pytest
import torch
from torch.nn.functional import mish, normalize

from teachtext.batches.inputs import Input
from teachtext.batches.tensors import Padded
from teachtext.models.base import ROWS_PER_BLOCK, inner_products
from teachtext.models.layers import MaskedBatchNorm
from teachtext.models.weights import uninitialised
from tests.synthetic import build, spec


def feature(width, clusters=0, ghosts=0):
    return Input(name="x", spec=spec("x"), width=width, clusters=clusters, ghosts=ghosts)


def count_parameters(text, means, sequences):
    experts = (*map(feature, means), *(feature(*own) for own in sequences))
    with uninitialised():
        model = build("ce+", texts=(text,), experts=experts, width=768)
    return sum(parameter.numel() for parameter in model.parameters())


def test_ce_plus_has_the_published_size_on_msr_vtt():
    assert count_parameters(feature(1600, 28, 1), [2048, 2048, 2208, 512, 512], [(128, 8), (300, 19)]) == 262_731_071


def test_ce_has_the_published_size_on_msr_vtt():
    means, sequences = [2048, 2048, 2208, 512, 1024, 512], [(128, 8), (300, 19), (300, 43)]
    assert count_parameters(feature(768, 28, 1), means, sequences) == 183_448_607


def batch(lengths, width, padding=0):
    lengths = torch.tensor(lengths)
    mask = torch.arange(int(lengths.max()) + padding) < lengths[:, None]
    return Padded(torch.randn(*mask.shape, width), mask)


@pytest.fixture(params=["moee", "ce"])
def case(request):
    """A model with no parameter or statistic at its starting value, and a batch in which experts are missing."""
    torch.manual_seed(0)
    experts = (feature(4), feature(4), feature(6), feature(3, 2, 1))
    model = build(request.param, texts=(feature(5, 3, 1),), experts=experts, width=4)
    for name, tensor in model.state_dict().items():
        tensor.copy_(torch.rand_like(tensor) + 0.5 if name.endswith("running_var") else torch.randn_like(tensor))
    videos = [batch([1] * 5, 4), batch([1, 0, 1, 1, 0], 4), batch([0, 0, 1, 0, 0], 6), batch([3, 0, 1, 2, 4], 3)]
    return model, batch([2, 5, 1, 3, 3], 5), videos


def scores(model, text, videos):
    return model.score(model.encode_text([text]), model.encode_video(videos))


def plain_norm(layer, items, channels=slice(None)):
    """Batch normalisation of a dict of vectors, all of them real."""
    mean, variance = layer.running_mean[channels], layer.running_var[channels]
    if layer.training and len(items) >= 2:
        variance, mean = torch.var_mean(torch.stack(list(items.values())), dim=0, correction=0)
    gain, bias = layer.weight[channels], layer.bias[channels]
    return {key: (x - mean) / (variance + 1e-5).sqrt() * gain + bias for key, x in items.items()}


def plain_pool(pool, padded):
    rows = {
        (i, t): (padded.values[i, t] - pool.standard.mean) * pool.standard.scale
        for i, t in padded.mask.nonzero().tolist()
    }
    if pool.vlad is None:
        return {i: x for (i, _), x in rows.items()}
    logits = plain_norm(pool.vlad.norm, {key: x @ pool.vlad.assign for key, x in rows.items()})
    pooled = {}
    for item in {i for i, _ in rows}:
        clusters = [
            normalize(sum(logits[key].softmax(0)[k] * (x - centre) for key, x in rows.items() if key[0] == item), dim=0)
            for k, centre in enumerate(pool.vlad.centres)
        ]
        pooled[item] = normalize(torch.cat(clusters), dim=0)
    return pooled


def plain_linear(block, expert, channels, items):
    weight = [matrix for stack in block.weights for matrix in stack][expert]
    return {key: x @ weight + block.bias[channels] for key, x in items.items()}


def plain_gate(gate, expert, channels, items, context=None):
    logits = plain_norm(gate.norm, plain_linear(gate.linear, expert, channels, items), channels)
    return {i: normalize(y * (logits[i] + (context[i] if context else 0)).sigmoid(), dim=0) for i, y in items.items()}


def plain_relations(model, units, spans):
    pairs = {
        (i, m, n): model.pair(torch.cat([own[i], other[i]]))
        for m, own in enumerate(units)
        for n, other in enumerate(units)
        for i in own.keys() & other.keys()
    }
    pairs = {key: model.hidden(mish(x)) for key, x in plain_norm(model.pair_norm, pairs).items()}
    pairs = {key: model.relation(mish(x)) for key, x in plain_norm(model.hidden_norm, pairs).items()}
    for m, own in enumerate(units):
        means = {i: torch.stack([x for key, x in pairs.items() if key[:2] == (i, m)]).mean(0) for i in own}
        yield plain_norm(model.relation_norm, means, spans[m])


def plain_scores(model, text, videos):
    ends = torch.tensor(model.layout.widths).cumsum(0).tolist()
    spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    h, projection = plain_pool(model.text_pool.pools[0], text), model.text_projection
    t = [
        plain_gate(model.text_gate, m, span, {i: (projection.weight @ x + projection.bias)[span] for i, x in h.items()})
        for m, span in enumerate(spans)
    ]
    z = [plain_linear(model.projection, m, spans[m], plain_pool(pool, videos[m])) for m, pool in enumerate(model.pools)]
    contexts = [None] * len(z)
    if hasattr(model, "relation"):
        z = [{i: normalize(x, dim=0) for i, x in own.items()} for own in z]
        contexts = list(plain_relations(model, z, spans))
    v = [plain_gate(model.gate, m, spans[m], own, contexts[m]) for m, own in enumerate(z)]
    result = torch.zeros(len(h), len(videos[0].mask))
    for i in range(result.shape[0]):
        w = model.text_weights(h[i]).softmax(0)
        for j in range(result.shape[1]):
            has = [m for m, own in enumerate(v) if j in own]
            result[i, j] = sum(w[m] * (t[m][i] @ v[m][j]) for m in has) / sum(w[m] for m in has)
    return result


@pytest.mark.parametrize("training", [True, False])
def test_scores_and_gradients_equal_the_formulas(case, training):
    model, text, videos = case
    plain = copy.deepcopy(model.train(training))
    found, expected = scores(model, text, videos), plain_scores(plain, text, videos)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    for own in (found, expected):
        own.square().sum().backward()
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=2e-3, rtol=1e-2)


@pytest.mark.parametrize("training", [True, False])
def test_padding_and_the_values_of_missing_experts_change_nothing(case, training):
    model, text, videos = case

    def repadded(own, extra):
        mask = torch.nn.functional.pad(own.mask, (0, extra))
        values = 9 * torch.randn(*mask.shape, own.values.shape[2])
        values[mask] = own.values[own.mask]
        return Padded(values, mask)

    other = copy.deepcopy(model.train(training))
    found = scores(other, repadded(text, 3), [repadded(own, 2) for own in videos])
    torch.testing.assert_close(found, scores(model, text, videos))
    torch.testing.assert_close(other.state_dict(), model.state_dict())


def test_an_item_scores_the_same_alone_as_in_a_batch(case):
    model, text, videos = case
    alone = [Padded(own.values[3:4], own.mask[3:4]) for own in (text, *videos)]
    torch.testing.assert_close(scores(model.eval(), alone[0], alone[1:]), scores(model, text, videos)[3:4, 3:4])


def test_a_step_under_bfloat16_autocast_stays_close_to_float32(case):
    model, text, videos = case
    with torch.autocast("cpu", torch.bfloat16):
        embedded = model.eval().encode_text([text]), model.encode_video(videos)
    found = model.score(*embedded)
    assert found.dtype == torch.float32
    assert (found - scores(model, text, videos)).abs().mean() < 0.03


def test_masked_batch_norm_tracks_statistics_as_torch_does_on_the_real_rows():
    torch.manual_seed(0)
    ours, theirs = MaskedBatchNorm(3), torch.nn.BatchNorm1d(3)
    x, mask = torch.randn(6, 3), torch.tensor([True, False, True, True, False, True])
    torch.testing.assert_close(ours(x, mask[:, None])[mask], theirs(x[mask]))
    ours(x, torch.arange(6)[:, None] == 0)  # One row is too few to count.
    torch.testing.assert_close((ours.running_mean, ours.running_var), (theirs.running_mean, theirs.running_var))


@pytest.mark.parametrize("rows", [0, 5, ROWS_PER_BLOCK, 2 * ROWS_PER_BLOCK + 3])
def test_one_query_gets_the_plain_product_however_the_rows_fall_into_blocks(rows):
    videos, text = torch.randn(rows + 1, 8, generator=torch.Generator().manual_seed(rows)).split([rows, 1])
    torch.testing.assert_close(inner_products(videos, text), (videos * text).sum(dim=1, keepdim=True))
    torch.testing.assert_close(inner_products(text, videos), (videos * text).sum(dim=1)[None])
