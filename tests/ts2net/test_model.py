import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from teachtext.base.files import text_key
from teachtext.batches.tensors import Padded
from teachtext.models.ts2net.selection import PerturbedTopK, Selector
from teachtext.models.ts2net.towers import neighbours, shift_tokens
from tests import tiny
from tests.ts2net.started import CAPTIONS, started

BACKBONES = pytest.mark.parametrize("backbone", ["clip", "siglip"])
OFF = {"shift": False, "selection": False}


@torch.no_grad()
def assert_is_the_backbone(workspace, dataset, tokens, plain, captions=CAPTIONS, **options):
    """Against the ordinary expert and text tower, which run the whole transformers model."""
    model, texts, videos = started(workspace, dataset, tokens, captions, **options)
    (text,), (frames, mask) = model.encode_text(texts), model.encode_video(videos)
    pins, keys = workspace.datasets.pins(dataset), [video.key for video in workspace.datasets.load(dataset).videos]
    theirs = [
        *sorted(workspace.cache.open(pins.text[plain]).read([text_key(own) for own in captions])),
        *sorted(workspace.cache.open(pins.experts[plain]).read(keys)),
    ]
    expected = normalize(torch.from_numpy(np.concatenate([rows.values for _, rows in theirs])).float())
    torch.testing.assert_close(torch.cat([text, frames[mask[..., 0] > 0]]), expected, atol=1e-3, rtol=0)


@BACKBONES
@pytest.mark.parametrize("options", [OFF, {}], ids=["switched off", "gates at zero"])
def test_cached_tokens_and_the_upper_blocks_give_the_backbones_embeddings(bars, backbone, options):
    assert_is_the_backbone(bars.workspace, "bars", bars.tokens[backbone], bars.plain[backbone], **options)


@pytest.mark.parametrize("frozen", [0, 3])
def test_any_cut_gives_the_backbones_embeddings(bars, clips, workspace, frozen):
    experts = [*bars.tokens.values(), *bars.plain.values()]
    sources = {"videos": clips.videos, "captions": clips.captions}
    workspace.extract("d", **sources, experts=experts, frames=2, frozen_blocks=frozen, precision="float32")
    for backbone, name in bars.tokens.items():
        assert workspace.datasets.pins("d").text[name].settings == {"frozen": frozen}
        assert_is_the_backbone(workspace, "d", name, bars.plain[backbone], ("a red screen", "it is all blue"))


@pytest.mark.pretrained
def test_real_siglip_is_reproduced_from_its_tokens(workspace, tmp_path):
    tiny.write_video(tmp_path / "videos/red.mp4")
    (tmp_path / "captions.csv").write_text("video,caption\nred,A red screen\n")
    source = {"videos": tmp_path / "videos", "captions": tmp_path / "captions.csv"}
    workspace.extract("d", **source, experts="siglip-tokens,siglip", frames=2, precision="float32")
    assert_is_the_backbone(workspace, "d", "siglip-tokens", "siglip", ("A red screen",), **OFF)


@BACKBONES
@pytest.mark.parametrize("matching", [True, False])
@torch.no_grad()
def test_padded_frames_and_the_rest_of_the_batch_change_nothing(bars, backbone, matching):
    model, texts, (videos,) = started(bars.workspace, "bars", bars.tokens[backbone], gated=False, matching=matching)
    short, text = int(videos.mask.sum(dim=1).argmin()), model.encode_text(texts)
    alone = Padded(videos.values[short, None, :2], videos.mask[short, None, :2])
    assert videos.mask[short].tolist() == [True, True, False, False]
    videos.values[~videos.mask] = torch.nan
    together = model.score(text, model.encode_video([videos]))
    torch.testing.assert_close(together[:, short, None], model.score(text, model.encode_video([alone])))


@torch.no_grad()
def test_matching_follows_its_formula_and_without_it_frames_are_averaged(bars):
    model, texts, videos = started(bars.workspace, "bars", bars.tokens["clip"], **OFF)
    averaging, _, _ = started(bars.workspace, "bars", bars.tokens["clip"], matching=False, **OFF)
    text, video = model.encode_text(texts), model.encode_video(videos)
    scores, means = model.score(text, video), averaging.score(text, averaging.encode_video(videos))
    for row, query in enumerate(text[0]):
        for column, (frames, mask) in enumerate(zip(*video, strict=True)):
            cosines = frames[mask[:, 0] > 0] @ query
            torch.testing.assert_close(scores[row, column], (4 * cosines / cosines.norm()).softmax(0) @ cosines)
            torch.testing.assert_close(means[row, column], normalize(frames[mask[:, 0] > 0].mean(0), dim=0) @ query)


def test_the_shift_moves_two_columns_of_a_seven_by_seven_grid_between_real_frames_only():
    mask = torch.tensor([[True, True, True], [True, False, False], [True, True, False]])
    padded = torch.randn(3, 3, 50, 2)
    expected = padded.clone()
    for video, frame in mask.nonzero().tolist():
        for first, other in ((1, frame - 1), (4, frame + 1)):
            if 0 <= other < 3 and mask[video, other]:
                expected[video, frame, first::7] = padded[video, other, first::7]
    for gate, share in ((None, 1.0), (torch.zeros(2), 0.0), (torch.full((2,), 0.25), 0.25)):
        shifted = shift_tokens(padded[mask], neighbours(mask), 1, gate)
        torch.testing.assert_close(shifted, padded.lerp(expected, share)[mask])


def test_the_top_k_gradient_agrees_with_finite_differences_of_the_smoothed_function():
    torch.manual_seed(0)
    scores, weights = 0.05 * torch.randn(6).double(), torch.randn(2, 6).double()

    def smoothed(points, samples):
        torch.manual_seed(1)  # The same noise on both sides of a difference.
        return (PerturbedTopK.apply(points, 2, samples, 0.05) * weights).sum()

    steps = 0.005 * torch.eye(6)[:, None]
    differences = (
        torch.stack([smoothed(scores + own, 100_000) - smoothed(scores - own, 100_000) for own in steps]) / 0.01
    )
    # With 4 samples an estimate, any bias that shrinks with their number would show.
    copies = scores.repeat(100_000, 1).requires_grad_()
    smoothed(copies, 4).backward()
    gradient = copies.grad.mean(dim=0)
    assert (gradient - differences).norm() < 0.05 * differences.norm()
    assert gradient.sum().abs() < 0.05 * differences.norm()


@torch.no_grad()
def test_evaluation_keeps_the_class_vector_and_the_hard_top_k_in_patch_order():
    torch.manual_seed(0)
    selector, whole, patches = Selector(8, 3).eval(), torch.randn(5, 8), torch.randn(5, 16, 8)
    gelu = torch.nn.functional.gelu
    for selected, first, tokens in zip(selector(whole, patches), whole, patches, strict=True):
        reduced = gelu(selector.reduce(selector.norm(torch.cat([first[None], tokens]))))
        scores = [float(selector.rate(gelu(selector.join(torch.cat([own, reduced[0]]))))) for own in reduced[1:]]
        best = sorted(np.argsort(scores)[-3:].tolist())
        torch.testing.assert_close(selected, torch.cat([first[None], tokens[best]]))


@BACKBONES
def test_every_weight_gets_a_gradient_and_only_matrices_decay(bars, backbone):
    model, texts, videos = started(bars.workspace, "bars", bars.tokens[backbone], gated=False)
    model.train().log_scale.data.fill_(9.0)
    assert model.logit_scale().item() == pytest.approx(100)
    (model.logit_scale() * model.score(model.encode_text(texts), model.encode_video(videos))).sum().backward()
    groups = {id(own): group for group in model.parameter_groups(1e-4, 0.2) for own in group.parameters}
    for name, own in model.named_parameters():
        assert name.endswith("k_proj.bias") or own.grad.any(), name
        assert (groups[id(own)].decay == 0) == any(part in name for part in ("bias", "norm", "log_scale")), name
        new = name.startswith(("selector", "transformer"))
        assert math.isclose(groups[id(own)].rate, 1e-4 if new else 1e-5)


def test_a_caption_that_clip_cuts_keeps_its_end_token(bars):
    (whole,), (cut,) = (started(bars.workspace, "bars", bars.tokens["clip"], max_tokens=own)[1] for own in (77, 3))
    assert whole.mask.sum(dim=1).tolist() == [2, 5]
    torch.testing.assert_close(cut.values[1], whole.values[1, [0, 1, 4]])
