import numpy as np
import pytest
import torch
import transformers

from teachtext.base.errors import EncoderError, InputError
from teachtext.embeddings.causal import NODES_PER_TREE, prefix_trees
from teachtext.embeddings.registry import load_text_encoder
from teachtext.embeddings.tower import TowerEncoder, VideoPrismTower
from teachtext.store.cache import Cache
from tests import tiny
from tests.embeddings.agreement import (
    PRECISION,
    assert_agree,
    large,
    on_each_device,
    real,
    request_for,
    resolve_expert,
    resolve_text,
)

CAPTIONS = [
    "a man is cooking",
    "a man is playing a guitar on a stage, and the crowd sings along",
    "Two Dogs run!",
    "un café à Tokyo",
]


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def encoder_of(folder, cache):
    return load_text_encoder(resolve_text(f"hf:{folder}", None, cache), cache, "cpu", "float32")


def own_pipeline(spec, cache):
    folder = spec.checkpoint.folder(cache.fingerprints)
    model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    return transformers.AutoTokenizer.from_pretrained(folder), model


def hidden_states(spec, cache, texts):
    """The last layer for each caption alone."""
    tokenizer, model = own_pipeline(spec, cache)
    return [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].numpy() for text in texts]


@on_each_device
@pytest.mark.parametrize(
    "name",
    [
        *("tiny_gpt2", "tiny_roberta", "tiny_openai_gpt"),
        *(real("gpt2"), real("roberta"), real("albert")),
        *(real("openai-gpt", large), real("gpt2-large", large), real("gpt2-xl", large)),
    ],
)
def test_token_rows_equal_the_models_own_for_each_caption_alone(name, device, cache, tmp_path):
    spec = resolve_text(request_for(name, tmp_path), None, cache)
    ours = load_text_encoder(spec, cache, device, PRECISION).encode(CAPTIONS)
    theirs = hidden_states(spec, cache, CAPTIONS)
    assert spec.modality == "tokens"
    assert list(map(len, ours)) == list(map(len, theirs))
    assert_agree(np.concatenate(ours), np.concatenate(theirs))


@on_each_device
@pytest.mark.parametrize(
    "name",
    ["tiny_siglip", "tiny_clip", real("siglip"), real("siglip2"), real("siglip2-large", large), real("so400m", large)],
)
def test_a_text_tower_equals_the_models_own(name, device, cache, tmp_path):
    spec = TowerEncoder.make_spec(resolve_expert(request_for(name, tmp_path), 8, cache).checkpoint)
    ours = load_text_encoder(spec, cache, device, PRECISION).encode(CAPTIONS)
    tokenizer, model = own_pipeline(spec, cache)
    padding = {"padding": "max_length", "max_length": 64} if "clip" not in name else {}
    ids = [tokenizer(text.lower(), return_tensors="pt", **padding).input_ids for text in CAPTIONS]
    assert_agree(np.concatenate(ours), torch.cat([model.get_text_features(input_ids=own).pooler_output for own in ids]))


@on_each_device
@pytest.mark.parametrize("name", ["tiny_videoprism", real("videoprism", large)])
def test_the_videoprism_tower_equals_the_models_own_on_bare_words(name, device, cache, tmp_path):
    spec = VideoPrismTower.make_spec(resolve_expert(request_for(name, tmp_path), 8, cache).checkpoint)
    ours = load_text_encoder(spec, cache, device, PRECISION).encode(["A dog,runs!", "the  man's red ball...", ""])
    tokenizer, model = own_pipeline(spec, cache)
    bare = ["a dog runs.", "the man s red ball.", "."]
    inputs = tokenizer(bare, padding="max_length", max_length=64, return_tensors="pt")
    theirs = model.get_text_features(inputs.input_ids, inputs.attention_mask).pooler_output
    assert_agree(np.concatenate(ours), theirs)


@pytest.mark.pretrained
def test_siglip2_gives_the_tokens_of_transformers_without_building_its_tokenizer(cache):
    spec = TowerEncoder.make_spec(resolve_expert("siglip2", 8, cache).checkpoint)
    encoder = load_text_encoder(spec, cache, "cpu", "float32")
    parts = ["ein Hund läuft", "犬が走る", "كلب", "🐕", " ", "     ", "\n", "\t", "<b>", "e\u0301", "123", ".", "\0"]
    random = np.random.default_rng(0)
    texts = ["", "a red ball " * 40, *("".join(random.choice(parts, 6)) for _ in range(300))]
    ours = encoder.tokenize(texts)
    assert "full" not in vars(encoder.tokenizer)

    marked = ["a <unk> dog", "<pad>", "a ▁▁b"]
    ours += [encoder.tokenize([text])[0] for text in marked]
    lowered = [text.lower() for text in texts + marked]
    assert ours == encoder.tokenizer.full(lowered, padding="max_length", truncation=True, max_length=64).input_ids


@on_each_device
@pytest.mark.parametrize("name", ["tiny_sentences", real("minilm")])
def test_a_sentence_is_the_normalised_mean_of_its_tokens(name, device, cache, tmp_path):
    spec = resolve_text(request_for(name, tmp_path), None, cache)
    ours = load_text_encoder(spec, cache, device, PRECISION).encode(CAPTIONS)
    means = np.stack([rows.mean(axis=0) for rows in hidden_states(spec, cache, CAPTIONS)])
    assert spec.modality == "sentence"
    assert_agree(np.concatenate(ours), means / np.linalg.norm(means, axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda rows: rows[0]),
        ({"pooling_mode": "max"}, lambda rows: rows.max(axis=0)),
    ],
)
def test_a_sentence_checkpoint_chooses_its_pooling(pooling, pool, cache, tmp_path):
    folder = tiny.tiny_sentences(tmp_path / "model", pooling, steps=("Transformer", "Pooling"))
    theirs = hidden_states(resolve_text(f"hf:{folder}", None, cache), cache, CAPTIONS)
    assert_agree(np.concatenate(encoder_of(folder, cache).encode(CAPTIONS)), [pool(rows) for rows in theirs])


def test_another_pooling_is_another_feature(cache, tmp_path):
    folders = [tiny.tiny_sentences(tmp_path / mode, {"pooling_mode": mode}) for mode in ("mean", "cls")]
    assert len({resolve_text(f"hf:{folder}", None, cache).key for folder in folders}) == 2


@pytest.mark.parametrize(
    "options", [{"steps": ("Transformer", "Pooling", "Dense")}, {"pooling": {"pooling_mode_lasttoken": True}}]
)
def test_a_sentence_checkpoint_with_other_steps_is_refused(options, cache, tmp_path):
    with pytest.raises(EncoderError, match="one pooling"):
        encoder_of(tiny.tiny_sentences(tmp_path / "model", **options), cache)


@pytest.mark.parametrize("name", ["gpt2", "openai_gpt", "roberta", "sentences", "siglip", "clip", "videoprism"])
def test_rows_do_not_depend_on_the_batch_even_for_empty_and_overlong_captions(name, cache, tmp_path):
    encoder = encoder_of(getattr(tiny, f"tiny_{name}")(tmp_path / "model"), cache)
    texts = [*CAPTIONS, "", "a red ball " * 400, CAPTIONS[0]]
    for text, together in zip(texts, encoder.encode(texts), strict=True):
        assert len(together)
        np.testing.assert_allclose(together, encoder.encode([text])[0], atol=4e-3)


@pytest.mark.parametrize("seed", range(3))
def test_prefix_trees_give_the_rows_of_one_caption_at_a_time(seed, cache, tmp_path):
    random = np.random.default_rng(seed)
    # With three words, many captions share prefixes, repeat, or are prefixes of others. One outgrows a tree.
    lengths = [*random.integers(1, 12, 120), NODES_PER_TREE + 20]
    texts = [" ".join(random.choice(["a", "dog", "runs"], length)) for length in lengths]
    spec = resolve_text(request_for("tiny_gpt2", tmp_path), None, cache)
    ours = load_text_encoder(spec, cache, "cpu", "float32").encode(texts)
    for own, theirs in zip(ours, hidden_states(spec, cache, texts), strict=True):
        np.testing.assert_allclose(own, theirs, atol=3e-3)


def test_a_shared_prefix_is_computed_once():
    forest = prefix_trees([[1, 2, 4], [1, 2, 3], [1, 2]])
    assert forest.tokens.tolist() == [1, 2, 3, 4]
    assert forest.ends.tolist() == [4, 4, 3, 4]
    assert forest.paths.tolist() == [0, 1, 3, 0, 1, 2, 0, 1]


def test_an_unknown_name_lists_the_known_ones(cache):
    with pytest.raises(InputError, match=r"gpt2-xl.*glove:FILE"):
        resolve_text("gtp2", None, cache)
