import gzip
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gensim.models import FastText
from gensim.models.fasttext import save_facebook_model

from teachtext.base.errors import EncoderError, InputError
from teachtext.embeddings.registry import feature_name, load_text_encoder
from teachtext.store.cache import Cache
from tests.embeddings.agreement import resolve_text

WORDS = ["the", "dog", "Paris", "paris", "run", "puppy", "guitar", "café", "bake"]
VECTORS = np.arange(len(WORDS) * 3, dtype="<f4").reshape(-1, 3)
HEADER = f"{len(WORDS)} 3\n".encode()
TEXT = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, VECTORS, strict=True)).encode()
BINARY = b"".join(f"{word} ".encode() + row.tobytes() for word, row in zip(WORDS, VECTORS, strict=True))


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def encoder_of(kind, path, contents, cache):
    path.write_bytes(contents)
    return load_text_encoder(resolve_text(f"{kind}:{path}", None, cache), cache)


@pytest.mark.parametrize(
    ("kind", "name", "contents"),
    [
        ("w2v", "vectors.bin", HEADER + BINARY),
        ("w2v", "vectors.BIN.gz", gzip.compress(HEADER + BINARY)),
        ("w2v", "vectors.txt", HEADER + TEXT),
        ("glove", "glove.6B.txt", TEXT),
        ("glove", "glove.txt.gz", gzip.compress(TEXT)),
        ("glove", "windows.txt", TEXT.replace(b"\n", b"\r\n")),
        ("fasttext", "cc.en.vec", HEADER + TEXT.replace(b"\n", b" \n")),
        ("grovle", "mt_grovle.txt", TEXT),
        ("grovle", "converted.txt", HEADER + TEXT),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_format_gives_its_vectors(kind, name, contents, cache, tmp_path):
    (rows,) = encoder_of(kind, tmp_path / name, contents, cache).encode(["the café, dog!"])
    np.testing.assert_array_equal(rows, VECTORS[[0, 7, 1]])
    assert feature_name(f"{kind}:{tmp_path / name}") == kind


def test_a_fasttext_model_gives_the_vectors_of_its_words(cache, tmp_path):
    model = FastText([WORDS] * 5, vector_size=4, min_count=1, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "cc.bin"))
    encoder = load_text_encoder(resolve_text(f"fasttext:{tmp_path / 'cc.bin'}", None, cache), cache)
    np.testing.assert_allclose(encoder.encode(["dog guitar"])[0], model.wv[["dog", "guitar"]], atol=1e-6)


@pytest.mark.parametrize(
    ("caption", "found"),
    [
        ("Paris paris PARIS", "Paris paris paris"),
        ("dogs running puppies baked dog's", "dog run puppy bake dog"),
        ("giutar guitar", "guitar"),
        ("the xylophone dot", "the"),
    ],
)
def test_a_word_is_tried_as_typed_in_lower_case_and_without_its_ending(caption, found, cache, tmp_path):
    (rows,) = encoder_of("glove", tmp_path / "vectors.txt", TEXT, cache).encode([caption])
    np.testing.assert_array_equal(rows, VECTORS[[WORDS.index(word) for word in found.split()]])


def test_a_caption_with_no_known_word_is_the_mean_of_the_table(cache, tmp_path):
    for rows in encoder_of("glove", tmp_path / "vectors.txt", TEXT, cache).encode(["", "xylophone ?"]):
        np.testing.assert_allclose(rows, VECTORS.mean(axis=0, keepdims=True))


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("binary.txt", HEADER + BINARY),
        ("cut.bin", HEADER + BINARY[:50]),
        ("cut.txt.gz", gzip.compress(TEXT)[:50]),
        ("ragged.txt", TEXT + b"cat 1 2\n"),
        ("page.txt", b"<html>Not found</html>"),
        ("words.txt", b"dog\ncat\n"),
        ("empty.txt", b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_a_table_is_named_and_leaves_nothing(name, contents, cache, tmp_path):
    with pytest.raises(EncoderError, match=f"{name} is not a"):
        encoder_of("w2v", tmp_path / name, contents, cache)
    assert not list(cache.root.glob("encoders/*"))


@pytest.mark.parametrize(("typed", "message"), [("glove", "glove:FILE"), ("w2v:nowhere.bin", "no file .*nowhere.bin")])
def test_a_table_needs_its_file(typed, message, cache):
    with pytest.raises(InputError, match=message):
        resolve_text(typed, None, cache)


def test_vectors_trained_on_captions_repeat_and_record_their_videos(tmp_path):
    clip = SimpleNamespace(captions=["A dog runs", "the dog sits"], video=SimpleNamespace(key="seen"))
    dataset, rows = SimpleNamespace(training_clips=lambda: [clip]), []
    for cache in (Cache(tmp_path / "first"), Cache(tmp_path / "second")):
        spec = resolve_text("w2v-captions", dataset, cache)
        rows += load_text_encoder(spec, cache).encode(["a dog flies"])
        assert cache.videos_seen_by(spec) == {"seen"}
    assert rows[0].shape == (2, 300)
    np.testing.assert_array_equal(*rows)


def test_without_gensim_a_new_table_names_the_script_and_a_converted_one_still_serves(cache, tmp_path, monkeypatch):
    encoder_of("glove", tmp_path / "vectors.txt", TEXT, cache)
    monkeypatch.setitem(sys.modules, "gensim", None)
    (rows,) = encoder_of("glove", tmp_path / "vectors.txt", TEXT, cache).encode(["dog"])
    np.testing.assert_array_equal(rows, VECTORS[[1]])
    with pytest.raises(EncoderError, match="scripts/install-gensim"):
        encoder_of("w2v", tmp_path / "vectors.bin", HEADER + BINARY, cache)
