import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageDraw

from teachtext.base.errors import EncoderError, InputError
from teachtext.experts.registry import load_expert
from teachtext.media.requests import Sample
from teachtext.store.cache import Cache
from tests import tiny
from tests.embeddings.agreement import PRECISION, assert_agree, large, on_each_device, real, request_for, resolve_expert


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def scene(seed, size):
    """Random shapes on a smooth background."""
    random = np.random.default_rng(seed)
    image = Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    for _ in range(6):
        x, y, radius = random.integers(10, [*size, 60]).tolist()
        ImageDraw.Draw(image).circle((x, y), radius, fill=tuple(random.integers(0, 256, 3).tolist()))
    return image


def clips_for(expert):
    """A wide clip and a tall one, as full-size pictures and as the decoder would give them."""
    length = expert.request.clip_length
    clips = [[scene(size[0] + step, size) for step in range(length)] for size in [(427, 240), (251, 333)]]
    return clips, [Sample(time, np.stack(list(map(expert.request.fit, clip)))) for time, clip in enumerate(clips)]


def own_features(folder, clip):
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    if model.config.model_type == "vjepa2":
        return model.get_vision_features(vjepa2_pixels(folder, clip)).mean(dim=1)
    if model.config.model_type == "videoprism":  # Its processor needs torchvision too.
        size = (model.config.vision_config.image_size,) * 2
        frames = np.stack([frame.resize(size, Image.Resampling.LANCZOS) for frame in clip])
        return model.get_video_features(torch.from_numpy(frames).permute(0, 3, 1, 2)[None] / 255).pooler_output[0]
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(clip, return_tensors="pt").pixel_values
    if model.config.model_type == "xclip":
        return model.get_video_features(pixel_values=pixels).pooler_output
    return getattr(model, "get_image_features", model)(pixel_values=pixels).pooler_output.flatten(1)


def vjepa2_pixels(folder, clip):
    """The steps of its video processor, which cannot run without torchvision."""
    settings = json.loads((folder / "video_preprocessor_config.json").read_text())
    short, side = settings["size"]["shortest_edge"], settings["crop_size"]["height"]
    pixels = torch.from_numpy(np.stack(clip)).permute(0, 3, 1, 2)
    height, width = (int(short * length / min(pixels.shape[2:])) for length in pixels.shape[2:])
    pixels = torch.nn.functional.interpolate(pixels, (height, width), mode="bilinear", antialias=True)
    pixels = pixels.narrow(2, (height - side) // 2, side).narrow(3, (width - side) // 2, side) / 255
    mean, deviation = (torch.tensor(settings[name]).view(3, 1, 1) for name in ("image_mean", "image_std"))
    return ((pixels - mean) / deviation)[None]


@on_each_device
@pytest.mark.parametrize(
    "name",
    [
        *("tiny_siglip", "tiny_clip", "tiny_dinov2", "tiny_resnet", "tiny_xclip", "tiny_vjepa2", "tiny_videoprism"),
        *(real("siglip"), real("siglip2"), real("dinov2"), real("resnet"), real("xclip")),
        *(real("siglip2-large", large), real("so400m", large), real("vjepa2", large), real("videoprism", large)),
    ],
)
def test_rows_equal_the_models_own_for_each_clip_alone(name, device, cache, tmp_path):
    spec = resolve_expert(request_for(name, tmp_path), 8, cache)
    expert = load_expert(spec, cache, device, PRECISION)
    clips, samples = clips_for(expert)
    rows = expert.encode(samples)
    theirs = torch.cat([own_features(spec.checkpoint.folder(cache.fingerprints), clip) for clip in clips])
    assert_agree(np.concatenate([own.values for own in rows]), theirs, 0.997 if expert.int8 else 0.999)
    assert [own.times.tolist() for own in rows] == [[0], [1]]


@pytest.mark.parametrize("name", ["siglip", "clip", "dinov2", "resnet", "xclip", "vjepa2", "videoprism"])
def test_rows_do_not_depend_on_the_batch(name, cache, tmp_path):
    expert = load_expert(resolve_expert(request_for(f"tiny_{name}", tmp_path), 8, cache), cache, "cpu", "float32")
    _, samples = clips_for(expert)
    together = [rows.values for rows in expert.encode(samples)]
    assert not np.allclose(*together, atol=0.01)
    np.testing.assert_allclose(together, [expert.encode([sample])[0].values for sample in samples], atol=4e-3)


@pytest.mark.parametrize(("name", "dtype"), [("tiny_dinov2", torch.bfloat16), ("tiny_resnet", torch.float32)])
def test_bfloat16_is_used_only_where_it_keeps_the_values(name, dtype, cache, tmp_path):
    spec = resolve_expert(request_for(name, tmp_path), 8, cache)
    low, full = (load_expert(spec, cache, "cpu", precision) for precision in ("bfloat16", "float32"))
    assert low.frozen.dtype == dtype
    assert_agree(*(expert.encode(clips_for(expert)[1])[0].values for expert in (low, full)))


def test_a_checkpoint_without_its_preprocessor_is_an_error(cache, tmp_path):
    folder = tiny.tiny_dinov2(tmp_path / "model")
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(EncoderError, match="preprocessor"):
        load_expert(resolve_expert(f"hf:{folder}", 8, cache), cache)


def test_an_unknown_name_lists_the_known_ones(cache):
    with pytest.raises(InputError, match=r"siglip.*speech, ocr"):
        resolve_expert("sigilp", 8, cache)


def test_videoprism_is_fetched_at_the_commit_that_has_weights_for_transformers(cache, monkeypatch):
    asked = []

    def offline(location, revision, **options):
        asked.append(revision)
        raise OSError("offline")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    for name in ("videoprism", "siglip2"):
        with pytest.raises(EncoderError, match="Cannot download"):
            resolve_expert(name, 8, cache)
    assert asked == ["fb6de9f0eb7bc285be86bdca1cf7daa3e3ef51ff", None]
